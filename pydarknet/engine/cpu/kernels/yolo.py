"""The yolo layer: its activations, and the decoding of its output into scored boxes."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import Floats, Ints, Layout, Map, Span, inline, load, store, where
from pydarknet.engine.cpu.kernels.activations import logistic
from pydarknet.graph.detection import CANDIDATE_COLUMNS, TO_CENTRE


class HeadOutput(NamedTuple):
    """A head's output for one image. Each cell holds the entries of its first box, then those of the next."""

    data: Floats
    anchors: int
    classes: int
    height: int
    width: int
    cell_pitch: int
    entry_pitch: int


class DecodeJob(NamedTuple):
    """The arguments that change with each search for candidates."""

    found: int
    """The number of candidates. Each head adds its own count, including those that do not fit in `room`."""
    room: int
    threshold: Floats
    rows: Floats


@kernel
def activate_head(lanes: int) -> Callable[[Map, Map, Span, Floats, Floats, Floats], None]:
    """Apply the logistic function to the channels that `squashed` marks, and then a gain and a shift to all."""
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
def _box_of(grid: HeadOutput, cell: int, anchor: int, step: int) -> Floats:
    """Return the address of a box: four coordinates `step` apart, followed by the objectness and the class scores."""
    return grid.data + cell * grid.cell_pitch + anchor * (4 * step + (1 + grid.classes) * grid.entry_pitch)


@inline
def _write_box(
    grid: HeadOutput, box: Floats, step: int, cell: int, anchor: Floats, new_coords: bool, shift: float, out: Floats
) -> None:
    width, height = box[2 * step], box[3 * step]
    width, height = (4 * width**2, 4 * height**2) if new_coords else (math.exp(width), math.exp(height))
    out[0] = (cell % grid.width + box[0]) / grid.width
    out[1] = (cell // grid.width + box[step]) / grid.height
    out[2] = width * anchor[0]
    out[3] = height * anchor[1]
    if shift:
        out[0], out[1] = out[0] + shift * out[2], out[1] + shift * out[3]


@inline
def _certainty(box: Floats, entry: int) -> float:
    """Return 1 minus the mean uncertainty. In a Gaussian head, each coordinate is followed by its uncertainty."""
    return 1 - (box[entry] + box[3 * entry] + box[5 * entry] + box[7 * entry]) / 4


@kernel
def decode_head(gaussian: bool, new_coords: bool, point: str) -> Callable[[HeadOutput, Floats, Ints], None]:
    """Add a row for each box and class whose score is above the threshold or is NaN, in Darknet's order.

    `anchors` holds relative widths and heights, and `slot` the address of a `DecodeJob`.
    """
    shift = TO_CENTRE[point]

    def run(grid: HeadOutput, anchors: Floats, slot: Ints) -> None:
        words = Ints(slot[0])
        entry = grid.entry_pitch
        job = DecodeJob(words[0], words[1], Floats(words[2]), Floats(words[3]))
        step = 2 * entry if gaussian else entry
        threshold = job.threshold[0]
        count = job.found
        for cell in range(grid.height * grid.width):
            for anchor in range(grid.anchors):
                box = _box_of(grid, cell, anchor, step)
                objectness = box[4 * step]
                if objectness <= threshold:
                    continue
                certainty = _certainty(box, entry) if gaussian else 1.0
                for label in range(grid.classes):
                    score = objectness * box[4 * step + (1 + label) * entry] * certainty
                    if not score <= threshold:
                        if count < job.room:
                            row = job.rows + count * CANDIDATE_COLUMNS
                            row[0] = label
                            row[1] = score
                            _write_box(grid, box, step, cell, anchors + 2 * anchor, new_coords, shift, row + 2)
                        count += 1
        words[0] = count

    return run


@kernel
def tabulate_head(gaussian: bool, new_coords: bool, point: str) -> Callable[[HeadOutput, Floats, float, Floats], None]:
    """Write every box, its objectness, and its scores above `threshold` into a table that starts as zeros."""
    shift = TO_CENTRE[point]

    def run(grid: HeadOutput, anchors: Floats, threshold: float, table: Floats) -> None:
        entry = grid.entry_pitch
        step = 2 * entry if gaussian else entry
        for cell in range(grid.height * grid.width):
            for anchor in range(grid.anchors):
                box = _box_of(grid, cell, anchor, step)
                row = table + (cell * grid.anchors + anchor) * (5 + grid.classes)
                _write_box(grid, box, step, cell, anchors + 2 * anchor, new_coords, shift, row)
                objectness = box[4 * step]
                row[4] = objectness
                if objectness > threshold:
                    certainty = _certainty(box, entry) if gaussian else 1.0
                    for label in range(grid.classes):
                        score = objectness * box[4 * step + (1 + label) * entry] * certainty
                        if score > threshold:
                            row[5 + label] = score

    return run
