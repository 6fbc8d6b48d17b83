"""Box overlaps and their gradients. A box is centre x, centre y, width and height."""

import math
from typing import TypeAlias

from pydarknet.train.jit import jit

Box: TypeAlias = tuple[float, float, float, float]
MSE, IOU, GIOU, DIOU, CIOU = range(5)
KINDS = {"mse": MSE, "iou": IOU, "giou": GIOU, "diou": DIOU, "ciou": CIOU}


@jit
def _extents(a: Box, b: Box, axis: int) -> tuple[float, float]:
    """Return the length of two boxes' intersection and of their hull, along one axis.

    The first length is negative if the boxes are apart.
    """
    a_low = a[axis] - a[axis + 2] / 2
    a_high = a[axis] + a[axis + 2] / 2
    b_low = b[axis] - b[axis + 2] / 2
    b_high = b[axis] + b[axis + 2] / 2
    return min(a_high, b_high) - max(a_low, b_low), max(a_high, b_high) - min(a_low, b_low)


@jit
def _aspect_gap(a: Box, b: Box) -> float:
    return math.atan2(b[2], b[3]) - math.atan2(a[2], a[3])


@jit
def overlap(a: Box, b: Box, kind: int) -> float:
    """Return the IoU, minus the penalty that GIoU, DIoU or CIoU adds."""
    shared_x, span_x = _extents(a, b, 0)
    shared_y, span_y = _extents(a, b, 1)
    shared = max(shared_x, 0) * max(shared_y, 0)
    union = a[2] * a[3] + b[2] * b[3] - shared
    hull = span_x * span_y
    iou = shared / union if shared > 0 else 0.0
    if kind <= IOU or hull == 0:
        return iou
    if kind == GIOU:
        return iou - (hull - union) / hull
    distance = ((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2) / (span_x**2 + span_y**2)
    aspect = (2 / math.pi * _aspect_gap(a, b)) ** 2 if kind == CIOU else 0.0
    return iou - distance - aspect**2 / (1 - iou + aspect + 1e-6)


@jit
def _edge_gradient(box: Box, truth: Box, kind: int, axis: int, side: int) -> float:
    """Return the overlap's derivative for one edge. `side` is -1 for left or top, and 1 for right or bottom."""
    shared_along, span_along = _extents(box, truth, axis)
    shared_across, span_across = _extents(box, truth, 1 - axis)
    if kind >= DIOU and min(shared_along, shared_across) <= 0:  # Darknet's iou and giou do not clamp here
        shared_along = shared_across = 0.0
    beyond = side * (box[axis] - truth[axis]) + (box[axis + 2] - truth[axis + 2]) / 2
    shared = shared_along * shared_across
    hull = span_along * span_across
    union = box[2] * box[3] + truth[2] * truth[3] - shared
    d_shared = side * shared_across * (beyond < 0)
    d_span = side * (beyond > 0)
    d_union = side * box[3 - axis] - d_shared
    gradient = (union * d_shared - shared * d_union) / union**2 if union > 0 else 0.0
    if kind == GIOU and hull > 0:
        gradient += (hull * d_union - union * d_span * span_across) / hull**2
    if kind >= DIOU and hull > 0:
        apart = (box[0] - truth[0]) ** 2 + (box[1] - truth[1]) ** 2
        diagonal = span_along**2 + span_across**2
        gradient -= (box[axis] - truth[axis]) / diagonal - apart * 2 * span_along * d_span / diagonal**2
    if kind == CIOU:
        gap = _aspect_gap(box, truth)
        aspect = (2 / math.pi * gap) ** 2
        weight = aspect / (1 - overlap(box, truth, IOU) + aspect + 1e-6)  # held constant, as in the paper
        d_angle = side * (box[3] if axis == 0 else -box[2]) / (box[2] ** 2 + box[3] ** 2)
        gradient += weight * 8 / math.pi**2 * gap * d_angle
    return gradient


@jit
def gradient(box: Box, truth: Box, kind: int, axis: int) -> tuple[float, float]:
    """Return the overlap's derivatives with respect to the box's centre and size, along one axis."""
    low = _edge_gradient(box, truth, kind, axis, -1)
    high = _edge_gradient(box, truth, kind, axis, 1)
    return low + high, (high - low) / 2


@jit
def darknet_gradient(box: Box, truth: Box, kind: int, axis: int) -> tuple[float, float]:
    """Return what current Darknet uses in place of `gradient`. It is not exact, but cfgs are tuned to it."""
    shared_along, span_along = _extents(box, truth, axis)
    shared_across, span_across = _extents(box, truth, 1 - axis)
    are_apart = min(shared_along, shared_across) <= 0
    low = _edge_gradient(box, truth, GIOU if kind == GIOU else IOU, axis, -1)
    high = _edge_gradient(box, truth, GIOU if kind == GIOU else IOU, axis, 1)
    if are_apart and kind != IOU:  # the IoU's own term is dropped
        low -= _edge_gradient(box, truth, IOU, axis, -1)
        high -= _edge_gradient(box, truth, IOU, axis, 1)
    centre = low + high
    size = high - low
    diagonal = span_along**2 + span_across**2
    if kind >= DIOU and diagonal > 0:
        offset = box[axis] - truth[axis]
        spare = (box[axis + 2] - truth[axis + 2]) / 2
        leads = 1.0 * (spare + offset > 0)
        trails = 1.0 * (spare - offset > 0)
        apart = (box[0] - truth[0]) ** 2 + (box[1] - truth[1]) ** 2
        centre -= 2 * (offset * diagonal + span_along * (leads - trails) * apart) / diagonal**2
        size += span_along * (leads + trails) * apart / diagonal**2
    if kind == CIOU:
        gap = _aspect_gap(box, truth)
        aspect = (2 / math.pi * gap) ** 2
        shared = shared_along * shared_across
        weight = aspect / (1 - shared / (box[2] * box[3] + truth[2] * truth[3] - shared) + aspect + 1e-6)
        size += weight * 8 / math.pi**2 * gap * (box[3] if axis == 0 else -box[2])
    return centre, size
