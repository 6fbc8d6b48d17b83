"""Head outputs to scored boxes. A box is a relative centre x, centre y, width and height."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.darknet.architecture import GridHead, Head, RegionHead, Size, YoloHead
from pydarknet.kernels.simd import Floats, Ints
from pydarknet.kernels.yolo import COLUMNS, Grid, decode_head

_USUAL_CANDIDATES = 4096


def decode(heads: Sequence[Head], outputs: Sequence[FloatArray], size: Size, threshold: float) -> FloatArray:
    """Rows of class, score and box for all that scores above `threshold` in one image, in Darknet's order.

    A score of NaN is let through, so that a broken model shows.
    """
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


def tabulate(head: Head, output: FloatArray, size: Size, threshold: float) -> FloatArray:
    """A row for every box of one head and image: box, objectness, and a score a class, 0 unless above `threshold`."""
    threshold = float(np.float32(threshold))
    match head:
        case YoloHead():
            return _yolo_table(head, output, size, threshold)
        case RegionHead():
            boxes, scores = region_boxes(head, output, threshold)
            objectness = output.reshape(len(boxes), -1)[:, 4]
        case GridHead():
            boxes, scores = _grid_boxes(head, output)
            objectness = output.ravel()[head.side**2 * head.classes :][: len(boxes)]
    return np.hstack([boxes, objectness[:, None], np.where(scores > threshold, scores, 0)], dtype=np.float32)


@lru_cache(maxsize=64)
def cell_corners(width: int, height: int) -> FloatArray:
    """The column of every cell of a grid, then its row: (2, cells)."""
    corners = np.indices((height, width), np.float32)[::-1].reshape(2, -1)
    corners.flags.writeable = False
    return corners


def relative_anchors(head: YoloHead, size: Size) -> FloatArray:
    """The width and height of each of the head's own anchors, as a share of the network's."""
    return (np.array([head.anchors[index] for index in head.mask]) / size).astype(np.float32)


def _yolo_table(head: YoloHead, output: FloatArray, size: Size, threshold: float) -> FloatArray:
    (_, height, width), spacing = output.shape, 2 if head.gaussian else 1
    planes = output.reshape(len(head.mask), -1, height * width)
    box, objectness, classes = planes[:, : 4 * spacing : spacing], planes[:, 4 * spacing], planes[:, 4 * spacing + 1 :]
    table = np.zeros((height * width, len(head.mask), 5 + head.classes), np.float32)
    columns = table.transpose(1, 2, 0)  # laid out like `planes`
    centres = (box[:, :2] + cell_corners(width, height)) / np.array([[width], [height]], np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        sides = 4 * np.square(box[:, 2:]) if head.new_coords else np.exp(box[:, 2:])
        sides *= relative_anchors(head, size)[..., None]
        if head.point != "center":
            centres += sides / (2 if head.point == "left_top" else -2)
    columns[:, :2], columns[:, 2:4], columns[:, 4] = centres, sides, objectness

    # No score exceeds its objectness, so the classes of most boxes need not be looked at.
    anchor, cell = np.nonzero(objectness > threshold)
    scores = classes[anchor, :, cell] * objectness[anchor, cell, None]
    if head.gaussian:
        scores *= 1 - planes[anchor, 1:8:2, cell].mean(axis=1, keepdims=True)
    table[cell, anchor, 5:] = scores * (scores > threshold)
    return table.reshape(-1, 5 + head.classes)


def _yolo(head: YoloHead, output: FloatArray, size: Size, threshold: float) -> FloatArray:
    output = np.ascontiguousarray(output, np.float32)
    grid = Grid(Floats.to(output), len(head.mask), head.classes, *output.shape[1:])
    anchors = relative_anchors(head, size)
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
    corners = cell_corners(width, height).T.reshape(height, width, 1, 2)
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
    boxes[..., :2] = (boxes[..., :2] + cell_corners(head.side, head.side).T[:, None]) / head.side
    boxes[..., 2:] **= 2 if head.squared else 1
    scores = confidence.reshape(cells, head.boxes, 1) * classes.reshape(cells, 1, head.classes)
    return boxes.reshape(-1, 4), scores.reshape(-1, head.classes)


def _above(boxes: FloatArray, scores: FloatArray, threshold: float) -> FloatArray:
    box, label = np.nonzero(~(scores <= threshold))
    return np.column_stack([label, scores[box, label], boxes[box]])
