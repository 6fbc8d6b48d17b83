"""Darknet's rules for matching detections to the ground truth, and for computing average precision."""

import numpy as np

from pydarknet.support.arrays import BoolArray, FloatArray, IntArray
from pydarknet.vision.boxes import Candidates, Labels, iou, xywh_to_xyxy


def best_matches(found: Candidates, truth: Labels, min_iou: float) -> tuple[IntArray, FloatArray]:
    """Return, for each detection, the index of the labelled box that it matches (or -1) and their IoU.

    A detection matches the labelled box of its class that it overlaps most, if their IoU is above `min_iou`. Several
    detections can match the same box.
    """
    overlaps = iou(xywh_to_xyxy(found.xywh)[:, None], xywh_to_xyxy(truth.xywh))
    overlaps *= found.class_id[:, None] == truth.class_id
    table = np.hstack([np.full((len(found), 1), min_iou, overlaps.dtype), overlaps])
    best = table.argmax(axis=1)
    return best - 1, np.where(best > 0, table.max(axis=1), 0)


def first_matches(matched: IntArray) -> BoolArray:
    """Return which detections are true positives.

    Only the first detection that matches a labelled box is one. Later ones are not matched again to another box.
    """
    correct = np.zeros(len(matched), bool)
    correct[np.unique(matched, return_index=True)[1]] = True
    return correct & (matched >= 0)


def pair_boxes(found: Candidates, truth: Labels, min_iou: float) -> list[tuple[int, int]]:
    """Return the index in `truth` and the index in `found` of each labelled box and false positive. -1 means "none".

    True positives are paired first, as for precision and recall. The remaining detections are then paired with missed
    boxes of other classes.
    """
    matched = best_matches(found, truth, min_iou)[0]
    correct = first_matches(matched)
    pairs = [(int(matched[index]), index) for index in np.flatnonzero(correct).tolist()]
    wrong = np.flatnonzero(~correct)
    missed = np.setdiff1d(np.arange(len(truth)), matched[correct])
    overlaps = iou(xywh_to_xyxy(found.xywh[wrong])[:, None], xywh_to_xyxy(truth.xywh[missed]))
    overlaps *= found.class_id[wrong, None] != truth.class_id[missed]
    is_free = np.ones(len(missed), bool)
    for index, row in zip(wrong.tolist(), overlaps, strict=True):
        if (row * is_free).max(initial=0) > min_iou:
            nearest = (row * is_free).argmax()
            is_free[nearest] = False
            pairs.append((int(missed[nearest]), index))
        else:
            pairs.append((-1, index))
    return pairs + [(index, -1) for index in missed[is_free].tolist()]


def confusions(found: Candidates, truth: Labels, min_iou: float) -> list[tuple[int, int]]:
    """Return the true class and the predicted class of each pair from `pair_boxes`. -1 means "none"."""
    true_classes = [*truth.class_id.tolist(), -1]
    found_classes = [*found.class_id.tolist(), -1]
    return [(true_classes[true], found_classes[index]) for true, index in pair_boxes(found, truth, min_iou)]


def precision_recall_curve(correct: BoolArray, truths: int) -> tuple[FloatArray, FloatArray]:
    """Return the recall and the precision after each detection. The detections must be sorted by descending score."""
    hits = np.cumsum(correct)
    return hits / max(truths, 1), hits / np.arange(1, len(correct) + 1)


def average_precision(recall: FloatArray, precision: FloatArray, points: int = 0) -> float:
    """Return the area under the interpolated curve or, with `points`, its mean at that many evenly spaced recalls.

    The interpolated precision at a recall is the highest precision at that recall or any higher one.
    """
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    if points == 0:
        return float(np.sum(np.diff(recall, prepend=0) * envelope))
    return float(np.append(envelope, 0)[np.searchsorted(recall, np.arange(points) / max(points - 1, 1))].mean())
