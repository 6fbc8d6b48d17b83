"""The yolo layer: its activations, and the decoding of its output into scored boxes."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pydarknet.kernels.activations import logistic
from pydarknet.kernels.kernel import kernel
from pydarknet.kernels.simd import Floats, Ints, Layout, Map, Span, inline, load, store, where

COLUMNS = 6
"""A candidate is a class, a score, and a relative centre x, centre y, width and height."""


class Grid(NamedTuple):
    """A head's output for one image, as (anchor, entry, row, column)."""

    data: Floats
    anchors: int
    classes: int
    height: int
    width: int


@kernel
def activate_head(lanes: int) -> Callable[[Map, Map, Span, Floats, Floats, Floats], None]:
    """Each channel takes the logistic function if `squashed` says so, then a gain and a shift."""
    layout = Layout(1, 1, lanes)

    def run(source: Map, target: Map, band: Span, squashed: Floats, gain: Floats, shift: Floats) -> None:
        for pixel in range(band.start * target.width, band.stop * target.width):
            for channel in range(0, target.channels, lanes):
                x = load(layout, source.data + pixel * source.pitch + channel)
                x = where(load(layout, squashed + channel), logistic(x), x)
                x = x * load(layout, gain + channel) + load(layout, shift + channel)
                store(x, target.data + pixel * target.pitch + channel)

    return run


@inline
def _write_box(grid: Grid, box: Floats, step: int, cell: int, anchor: Floats, new_coords: bool, out: Floats) -> None:
    width, height = box[2 * step], box[3 * step]
    width, height = (4 * width**2, 4 * height**2) if new_coords else (math.exp(width), math.exp(height))
    out[0], out[1] = (cell % grid.width + box[0]) / grid.width, (cell // grid.width + box[step]) / grid.height
    out[2], out[3] = width * anchor[0], height * anchor[1]


@inline
def _certainty(box: Floats, plane: int) -> float:
    """A Gaussian head follows each coordinate with its uncertainty."""
    return 1 - (box[plane] + box[3 * plane] + box[5 * plane] + box[7 * plane]) / 4


@kernel
def decode_head(gaussian: bool, new_coords: bool) -> Callable[[Grid, Floats, float, Floats, int, Ints], None]:
    """Write a row for each box and class that scores above `threshold` or NaN, in Darknet's order.

    `anchors` holds relative widths and heights. `found` gets the number of candidates, even if it is over `capacity`.
    """

    def run(grid: Grid, anchors: Floats, threshold: float, rows: Floats, capacity: int, found: Ints) -> None:
        plane, count = grid.height * grid.width, 0
        step = 2 * plane if gaussian else plane
        for cell in range(plane):
            for anchor in range(grid.anchors):
                box = grid.data + anchor * (4 * step + (1 + grid.classes) * plane) + cell
                objectness = box[4 * step]
                if objectness <= threshold:
                    continue
                certainty = _certainty(box, plane) if gaussian else 1.0
                for label in range(grid.classes):
                    score = objectness * box[4 * step + (1 + label) * plane] * certainty
                    if not score <= threshold:
                        if count < capacity:
                            row = rows + count * COLUMNS
                            row[0], row[1] = label, score
                            _write_box(grid, box, step, cell, anchors + 2 * anchor, new_coords, row + 2)
                        count += 1
        found[0] = count

    return run


@kernel
def tabulate_head(gaussian: bool, new_coords: bool) -> Callable[[Grid, Floats, float, Floats], None]:
    """Over a table of zeros, write every box, its objectness, and those of its scores that are above `threshold`."""

    def run(grid: Grid, anchors: Floats, threshold: float, table: Floats) -> None:
        plane = grid.height * grid.width
        step = 2 * plane if gaussian else plane
        for cell in range(plane):
            for anchor in range(grid.anchors):
                box = grid.data + anchor * (4 * step + (1 + grid.classes) * plane) + cell
                row = table + (cell * grid.anchors + anchor) * (5 + grid.classes)
                _write_box(grid, box, step, cell, anchors + 2 * anchor, new_coords, row)
                row[4] = objectness = box[4 * step]
                if objectness > threshold:
                    certainty = _certainty(box, plane) if gaussian else 1.0
                    for label in range(grid.classes):
                        score = objectness * box[4 * step + (1 + label) * plane] * certainty
                        if score > threshold:
                            row[5 + label] = score

    return run
