"""Write the video that docs/track.md counts: codes that slide past on two belts. Every pixel is generated.

pip install '.[scenes]'
python -m scripts.scenes.make_belt
"""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from pydarknet.media.encoding import Encoder
from pydarknet.support.arrays import Image
from scripts.scenes.paint import clouds, two_tone

VIDEO = Path(__file__).parents[2] / "docs" / "belt.mp4"
WIDTH = 640
HEIGHT = 360
RATE = 10
_FRAMES = 50
_SIDE = 100
_MARGIN = 12


def _card(code: Image) -> Image:
    square = cv2.resize(code, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return two_tone(255 - np.pad(square, _MARGIN, constant_values=255), (25, 25, 25), (235, 240, 240))


def belt_frames() -> Iterator[Image]:
    """Two QR codes cross the middle to the right, and a marker to the left."""
    grain = cv2.resize(clouds(np.random.default_rng(3), 256, 1, 256)[:, :16], (WIDTH, HEIGHT))
    ground = two_tone(grain, (60, 62, 66), (120, 124, 130))
    ground[HEIGHT // 2 + 12 : HEIGHT // 2 + 20] = 40
    first, second = (_card(cv2.QRCodeEncoder.create().encode(f"parcel {n} of 2")[2:-2, 2:-2]) for n in (1, 2))
    marker = _card(cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), 7, 96))
    for frame in range(_FRAMES):
        picture = ground.copy()
        moves = ((first, 170 + 7 * frame, 64), (second, 5 + 7 * frame, 64), (marker, 510 - 8 * frame, 215))
        for card, left, top in moves:
            picture[top : top + len(card), left : left + len(card)] = card
        yield picture


if __name__ == "__main__":
    pictures = [*belt_frames()]
    with av.open(str(VIDEO), "w") as container:
        encoder = Encoder(container, pictures[0], RATE, RATE, is_live=False)
        for number, image in enumerate(pictures):
            encoder.add(image, number / RATE)
        encoder.flush()
