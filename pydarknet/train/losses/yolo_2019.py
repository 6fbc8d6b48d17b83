"""The deltas of the yolo loss as Darknet defined it in June 2019. `yolo_common` describes the arrays."""

import numpy as np

from pydarknet.support.arrays import FloatArray
from pydarknet.train.jit import jit
from pydarknet.train.losses.iou import DIOU, MSE, gradient
from pydarknet.train.losses.yolo_common import (
    MATCH_COLUMNS,
    LossOptions,
    Position,
    best_overlap,
    class_target,
    clip_delta,
    focal_weight,
    labelled_box,
    match_anchors,
    mse_errors,
    predicted_box,
    record_match,
    size_derivative,
)


@jit
def fill_delta(output: FloatArray, truths: FloatArray, options: LossOptions, delta: FloatArray) -> FloatArray:
    """Fill one image's `delta` with the target minus the output, and return the statistics of its matches."""
    for position in np.ndindex(output.shape[:3]):
        best, nearest = best_overlap(predicted_box(output, position, options), truths)
        if best > options.truth_thresh:
            _object_delta(output, delta, truths, nearest, options, position)
        elif best <= options.ignore_thresh:
            delta[position][4] = -options.object_weight * output[position][4]

    pairs = match_anchors(output, truths, options)
    matches = np.empty((len(pairs), MATCH_COLUMNS))
    for number in range(len(pairs)):
        index, slot, row, column = pairs[number]
        position = (slot, row, column)
        _object_delta(output, delta, truths, index, options, position)
        record_match(
            matches[number], output[position], predicted_box(output, position, options), truths, index, options
        )
    return matches


@jit
def _object_delta(
    output: FloatArray, delta: FloatArray, truths: FloatArray, index: int, options: LossOptions, position: Position
) -> None:
    """Set the deltas that move one prediction towards one labelled box. They replace those of an earlier box."""
    cell = output[position]
    change = delta[position]
    truth = labelled_box(truths, index)
    box = predicted_box(output, position, options)
    for axis in range(2):
        if options.kind == MSE:
            weight = 2 - truth[2] * truth[3]
            centre, size = mse_errors(output, position, truth, axis, options)
            change[axis] = weight * centre
            change[axis + 2] = weight * size
        else:
            centre, size = gradient(box, truth, options.kind, axis)
            size *= size_derivative(cell, axis, options)
            size *= 2 if options.kind >= DIOU else 1  # later Darknets double this term, and their cfgs are tuned to it
            change[axis] = clip_delta(options.box_weight * centre, options)
            change[axis + 2] = clip_delta(options.box_weight * size, options)
    change[4] = options.object_weight * (1 - cell[4])
    _class_delta(cell[5:], change[5:], int(truths[index, 4]), options)


@jit
def _class_delta(scores: FloatArray, change: FloatArray, label: int, options: LossOptions) -> None:
    if change[label] != 0:  # another labelled box has this prediction too, so keep its class and add this one
        change[label] = class_target(True, options) - scores[label]
        return
    weight = focal_weight(scores[label]) if options.focal else 1.0
    for index in range(len(scores)):
        change[index] = weight * (class_target(index == label, options) - scores[index])
