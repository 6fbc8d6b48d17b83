"""Tells whether anything has changed in the view of a fixed camera."""

import math

import numpy as np

from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import FloatArray, Image

_COLUMNS = 160  # an object that a network can find covers several cells of this grid
_LEAST_CELL = 4  # pixels; averaging over a cell removes most of the sensor's noise
_LEAST_CHANGE = 6  # grey levels
_MOST_NOISE = 20  # a larger change always counts, so that a change of the whole view is not taken for noise
_NOISE_FACTOR = 8  # times the median difference, which is over five standard deviations
_LEAST_CELLS = 2
_SETTLING_FRAMES = 2
_REFRESH_SECONDS = 2


class MotionDetector:
    """Compares each frame with the last one that the network saw, so that even a slow change adds up."""

    def __init__(self) -> None:
        self._reference: FloatArray = np.zeros(0, np.float32)
        self._reference_time = -math.inf
        self._frames_to_settle = 0

    def needs_detection(self, grey: Image, seconds: float) -> bool:
        cells = _cells(grey)
        if cells.shape != self._reference.shape or _differ(cells, self._reference):
            self._frames_to_settle = _SETTLING_FRAMES
        elif self._frames_to_settle:  # the boxes that are repeated should not come from a blurred frame
            self._frames_to_settle -= 1
        elif seconds - self._reference_time < _REFRESH_SECONDS:
            return False
        self._reference = cells
        self._reference_time = seconds
        return True


def _cells(grey: Image) -> FloatArray:
    side = min(max(max(grey.shape) // _COLUMNS, _LEAST_CELL), *grey.shape)
    rows, columns = (length // side for length in grey.shape)
    step = 2 if side > 2 * _LEAST_CELL and side % 2 == 0 else 1  # half the rows of a large cell are enough
    cells = cv2.resize(grey[: rows * side : step, : columns * side], (columns, rows), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.blur(cells.astype(np.float32), (2, 2)), np.float32)


def _differ(cells: FloatArray, reference: FloatArray) -> bool:
    difference = np.abs(cells - reference)
    noise = _NOISE_FACTOR * float(np.median(difference[::3, ::3]))
    return int(np.count_nonzero(difference > min(max(noise, _LEAST_CHANGE), _MOST_NOISE))) >= _LEAST_CELLS
