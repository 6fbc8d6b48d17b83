"""NMS as the old interfaces show it: every box stays, with a score for each class, and losing scores become 0."""

import numpy as np

from pydarknet.support.arrays import FloatArray
from pydarknet.vision.boxes import xywh_to_xyxy
from pydarknet.vision.nms import survivors


def zero_suppressed(boxes: FloatArray, scores: FloatArray, threshold: float, exponent: float | None = None) -> None:
    """Change `scores`, (boxes, classes), in place. The boxes are in centre form."""
    box, label = np.nonzero(scores)
    kept = survivors(xywh_to_xyxy(boxes[box]), scores[box, label], label, threshold, exponent)
    scores[np.delete(box, kept), np.delete(label, kept)] = 0
