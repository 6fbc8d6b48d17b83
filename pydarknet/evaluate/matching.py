"""Darknet's rules for which detections are right, and for the area under a precision-recall curve."""

import numpy as np

from pydarknet.support.arrays import BoolArray, FloatArray, IntArray
from pydarknet.vision.boxes import Candidates, Labels, iou, xywh_to_xyxy


def best_matches(found: Candidates, truth: Labels, min_iou: float) -> tuple[IntArray, FloatArray]:
    """The truth that each detection claims, or -1, and their IoU.

    A detection claims the truth of its class that it overlaps most, if by more than `min_iou`, whether or not
    another has claimed it.
    """
    overlaps = iou(xywh_to_xyxy(found.xywh)[:, None], xywh_to_xyxy(truth.xywh))
    overlaps *= found.class_id[:, None] == truth.class_id
    table = np.hstack([np.full((len(found), 1), min_iou, overlaps.dtype), overlaps])
    best = table.argmax(axis=1)
    return best - 1, np.where(best > 0, table.max(axis=1), 0)


def first_matches(matched: IntArray) -> BoolArray:
    """Which detections are right: only the first to claim a truth is, and the others get no second choice."""
    right = np.zeros(len(matched), bool)
    right[np.unique(matched, return_index=True)[1]] = True
    return right & (matched >= 0)


def confusions(found: Candidates, truth: Labels, min_iou: float) -> list[tuple[int, int]]:
    """The true and the found class of each object and each false box, with -1 for "nothing".

    Right detections pair off first, as for precision and recall. What is left pairs off across classes.
    """
    matched = best_matches(found, truth, min_iou)[0]
    right = first_matches(matched)
    pairs = [(class_id, class_id) for class_id in found.class_id[right].tolist()]
    wrong = found[~right]
    missed = truth[np.setdiff1d(np.arange(len(truth)), matched[right])]
    overlaps = iou(xywh_to_xyxy(wrong.xywh)[:, None], xywh_to_xyxy(missed.xywh))
    overlaps *= wrong.class_id[:, None] != missed.class_id
    is_free = np.ones(len(missed), bool)
    for class_id, row in zip(wrong.class_id.tolist(), overlaps, strict=True):
        if (row * is_free).max(initial=0) > min_iou:
            nearest = (row * is_free).argmax()
            is_free[nearest] = False
            pairs.append((int(missed.class_id[nearest]), class_id))
        else:
            pairs.append((-1, class_id))
    return pairs + [(class_id, -1) for class_id in missed.class_id[is_free].tolist()]


def precision_recall_curve(right: BoolArray, truths: int) -> tuple[FloatArray, FloatArray]:
    """Recall and precision after each detection, best first."""
    hits = np.cumsum(right)
    return hits / max(truths, 1), hits / np.arange(1, len(right) + 1)


def average_precision(recall: FloatArray, precision: FloatArray, points: int = 0) -> float:
    """The area under the best precision at each recall or beyond; or its mean at `points` evenly spaced recalls."""
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    if points == 0:
        return float(np.sum(np.diff(recall, prepend=0) * envelope))
    return float(np.append(envelope, 0)[np.searchsorted(recall, np.arange(points) / max(points - 1, 1))].mean())
