"""Head outputs to candidates: rows of class, score, and relative centre x, centre y, width and height."""

from collections.abc import Sequence

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.darknet.architecture import GridHead, Head, RegionHead, Size, YoloHead
from pydarknet.kernels.simd import Floats, Ints
from pydarknet.kernels.yolo import COLUMNS, Grid, decode_head

_USUAL_CANDIDATES = 4096


def decode(heads: Sequence[Head], outputs: Sequence[FloatArray], size: Size, threshold: float) -> FloatArray:
    """Every box and class of one image that scores above `threshold`, in Darknet's order."""
    threshold = float(np.float32(threshold))
    rows = []
    for head, output in zip(heads, outputs, strict=True):
        match head:
            case YoloHead():
                rows.append(_yolo(head, output, size, threshold))
            case RegionHead():
                rows.append(_above(*region_boxes(head, output, threshold), threshold))
            case GridHead():
                rows.append(_above(*_grid_boxes(head, output), threshold))
    return np.concatenate(rows, dtype=np.float32)


def _yolo(head: YoloHead, output: FloatArray, size: Size, threshold: float) -> FloatArray:
    output = np.ascontiguousarray(output, np.float32)
    grid = Grid(Floats.to(output), len(head.mask), head.classes, *output.shape[1:])
    anchors = (np.array([head.anchors[index] for index in head.mask]) / size).astype(np.float32)
    rows, found = np.empty((_USUAL_CANDIDATES, COLUMNS), np.float32), np.zeros(1, np.int64)
    kernel = decode_head(head.gaussian, head.new_coords)
    while True:
        kernel(grid, Floats.to(anchors), threshold, Floats.to(rows), len(rows), Ints.to(found))
        if found[0] <= len(rows):
            break
        rows = np.empty((found[0], COLUMNS), np.float32)
    rows = rows[: found[0]]
    if head.point != "center":
        rows[:, 2:4] += rows[:, 4:] / (2 if head.point == "left_top" else -2)
    return rows


def region_boxes(head: RegionHead, output: FloatArray, threshold: float) -> tuple[FloatArray, FloatArray]:
    """Every box of a `[region]` layer, and its score for every class."""
    _, height, width = output.shape
    cells = output.reshape(height, width, len(head.anchors), -1)
    corners = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[:, :, None]
    with np.errstate(over="ignore"):
        boxes = np.concatenate(
            [corners + 1 / (1 + np.exp(-cells[..., :2])), np.exp(cells[..., 2:4]) * head.anchors], -1
        )
    boxes = boxes.reshape(-1, 4) / (width, height, width, height)
    objectness, classes = cells[..., 4].reshape(-1, 1), cells[..., 5:].reshape(len(boxes), -1)
    objectness = np.where(objectness < head.min_objectness, 0, objectness)
    if head.tree is None:
        return boxes, objectness * classes
    # Of a hierarchy, a box reports only the most specific class that is more likely than not.
    likely = head.tree.absolute(classes)
    last = head.classes - 1 - np.argmax(likely[:, ::-1] > 0.5, axis=1, keepdims=True)
    return boxes, likely * ((np.arange(head.classes) == last) & (likely > 0.5) & (objectness > threshold))


def _grid_boxes(head: GridHead, output: FloatArray) -> tuple[FloatArray, FloatArray]:
    cells = head.side**2
    classes, confidence, boxes = np.split(output.ravel(), [cells * head.classes, cells * (head.classes + head.boxes)])
    boxes = boxes.reshape(cells, head.boxes, 4).copy()
    boxes[..., :2] = (boxes[..., :2] + np.stack(divmod(np.arange(cells), head.side)[::-1], -1)[:, None]) / head.side
    boxes[..., 2:] **= 2 if head.squared else 1
    scores = confidence.reshape(cells, head.boxes, 1) * classes.reshape(cells, 1, head.classes)
    return boxes.reshape(-1, 4), scores.reshape(-1, head.classes)


def _above(boxes: FloatArray, scores: FloatArray, threshold: float) -> FloatArray:
    box, label = np.nonzero(scores > threshold)
    return np.column_stack([label, scores[box, label], boxes[box]])
