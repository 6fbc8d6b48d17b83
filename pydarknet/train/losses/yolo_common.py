"""The kernels that both versions of the yolo loss use.

They work on one image. `output` and `delta` have the axes (slot, row, column, entry), where a slot is one anchor of the
head's mask. The entries are x, y, width, height, objectness and the class scores. Each row of `truths` is a labelled
box: centre x, centre y, width, height and class.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from pydarknet.support.arrays import FloatArray, IntArray
from pydarknet.train.jit import jit
from pydarknet.train.losses.iou import GIOU, IOU, Box, overlap

Position: TypeAlias = tuple[int, int, int]
"""The slot, row and column of one prediction."""

MATCH_COLUMNS = 5
"""The statistics of a match: IoU, generalised IoU, the loss's own overlap, the true class's score and objectness."""


class LossOptions(NamedTuple):
    """The keys of a [yolo] section, in types that Numba accepts."""

    anchors: FloatArray
    """The anchor sizes with shape (num, 2), relative to the network's size."""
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
    # The keys for the remaining fields have an effect only in the current loss.
    anchor_kind: int
    smooth_objectness: bool
    class_weights: FloatArray
    """The weight of each class, from `counters_per_class`. It is empty if that key is not set."""
    true_class_weight: float


@jit
def match_anchors(output: FloatArray, truths: FloatArray, options: LossOptions) -> IntArray:
    """Return a row of (labelled box, slot, row, column) for each prediction that must learn a labelled box.

    A box goes to the grid cell of its centre. There it matches the best anchor, and every anchor above `iou_thresh`.
    """
    slots, height, width, _ = output.shape
    pairs = np.empty((len(truths) * slots, 4), np.int64)
    count = 0
    for index in range(len(truths)):
        column = min(int(truths[index, 0] * np.float32(width)), width - 1)
        row = min(int(truths[index, 1] * np.float32(height)), height - 1)
        shape = (0.0, 0.0, *labelled_box(truths, index)[2:])
        best = np.array([overlap((0.0, 0.0, size[0], size[1]), shape, IOU) for size in options.anchors]).argmax()
        for slot in range(slots):
            anchor = options.anchors[options.mask[slot]]
            fit = overlap((0.0, 0.0, anchor[0], anchor[1]), shape, options.anchor_kind)
            if options.mask[slot] == best or fit > options.iou_thresh:
                for field, value in enumerate((index, slot, row, column)):
                    pairs[count, field] = value
                count += 1
    return pairs[:count]


@jit
def best_overlap(box: Box, truths: FloatArray) -> tuple[float, int]:
    """Return the highest IoU of `box` with a labelled box, and the index of that box."""
    best = 0.0
    nearest = 0
    for index in range(len(truths)):
        iou = overlap(box, labelled_box(truths, index), IOU)
        if iou > best:
            best = iou
            nearest = index
    return best, nearest


@jit
def record_match(
    match: FloatArray, cell: FloatArray, box: Box, truths: FloatArray, index: int, options: LossOptions
) -> None:
    """Fill one row of statistics. `MATCH_COLUMNS` lists its columns."""
    for column, kind in enumerate((IOU, GIOU, options.kind)):
        match[column] = overlap(box, labelled_box(truths, index), kind)
    match[3] = cell[5 + int(truths[index, 4])]
    match[4] = cell[4]


@jit
def labelled_box(truths: FloatArray, index: int) -> Box:
    return (
        np.float64(truths[index, 0]),
        np.float64(truths[index, 1]),
        np.float64(truths[index, 2]),
        np.float64(truths[index, 3]),
    )


@jit
def predicted_box(output: FloatArray, position: Position, options: LossOptions) -> Box:
    _, height, width, _ = output.shape
    slot, row, column = position
    cell = output[position]
    anchor = options.mask[slot]
    across, down = (
        (4.0 * cell[2] ** 2, 4.0 * cell[3] ** 2)
        if options.new_coords
        else (math.exp(1.0 * cell[2]), math.exp(1.0 * cell[3]))
    )
    return (
        column / width + cell[0] / width,
        row / height + cell[1] / height,
        across * options.anchors[anchor, 0],
        down * options.anchors[anchor, 1],
    )


@jit
def mse_errors(
    output: FloatArray, position: Position, truth: Box, axis: int, options: LossOptions
) -> tuple[float, float]:
    """Return the target minus the output, for the centre and for the size. `axis` is 0 for x and 1 for y."""
    cell = output[position]
    grid_size = output.shape[2 - axis]
    grid_index = position[2 - axis]
    ratio = truth[axis + 2] / options.anchors[options.mask[position[0]], axis]
    size_target = math.sqrt(ratio / 4) if options.new_coords else math.log(ratio)
    return truth[axis] * grid_size - grid_index - cell[axis], size_target - cell[axis + 2]


@jit
def size_derivative(cell: FloatArray, axis: int, options: LossOptions) -> float:
    """Return the factor by which Darknet turns a gradient of the box's size into a gradient of the output."""
    return 1.0 if options.new_coords else math.exp(cell[axis + 2])


@jit
def clip_delta(value: float, options: LossOptions) -> float:
    """Limit a delta to `max_delta`. NaN and infinity become 0."""
    return min(max(value, -options.max_delta), options.max_delta) if math.isfinite(value) else 0.0


@jit
def class_target(is_true_class: bool, options: LossOptions) -> float:
    """Return the target of a class score, with label smoothing."""
    return 1 - options.smoothing / 2 if is_true_class else options.smoothing / 2


@jit
def focal_weight(true_class_score: float) -> float:
    p = true_class_score + 1e-15
    return (p - 1) * (2 * p * math.log(p) + p - 1) / 2
