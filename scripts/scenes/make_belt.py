"""Generate the example video of docs/track.md, in which codes move along two conveyor belts.

pip install '.[scenes]'
python -m scripts.scenes.make_belt
"""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from pydarknet.media.video_encoder import Encoder, video_frame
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


def _qr_card(text: str) -> Image:
    return _card(cv2.QRCodeEncoder.create().encode(text)[2:-2, 2:-2])


def belt_frames() -> Iterator[Image]:
    """Yield the frames. Two QR codes cross the middle to the right, and one ArUco marker crosses it to the left."""
    grain = cv2.resize(clouds(np.random.default_rng(3), 256, 1, 256)[:, :16], (WIDTH, HEIGHT))
    ground = two_tone(grain, (60, 62, 66), (120, 124, 130))
    ground[HEIGHT // 2 + 12 : HEIGHT // 2 + 20] = 40
    first = _qr_card("parcel 1 of 2")
    second = _qr_card("parcel 2 of 2")
    marker = _card(cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), 7, 96))
    for frame in range(_FRAMES):
        image = ground.copy()
        moves = ((first, 170 + 7 * frame, 64), (second, 5 + 7 * frame, 64), (marker, 510 - 8 * frame, 215))
        for card, left, top in moves:
            image[top : top + len(card), left : left + len(card)] = card
        yield image


if __name__ == "__main__":
    images = [*belt_frames()]
    with av.open(str(VIDEO), "w") as container:
        encoder = Encoder(container, video_frame(images[0]), RATE, RATE, is_live=False)
        for number, image in enumerate(images):
            encoder.add(video_frame(image), number / RATE)
        encoder.flush()
