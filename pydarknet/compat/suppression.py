"""NMS as the old interfaces show it: every box stays, with a score for each class, and losing scores become 0."""

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.heads.nms import corners, survivors


def zero_suppressed(boxes: FloatArray, scores: FloatArray, threshold: float, exponent: float | None = None) -> None:
    """Change `scores`, (boxes, classes), in place. The boxes are in centre form."""
    box, label = np.nonzero(scores)
    kept = survivors(corners(boxes[box]), scores[box, label], label, threshold, exponent)
    scores[np.delete(box, kept), np.delete(label, kept)] = 0
