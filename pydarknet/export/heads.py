"""Box decoding in ONNX: the arithmetic of `heads.decode`, for a whole batch and with no threshold."""

from typing import NamedTuple

import numpy as np

from pydarknet.darknet.architecture import GridHead, Head, RegionHead, Size, YoloHead
from pydarknet.darknet.tree import Tree
from pydarknet.export.builder import FLOAT, Value, concat
from pydarknet.graph.ops import Shape
from pydarknet.heads.decode import cell_corners
from pydarknet.kernels.yolo import TO_CENTRE


class Decoded(NamedTuple):
    """Each is (batch, cells, anchors, entries)."""

    boxes: Value
    objectness: Value
    scores: Value


def box_count(head: Head, shape: Shape) -> int:
    match head:
        case GridHead():
            return head.side**2 * head.boxes
        case YoloHead():
            return shape.pixels * len(head.mask)
    return shape.size // (5 + head.classes)


def decoded(head: Head, output: Value, shape: Shape, size: Size) -> Decoded:
    match head:
        case YoloHead():
            return _yolo(head, output, shape, size)
        case RegionHead():
            return _region(head, output, shape)
        case GridHead():
            return _grid(head, output)
    raise TypeError(f"no ONNX form of {head}")


def _yolo(head: YoloHead, output: Value, shape: Shape, size: Size) -> Decoded:
    cells = output.reshape(len(head.mask), -1, shape.pixels).transpose(0, 3, 1, 2)
    spacing = 2 if head.gaussian else 1  # a Gaussian head follows each coordinate with its uncertainty
    centres = _on_grid(cells.slice(3, 0, 2, spacing), shape.width, shape.height)
    raw, anchors = cells.slice(3, 2 * spacing, 2, spacing), np.array([[head.relative_anchors(size)]], np.float32)
    sides = raw * raw * (4 * anchors) if head.new_coords else raw.apply("Exp") * anchors
    if head.point != "center":
        centres += sides * TO_CENTRE[head.point]
    objectness = cells.slice(3, 4 * spacing, 1)
    scores = cells.slice(3, 4 * spacing + 1, head.classes) * objectness
    if head.gaussian:
        scores *= cells.slice(3, 1, 4, spacing).apply("ReduceMean", axes=[3]).affine(-1, 1)
    return Decoded(concat([centres, sides], axis=3), objectness, scores)


def _region(head: RegionHead, output: Value, shape: Shape) -> Decoded:
    cells = output.reshape(shape.pixels, len(head.anchors), -1)
    centres = _on_grid(cells.slice(3, 0, 2).apply("Sigmoid"), shape.width, shape.height)
    sides = cells.slice(3, 2, 2).apply("Exp") * np.divide([[head.anchors]], (shape.width, shape.height))
    objectness, classes = cells.slice(3, 4, 1), cells.slice(3, 5, head.classes)
    if head.min_objectness:
        objectness = (objectness < head.min_objectness).where(0, objectness)
    scores = classes * objectness if head.tree is None else _most_specific(classes, head.tree)
    return Decoded(concat([centres, sides], axis=3), objectness, scores)


def _grid(head: GridHead, output: Value) -> Decoded:
    cells, flat = head.side**2, output.reshape(-1)

    def part(start: int, rows: int, entries: int) -> Value:
        return flat.slice(1, cells * start, cells * rows * entries).reshape(cells, rows, entries)

    classes, objectness = part(0, 1, head.classes), part(head.classes, head.boxes, 1)
    boxes = part(head.classes + head.boxes, head.boxes, 4)
    centres, sides = _on_grid(boxes.slice(3, 0, 2), head.side, head.side), boxes.slice(3, 2, 2)
    return Decoded(concat([centres, sides * sides if head.squared else sides], 3), objectness, classes * objectness)


def _on_grid(offsets: Value, width: int, height: int) -> Value:
    """From a position within each cell to one within the image."""
    cell = 1 / np.array([[[[width, height]]]])
    return offsets * cell + cell_corners(width, height).T[None, :, None] * cell


def _most_specific(conditional: Value, tree: Tree) -> Value:
    """The probability of the last class that is more likely than not, and 0 for every other."""
    count = len(tree.parents)
    # An extra class that is certain stands above the roots. Each round doubles the ancestors multiplied in.
    likely, ancestors = conditional.pad((0, 0, 0), (0, 0, 1), 1), np.array([*tree.parents, -1]) % (count + 1)
    while (ancestors != count).any():
        likely, ancestors = likely * likely.gather(3, ancestors), ancestors[ancestors]
    likely = likely.slice(3, 0, count)
    ranks = np.arange(1, count + 1, dtype=np.float32)
    last = ((likely > 0.5).apply("Cast", to=FLOAT) * ranks).apply("ReduceMax", axes=[3])
    return last.apply("Equal", ranks).where(likely, 0)
