"""An image's boxes as the darknet binary stores them after NMS: in the same order, and with a score for every class."""

from typing import NamedTuple

import numpy as np

from pydarknet.compat.nms import zero_suppressed
from pydarknet.detector import Detector
from pydarknet.support.arrays import FloatArray, Image
from pydarknet.vision.boxes import Candidates

_NMS = 0.45


class DarknetBoxes(NamedTuple):
    xywh: FloatArray
    """The centre and size of each box, as fractions of the image's size."""
    scores: FloatArray
    """The scores, of shape (boxes, classes). A score that is suppressed or below the threshold is 0."""
    size: tuple[int, int]
    """The image's width and height."""

    def candidates(self) -> Candidates:
        """Return one candidate for every score above 0."""
        box, label = np.nonzero(self.scores)
        return Candidates.of(label, self.scores[box, label], self.xywh[box])


def find_boxes(
    detector: Detector, image: Image, threshold: float, nms: float = _NMS, in_pixels: bool = False
) -> DarknetBoxes:
    """Detect objects, and apply NMS as Darknet does.

    Some kinds of NMS use the distance between box centres. With `in_pixels`, they measure it in pixels instead of in
    fractions of the image's size.
    """
    found = detector.candidates(image, threshold)
    size = (image.shape[1], image.shape[0])
    labels = found.class_id
    starts = np.ones(len(found), bool)  # a box's classes are consecutive rows
    starts[1:] = (found.xywh[1:] != found.xywh[:-1]).any(axis=1) | (labels[1:] <= labels[:-1])
    xywh = found.xywh[starts]
    scores = np.zeros((np.count_nonzero(starts), len(detector.names)), np.float32)
    scores[np.cumsum(starts) - 1, labels] = found.score
    # Darknet sorts all boxes by each class in turn, and keeps the final order. Its printed counts depend on it.
    order = np.lexsort(-scores.T)
    xywh = xywh[order]
    scores = scores[order]
    zero_suppressed(xywh * (size * 2) if in_pixels else xywh, scores, nms, detector.network.architecture.nms_exponent)
    kept = scores.any(axis=1)
    return DarknetBoxes(xywh[kept], scores[kept], size)
