"""3x3 convolution by Winograd's method, in three steps: transform tiles of input, multiply, transform back.

Between the steps, data is laid out as (tile, point, channel), so each transform touches one stretch of memory.
"""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.kernels.activations import ACTIVATIONS, Finish
from pydarknet.kernels.cook_toom import scheme
from pydarknet.kernels.kernel import kernel
from pydarknet.kernels.simd import (
    Floats,
    Layout,
    Map,
    Span,
    Sweep,
    accumulate,
    fill,
    load,
    load_patch,
    spaced,
    store,
    transform,
)


class Spectra(NamedTuple):
    """Transformed tiles, starting with the first that a call is given."""

    data: Floats
    point_pitch: int
    tile_pitch: int


@kernel
def to_spectra(outputs: int, stride: int, lanes: int) -> Callable[[Map, Spectra, Span, int, Sweep, Floats], None]:
    matrix, points = scheme(outputs, stride).data, scheme(outputs, stride).points
    layout, step = Layout(points, points, lanes), outputs * stride

    def run(source: Map, target: Spectra, tiles: Span, tiles_across: int, sweep: Sweep, zeros: Floats) -> None:
        at = target.data
        for tile in range(tiles.start, tiles.stop):
            top, left = tile // tiles_across * step - sweep.top, tile % tiles_across * step - sweep.left
            for channel in range(0, source.channels, lanes):
                spectrum = transform(matrix, load_patch(layout, source, top, left, channel, zeros))
                store(spectrum, at + channel, points * target.point_pitch, target.point_pitch)
            at += target.tile_pitch

    return run


@kernel
def multiply_spectra(
    rows: int, columns: int, lanes: int
) -> Callable[[Spectra, Spectra, Floats, int, int, int, int], None]:
    """For one panel of filters, a (tiles x depth) by (depth x panel) product at each point.

    Weights are packed as (point, channel, filter). They come from main memory, so while one point's are in use,
    the next point's are prefetched at an even pace.
    """
    layout, panel = Layout(rows, columns, lanes), columns * lanes

    def run(
        source: Spectra, target: Spectra, weights: Floats, tiles: int, depth: int, points: int, distinct: int
    ) -> None:
        groups = (tiles + rows - 1) // rows
        fewest, larger_groups = tiles // groups, tiles % groups
        for u in range(distinct):
            for v in range(distinct):
                down, across = (points if u == distinct - 1 else u + 1), (points if v == distinct - 1 else v + 1)
                ahead, pace = weights + depth * panel, (panel - 1) // (groups * (down - u) * (across - v)) + 1
                for i in range(u, down):
                    for j in range(v, across):
                        read = source.data + (i * points + j) * source.point_pitch
                        write = target.data + (i * points + j) * target.point_pitch
                        for group in range(groups):
                            count = fewest + (group < larger_groups)
                            inputs = spaced(layout, read, source.tile_pitch)
                            tile = accumulate(fill(layout, 0.0), inputs, count, weights, depth, ahead, pace)
                            store(tile, write, target.tile_pitch, lanes, count)
                            read += count * source.tile_pitch
                            write += count * target.tile_pitch
                            ahead += pace * depth
                weights += depth * panel

    return run


@kernel
def from_spectra(
    outputs: int, stride: int, lanes: int, activation: str
) -> Callable[[Spectra, Map, Finish, Span, int, Span], None]:
    matrix, points = scheme(outputs, stride).result, scheme(outputs, stride).points
    spectrum, layout, activate = Layout(points, points, lanes), Layout(outputs, outputs, lanes), ACTIVATIONS[activation]

    def run(source: Spectra, target: Map, finish: Finish, tiles: Span, tiles_across: int, filters: Span) -> None:
        for index in range(tiles.start, tiles.stop):
            y, x = index // tiles_across * outputs, index % tiles_across * outputs
            pixel, high, wide = y * target.width + x, target.height - y, target.width - x
            read = source.data + (index - tiles.start) * source.tile_pitch
            for first in range(filters.start, filters.stop, lanes):
                sums = transform(matrix, load(spectrum, read, points * source.point_pitch, source.point_pitch))
                tile = activate(sums + load(layout, finish.bias + first, 0, 0))
                if finish.pitch:
                    at = finish.residual + pixel * finish.pitch + first
                    tile += load(layout, at, target.width * finish.pitch, finish.pitch, high, wide)
                at = target.data + pixel * target.pitch + first
                store(tile, at, target.width * target.pitch, target.pitch, high, wide)
                read += lanes

    return run
