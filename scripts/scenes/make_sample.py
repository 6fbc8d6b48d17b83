"""Generate docs/sample.jpg, its labels, and the copy in the README that shows the bundled model's detections.

pip install '.[scenes]'
python -m scripts.scenes.make_sample
"""

from pathlib import Path

import cv2
import numpy as np

from pydarknet import Detector
from pydarknet.models.zoo import BUNDLED_MODEL
from pydarknet.support.arrays import Image
from scripts.scenes.camera import place
from scripts.scenes.codes import aruco, bar_code, qr_code
from scripts.scenes.make_scenes import label_text
from scripts.scenes.paint import clouds, two_tone
from scripts.scenes.photography import photograph

SAMPLE = Path(__file__).parents[2] / "docs" / "sample.jpg"
SIZE = (800, 450)
SEED = 228


def cards_on_a_desk(seed: int) -> tuple[Image, list[list[float]]]:
    random = np.random.default_rng(seed)
    labels = []
    grain = cv2.resize(clouds(random, 256, 1, 256)[:, :16], SIZE, interpolation=cv2.INTER_CUBIC)
    desk = two_tone(grain, (50, 85, 130), (120, 170, 210))
    taken = np.zeros(SIZE[::-1], bool)
    for paint in (qr_code, bar_code, aruco, aruco, bar_code):
        card = paint(random)
        labels += [[card.label, *box] for box in place(random, desk, card, taken)]
    return photograph(random, desk), labels


if __name__ == "__main__":
    image, rows = cards_on_a_desk(SEED)
    cv2.imwrite(str(SAMPLE), image, [cv2.IMWRITE_JPEG_QUALITY, 85])
    SAMPLE.with_suffix(".txt").write_text(label_text(rows), newline="\n")
    drawn = Detector(BUNDLED_MODEL).detect(SAMPLE).draw(SAMPLE)
    cv2.imwrite(str(SAMPLE.with_suffix(".detected.jpg")), drawn, [cv2.IMWRITE_JPEG_QUALITY, 85])
