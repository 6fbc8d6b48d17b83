"""Computes a yolo head only in the cells whose objectness can pass the threshold, which are usually very few."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.datatypes import FLOAT32
from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import (
    Floats,
    Ints,
    Layout,
    Map,
    Span,
    accumulate,
    load,
    spaced,
    store,
    where,
    with_row,
)
from pydarknet.engine.cpu.kernels.activations import ACTIVATIONS, logistic

_SLACK = 0.01  # in logits; far more than the rounding errors of the logistic function
_LARGEST_THRESHOLD = 0.99  # closer to 1, those errors would outgrow the slack


class HeadTables(NamedTuple):
    """One value for each channel: the convolution's bias, and the coefficients of `activate_head`."""

    bias: Floats
    squashed: Floats
    gain: Floats
    shift: Floats


@kernel
def select_cells() -> Callable[[Map, Map, Span, int, Ints, Floats], None]:
    """List the cells in which any anchor's objectness logit can pass, or is NaN. The others get an objectness of 0.

    `objectness` is the channel of the first anchor's objectness, and `slot` holds the address of a `DecodeJob`.
    `cells` gets the count, and then each cell's offset from the first pixel.
    """

    def run(logits: Map, target: Map, pixels: Span, objectness: int, slot: Ints, cells: Floats) -> None:
        threshold = min(float(Floats(Ints(slot[0])[2])[0]), _LARGEST_THRESHOLD)
        cutoff = math.log(threshold / (1 - threshold)) - _SLACK
        entries = target.channels // logits.channels
        count = 0
        for pixel in range(pixels.start, pixels.stop):
            can_pass = False
            for anchor in range(logits.channels):
                can_pass |= not logits.data[pixel * logits.pitch + anchor] < cutoff
                target.data[pixel * target.pitch + anchor * entries + objectness] = 0
            cells[1 + count] = pixel - pixels.start
            count += can_pass
        cells[0] = count

    return run


@kernel
def head_in_cells(
    rows: int, columns: int, lanes: int, activation: str
) -> Callable[[Map, Map, Floats, HeadTables, int, Span, Floats, Floats], None]:
    """Do what `pointwise` and `activate_head` do, in the listed cells. `spare` has room for one tile."""
    layout = Layout(rows, columns, lanes)
    one_row = Layout(1, columns, lanes)
    activate = ACTIVATIONS[activation]
    panel = columns * lanes

    def run(
        source: Map,
        target: Map,
        weights: Floats,
        tables: HeadTables,
        origin: int,
        filters: Span,
        cells: Floats,
        spare: Floats,
    ) -> None:
        depth = source.channels
        total = int(cells[0])
        for first in range(filters.start, filters.stop, panel):
            own = weights + first * depth
            for start in range(0, total, rows):
                count = min(rows, total - start)
                inputs = spaced(layout, source.data, 0)
                for row in range(rows):
                    pixel = origin + int(cells[1 + min(start + row, total - 1)])
                    inputs = with_row(inputs, row, source.data + pixel * source.pitch)
                streams = ((own + panel * depth, panel),)
                tile = accumulate(FLOAT32, load(layout, tables.bias + first), inputs, count, own, depth, streams)
                store(tile, spare, panel, lanes, count)
                for row in range(count):
                    x = activate(load(one_row, spare + row * panel))
                    x = where(load(one_row, tables.squashed + first), logistic(x), x)
                    x = x * load(one_row, tables.gain + first) + load(one_row, tables.shift + first)
                    store(x, target.data + (origin + int(cells[1 + start + row])) * target.pitch + first)

    return run
