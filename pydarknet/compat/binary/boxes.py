"""An image's boxes as the darknet binary holds them after NMS: in its order, each with a score for every class."""

from typing import NamedTuple

import numpy as np

from pydarknet.arrays import FloatArray, Image
from pydarknet.compat.suppression import zero_suppressed
from pydarknet.detector import Detector

_NMS = 0.45


class Boxes(NamedTuple):
    xywh: FloatArray
    """Centre and size, relative to the image."""
    scores: FloatArray
    """(boxes, classes), with 0 for what is below the threshold or suppressed."""
    size: tuple[int, int]
    """The image's."""

    def rows(self) -> FloatArray:
        """Class, score and box for every score above 0."""
        box, label = np.nonzero(self.scores)
        return np.column_stack([label, self.scores[box, label], self.xywh[box]]).astype(np.float32)


def find_boxes(detector: Detector, image: Image, threshold: float, nms: float = _NMS, in_pixels: bool = False) -> Boxes:
    """`in_pixels` is where NMS measures the distance between centres, for the kinds that do."""
    rows, size = detector._candidates(image, threshold), (image.shape[1], image.shape[0])
    labels = rows[:, 0].astype(np.int64)
    starts = np.ones(len(rows), bool)  # a box's classes are consecutive rows
    starts[1:] = (rows[1:, 2:] != rows[:-1, 2:]).any(axis=1) | (labels[1:] <= labels[:-1])
    xywh, scores = rows[starts, 2:], np.zeros((np.count_nonzero(starts), len(detector.names)), np.float32)
    scores[np.cumsum(starts) - 1, labels] = rows[:, 1]
    # Darknet sorts all boxes by each class in turn, and leaves them so. Its printed counts depend on that order.
    order = np.lexsort(-scores.T)
    xywh, scores = xywh[order], scores[order]
    zero_suppressed(xywh * (size * 2) if in_pixels else xywh, scores, nms, detector._heads[-1].nms_exponent)
    left = scores.any(axis=1)
    return Boxes(xywh[left], scores[left], size)
