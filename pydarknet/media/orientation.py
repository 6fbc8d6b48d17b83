"""Turns stored pixels into those that a viewer shows: upright, and with transparent areas on white."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import Image

_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


class Orientation(NamedTuple):
    """What makes an image upright. It is transposed first, and then mirrored."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def from_exif(cls, value: object) -> "Orientation":
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    def upright(self, image: NDArray[Any]) -> NDArray[Any]:
        image = cv2.transpose(image) if self.transpose else image
        code = _FLIP_CODES.get((self.mirror_x, self.mirror_y))
        return image if code is None else cv2.flip(image, code)


def on_white(bgra: Image) -> Image:
    """Return BGR. An alpha channel of only zeros is ignored, because screen grabbers leave it unset."""
    bgr = cv2.cvtColor(bgra, cv2.COLOR_BGRA2BGR)
    alpha = cv2.extractChannel(bgra, 3)
    if alpha.min() < 255 and alpha.any():
        bgr = cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(bgr), cv2.merge([alpha] * 3), scale=1 / 255))
    return np.asarray(bgr, np.uint8)
