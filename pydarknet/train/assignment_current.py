"""The inner loops of the yolo loss as AlexeyAB's Darknet has it today."""

import math

import numpy as np

from pydarknet.support.arrays import FloatArray
from pydarknet.train.assignment import MATCH_COLUMNS, Rules, box_of, guarded, nearest_truth, note_match, predicted_box
from pydarknet.train.iou import IOU, MSE, Box, darknet_gradient, overlap
from pydarknet.train.jit import jit

_LOOKS_LIKE_A_CLASS = 0.25


@jit
def assign(output: FloatArray, truths: FloatArray, rules: Rules, delta: FloatArray) -> FloatArray:
    """Fill one image's `delta`, target less output, and return its matches. Both are (anchor, row, column, entry)."""
    slots, height, width, _ = output.shape
    for place in np.ndindex(slots, height, width):
        _judge(output, delta, truths, rules, place)

    matches = np.empty((len(truths) * slots, MATCH_COLUMNS))
    count = 0
    for index in range(len(truths)):
        column = min(int(truths[index, 0] * np.float32(width)), width - 1)
        row = min(int(truths[index, 1] * np.float32(height)), height - 1)
        shape = (0.0, 0.0, *box_of(truths, index)[2:])
        best = np.array([overlap((0.0, 0.0, a[0], a[1]), shape, IOU) for a in rules.anchors]).argmax()
        for slot in range(slots):
            anchor = rules.anchors[rules.mask[slot]]
            fit = overlap((0.0, 0.0, anchor[0], anchor[1]), shape, rules.anchor_kind)
            if rules.mask[slot] == best or fit > rules.iou_thresh:
                cell = output[slot, row, column]
                change = delta[slot, row, column]
                box = _teach(output, delta, truths, index, rules, (slot, row, column))
                if not rules.smooth_objectness or change[4] == 0:
                    change[4] = _class_weight(truths, index, rules) * rules.object_weight * (1 - cell[4])
                note_match(matches[count], cell, box, truths, index, rules)
                count += 1

    if rules.iou_thresh < 1:  # several truths may have pulled at one box
        for place in np.ndindex(slots, height, width):
            change = delta[place]
            classes = 0
            for value in change[5:]:
                classes += value > 0
            if classes > 1 and change[4] != 0:
                change[:4] /= classes
    return matches[:count]


@jit
def _judge(
    output: FloatArray, delta: FloatArray, truths: FloatArray, rules: Rules, place: tuple[int, int, int]
) -> None:
    """Teach a prediction that there is nothing, unless it lies on a truth."""
    _, height, width, _ = output.shape
    cell = output[place]
    change = delta[place]
    change[4] = -rules.object_weight * cell[4]
    has_class = cell[5:].max() > _LOOKS_LIKE_A_CLASS
    if not has_class and rules.truth_thresh >= 1:
        return
    box = predicted_box(cell, rules, place[0], place[2] / width, place[1] / height, width, height)
    best, nearest = nearest_truth(box, truths)
    if has_class and best > rules.ignore_thresh:
        change[4] = max(change[4], rules.object_weight * (best - cell[4])) if rules.smooth_objectness else 0
    if best > rules.truth_thresh:
        change[4] = rules.object_weight * ((best**2 if rules.smooth_objectness else 1) - cell[4])
        _teach(output, delta, truths, nearest, rules, place)
        if rules.smooth_objectness:
            entry = 5 + int(truths[nearest, 4])
            change[entry] = _class_weight(truths, nearest, rules) * (best**2 - cell[entry])


@jit
def _class_weight(truths: FloatArray, index: int, rules: Rules) -> float:
    return rules.class_weights[int(truths[index, 4])] if len(rules.class_weights) else 1.0


@jit
def _teach(
    output: FloatArray, delta: FloatArray, truths: FloatArray, index: int, rules: Rules, place: tuple[int, int, int]
) -> Box:
    """Pull one prediction's box and classes towards one truth, and return the box as predicted."""
    _, height, width, _ = output.shape
    slot, row, column = place
    cell = output[place]
    change = delta[place]
    truth = box_of(truths, index)
    box = predicted_box(cell, rules, slot, column / width, row / height, width, height)
    class_weight = _class_weight(truths, index, rules)
    weight = rules.box_weight * class_weight
    for axis, (cells, start) in enumerate(((width, column), (height, row))):
        if rules.kind == MSE:
            gain = weight * (2 - truth[2] * truth[3])
            ratio = truth[axis + 2] / rules.anchors[rules.mask[slot], axis]
            change[axis] += gain * (truth[axis] * cells - start - cell[axis])
            change[axis + 2] += gain * (
                (math.sqrt(ratio / 4) if rules.new_coords else math.log(ratio)) - cell[axis + 2]
            )
        else:
            centre, size = darknet_gradient(box, truth, rules.kind, axis)
            change[axis] += guarded(weight * centre, rules)
            change[axis + 2] += guarded(weight * size * (1.0 if rules.new_coords else math.exp(cell[axis + 2])), rules)
    _teach_class(cell[5:], change[5:], int(truths[index, 4]), class_weight, rules)
    return box


@jit
def _teach_class(scores: FloatArray, change: FloatArray, label: int, weight: float, rules: Rules) -> None:
    yes, no = 1 - rules.smoothing / 2, rules.smoothing / 2
    if change[label] != 0:  # another truth has taken this prediction: add a class, and keep its
        change[label] = weight * (yes - scores[label])
    elif rules.focal:
        p = scores[label] + 1e-15
        gain = (p - 1) * (2 * p * math.log(p) + p - 1) / 2
        for index in range(len(scores)):
            change[index] = gain * ((index == label) - scores[index])
    else:
        for index in range(len(scores)):
            change[index] = (yes if index == label else no) - scores[index]
        if len(rules.class_weights):
            change[label] *= weight * rules.true_class_weight
