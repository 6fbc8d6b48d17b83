"""The inner loops of the yolo loss of 2019: which predictions answer for which truths, and how each should move."""

import math
from typing import NamedTuple

import numpy as np

from pydarknet.support.arrays import FloatArray, IntArray
from pydarknet.train.iou import DIOU, GIOU, IOU, MSE, Box, gradient, overlap
from pydarknet.train.jit import jit


class Rules(NamedTuple):
    anchors: FloatArray
    """(num, 2), relative to the network's size."""
    mask: IntArray
    kind: int
    new_coords: bool
    focal: bool
    ignore_thresh: float
    truth_thresh: float
    iou_thresh: float
    box_weight: float
    object_weight: float
    max_delta: float
    smoothing: float
    # Only today's loss has these.
    anchor_kind: int
    smooth_objectness: bool
    class_weights: FloatArray
    """From `counters_per_class`; empty without."""
    true_class_weight: float


MATCH_COLUMNS = 5
"""A match is an IoU, a generalised IoU, the loss's own overlap, the true class's score and the objectness."""


@jit
def assign(output: FloatArray, truths: FloatArray, rules: Rules, delta: FloatArray) -> FloatArray:
    """Fill one image's `delta`, target less output, and return its matches. Both are (anchor, row, column, entry)."""
    slots, height, width, _ = output.shape
    for slot in range(slots):
        for row in range(height):
            for column in range(width):
                cell = output[slot, row, column]
                change = delta[slot, row, column]
                box = predicted_box(cell, rules, slot, column / width, row / height, width, height)
                best, nearest = nearest_truth(box, truths)
                if best > rules.truth_thresh:
                    _teach(output, delta, truths, nearest, rules, slot, row, column)
                elif best <= rules.ignore_thresh:
                    change[4] = -rules.object_weight * cell[4]

    matches = np.empty((len(truths) * slots, MATCH_COLUMNS))
    count = 0
    for index in range(len(truths)):
        truth = box_of(truths, index)
        column = min(int(truths[index, 0] * np.float32(width)), width - 1)
        row = min(int(truths[index, 1] * np.float32(height)), height - 1)
        fits = np.array([overlap((0.0, 0.0, a[0], a[1]), (0.0, 0.0, truth[2], truth[3]), IOU) for a in rules.anchors])
        for slot in range(slots):
            if rules.mask[slot] == fits.argmax() or fits[rules.mask[slot]] > rules.iou_thresh:
                box = _teach(output, delta, truths, index, rules, slot, row, column)
                note_match(matches[count], output[slot, row, column], box, truths, index, rules)
                count += 1
    return matches[:count]


@jit
def nearest_truth(box: Box, truths: FloatArray) -> tuple[float, int]:
    """The best IoU, and the truth that has it."""
    best = 0.0
    nearest = 0
    for index in range(len(truths)):
        iou = overlap(box, box_of(truths, index), IOU)
        if iou > best:
            best = iou
            nearest = index
    return best, nearest


@jit
def note_match(match: FloatArray, cell: FloatArray, box: Box, truths: FloatArray, index: int, rules: Rules) -> None:
    for place, kind in enumerate((IOU, GIOU, rules.kind)):
        match[place] = overlap(box, box_of(truths, index), kind)
    match[3] = cell[5 + int(truths[index, 4])]
    match[4] = cell[4]


@jit
def box_of(truths: FloatArray, index: int) -> Box:
    return (
        np.float64(truths[index, 0]),
        np.float64(truths[index, 1]),
        np.float64(truths[index, 2]),
        np.float64(truths[index, 3]),
    )


@jit
def predicted_box(cell: FloatArray, rules: Rules, slot: int, left: float, top: float, width: int, height: int) -> Box:
    anchor = rules.mask[slot]
    across, down = (
        (4.0 * cell[2] ** 2, 4.0 * cell[3] ** 2)
        if rules.new_coords
        else (math.exp(1.0 * cell[2]), math.exp(1.0 * cell[3]))
    )
    return (
        left + cell[0] / width,
        top + cell[1] / height,
        across * rules.anchors[anchor, 0],
        down * rules.anchors[anchor, 1],
    )


@jit
def _teach(
    output: FloatArray,
    delta: FloatArray,
    truths: FloatArray,
    index: int,
    rules: Rules,
    slot: int,
    row: int,
    column: int,
) -> Box:
    """Pull one prediction towards one truth, and return the box as predicted."""
    _, height, width, _ = output.shape
    cell = output[slot, row, column]
    change = delta[slot, row, column]
    truth = box_of(truths, index)
    box = predicted_box(cell, rules, slot, column / width, row / height, width, height)
    for axis, (cells, place) in enumerate(((width, column), (height, row))):
        if rules.kind == MSE:
            weight = 2 - truth[2] * truth[3]
            ratio = truth[axis + 2] / rules.anchors[rules.mask[slot], axis]
            centre = weight * (truth[axis] * cells - place - cell[axis])
            size = weight * ((math.sqrt(ratio / 4) if rules.new_coords else math.log(ratio)) - cell[axis + 2])
        else:
            centre, size = gradient(box, truth, rules.kind, axis)
            size *= 1.0 if rules.new_coords else math.exp(cell[axis + 2])
            size *= 2 if rules.kind >= DIOU else 1  # later Darknets, whose cfgs are tuned to it, double this one
            centre = guarded(rules.box_weight * centre, rules)
            size = guarded(rules.box_weight * size, rules)
        change[axis] = centre
        change[axis + 2] = size
    change[4] = rules.object_weight * (1 - cell[4])
    _teach_class(cell[5:], change[5:], int(truths[index, 4]), rules)
    return box


@jit
def guarded(value: float, rules: Rules) -> float:
    return min(max(value, -rules.max_delta), rules.max_delta) if math.isfinite(value) else 0.0


@jit
def _teach_class(scores: FloatArray, change: FloatArray, label: int, rules: Rules) -> None:
    yes, no = 1 - rules.smoothing / 2, rules.smoothing / 2
    if change[label] != 0:  # another truth has taken this prediction: add a class, and keep its
        change[label] = yes - scores[label]
        return
    p = scores[label] + 1e-15
    weight = (p - 1) * (2 * p * math.log(p) + p - 1) / 2 if rules.focal else 1.0
    for index in range(len(scores)):
        change[index] = weight * ((yes if index == label else no) - scores[index])
