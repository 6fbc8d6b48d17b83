"""Non-maximum suppression (NMS) as in Darknet and OpenCV: every box is kept, and suppressed class scores become 0."""

import numpy as np

from pydarknet.support.arrays import FloatArray
from pydarknet.vision.boxes import xywh_to_xyxy
from pydarknet.vision.nms import non_max_suppression


def zero_suppressed(boxes: FloatArray, scores: FloatArray, threshold: float, exponent: float | None = None) -> None:
    """Set the suppressed entries of `scores`, of shape (boxes, classes), to 0. Each box is a centre and a size."""
    box, label = np.nonzero(scores)
    kept = non_max_suppression(xywh_to_xyxy(boxes[box]), scores[box, label], label, threshold, exponent)
    scores[np.delete(box, kept), np.delete(label, kept)] = 0
