"""Darknet's kinds of non-maximum suppression."""

import numpy as np

from pydarknet.arrays import FloatArray, IntArray
from pydarknet.kernels.nms import suppress
from pydarknet.kernels.simd import Bytes, Floats, Ints


def corners(boxes: FloatArray) -> FloatArray:
    """Centre x, centre y, width, height to left, top, right, bottom."""
    centres, halves = boxes[:, :2], boxes[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def survivors(
    xyxy: FloatArray, scores: FloatArray, groups: IntArray, threshold: float, exponent: float | None
) -> IntArray:
    """Indices of the boxes that no better box of their group suppresses, best first. A threshold of 0 keeps all."""
    best_first = (-scores).argsort(kind="stable")
    if threshold == 0:
        return best_first
    ranks = groups[best_first].argsort(kind="stable")
    order = best_first[ranks]
    edges, labels = np.ascontiguousarray(xyxy[order].T, np.float32), np.ascontiguousarray(groups[order], np.int64)
    keep = np.ones(len(order), np.uint8)
    suppress(exponent is not None)(
        Floats.to(edges), Ints.to(labels), len(order), threshold, exponent or 0, Bytes.to(keep)
    )
    return best_first[np.sort(ranks[keep != 0])]
