"""Darknet's rules for which detections are right, and for the area under a precision-recall curve."""

import numpy as np
from numpy.typing import NDArray

from pydarknet.arrays import FloatArray, IntArray
from pydarknet.heads.nms import corners


def overlaps(first: FloatArray, second: FloatArray) -> FloatArray:
    """The IoU of every pair of centre-form boxes, (len(first), len(second))."""
    a, b = corners(first)[:, None], corners(second)[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)
    union = first[:, 2:].prod(axis=1)[:, None] + second[:, 2:].prod(axis=1) - shared
    return shared / np.where(union > 0, union, 1)


def claims(found: FloatArray, truth: FloatArray, iou: float) -> tuple[IntArray, FloatArray]:
    """The truth that each detection claims, or -1, and their IoU.

    `found` has rows of class, score and box; `truth` of class and box. A detection claims the truth of its class
    that it overlaps most, if by more than `iou`, whether or not another has claimed it.
    """
    table = overlaps(found[:, 2:], truth[:, 1:]) * (found[:, :1] == truth[:, 0])
    table = np.hstack([np.full((len(found), 1), iou, table.dtype), table])
    best = table.argmax(axis=1)
    return best - 1, np.where(best > 0, table.max(axis=1), 0)


def first_claims(claimed: IntArray) -> NDArray[np.bool_]:
    """Which detections are right: only the first to claim a truth is, and the others get no second choice."""
    right = np.zeros(len(claimed), bool)
    right[np.unique(claimed, return_index=True)[1]] = True
    return right & (claimed >= 0)


def curve(right: NDArray[np.bool_], truths: int) -> tuple[FloatArray, FloatArray]:
    """Recall and precision after each detection, best first."""
    hits = np.cumsum(right)
    return hits / max(truths, 1), hits / np.arange(1, len(right) + 1)


def average_precision(recall: FloatArray, precision: FloatArray, points: int = 0) -> float:
    """The area under the best precision at each recall or beyond; or its mean at `points` evenly spaced recalls."""
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    if points == 0:
        return float(np.sum(np.diff(recall, prepend=0) * envelope))
    return float(np.append(envelope, 0)[np.searchsorted(recall, np.arange(points) / max(points - 1, 1))].mean())
