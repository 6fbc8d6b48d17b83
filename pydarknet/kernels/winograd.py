"""3x3 convolution by Winograd's method, in three steps: transform tiles of input, multiply, transform back.

Between the steps, data is laid out as (tile, point, channel), so each transform touches one stretch of memory.
A tile that hangs over the right or bottom edge has fewer outputs, and so needs only some of the products.
"""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.kernels.activations import ACTIVATIONS, Finish
from pydarknet.kernels.cook_toom import scheme
from pydarknet.kernels.kernel import kernel
from pydarknet.kernels.simd import (
    Floats,
    Ints,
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


class Tiles(NamedTuple):
    corners: Ints
    """The output row and column at which each starts."""
    total: int


class Census(NamedTuple):
    """A block's tiles, in their order: whichever of them need a product are then side by side."""

    right: int
    whole: int
    bottom: int
    corner: int
    row_mask: int
    """A bit for each row of points that tiles on the bottom edge need."""
    column_mask: int


@kernel
def to_spectra(outputs: int, stride: int, lanes: int) -> Callable[[Map, Spectra, Tiles, Sweep, Floats], None]:
    matrix, points = scheme(outputs, stride).data, scheme(outputs, stride).points
    layout = Layout(points, points, lanes)

    def run(source: Map, target: Spectra, tiles: Tiles, sweep: Sweep, zeros: Floats) -> None:
        for tile in range(tiles.total):
            top, left = tiles.corners[2 * tile] * stride - sweep.top, tiles.corners[2 * tile + 1] * stride - sweep.left
            at = target.data + tile * target.tile_pitch
            for channel in range(0, source.channels, lanes):
                spectrum = transform(matrix, load_patch(layout, source, top, left, channel, zeros))
                store(spectrum, at + channel, points * target.point_pitch, target.point_pitch)

    return run


@kernel
def edges_to_spectra(
    points: int, lanes: int
) -> Callable[[Map, Spectra, Tiles, Sweep, Floats, Floats, Floats, Floats], None]:
    """Like `to_spectra`, with a matrix for each axis given at run time. `spare` has room for two tiles of vectors."""
    patch, column, line = Layout(points, points, lanes), Layout(points, 1, lanes), points * lanes

    def run(
        source: Map,
        target: Spectra,
        tiles: Tiles,
        sweep: Sweep,
        zeros: Floats,
        down: Floats,
        across: Floats,
        spare: Floats,
    ) -> None:
        half_done = spare + points * line
        for tile in range(tiles.total):
            top, left = (
                tiles.corners[2 * tile] * sweep.down - sweep.top,
                tiles.corners[2 * tile + 1] * sweep.across - sweep.left,
            )
            for channel in range(0, source.channels, lanes):
                store(load_patch(patch, source, top, left, channel, zeros), spare, lanes, line)
                for j in range(points):
                    mixed = accumulate(
                        fill(column, 0.0), spaced(column, down, points), points, spare + j * line, points
                    )
                    store(mixed, half_done + j * lanes, line)
                for i in range(points):
                    mixed = accumulate(
                        fill(column, 0.0), spaced(column, across, points), points, half_done + i * line, points
                    )
                    store(
                        mixed,
                        target.data + tile * target.tile_pitch + i * points * target.point_pitch + channel,
                        target.point_pitch,
                    )

    return run


@kernel
def multiply_spectra(
    rows: int, columns: int, lanes: int
) -> Callable[[Spectra, Spectra, Floats, Census, int, int, int], None]:
    """For one panel of filters, a (tiles x depth) by (depth x panel) product at each point.

    Weights are packed as (point, channel, filter). They come from main memory, so while one point's are in use,
    the next point's are prefetched at an even pace.
    """
    layout, one_row, panel = Layout(rows, columns, lanes), Layout(1, columns, lanes), columns * lanes

    def run(
        source: Spectra, target: Spectra, weights: Floats, tiles: Census, depth: int, points: int, distinct: int
    ) -> None:
        total = tiles.right + tiles.whole + tiles.bottom + tiles.corner
        for u in range(distinct):
            for v in range(distinct):
                down, across = (points if u == distinct - 1 else u + 1), (points if v == distinct - 1 else v + 1)
                ahead, uses = weights + depth * panel, (down - u) * (across - v)
                for i in range(u, down):
                    for j in range(v, across):
                        in_row, in_column = tiles.row_mask >> i & 1, tiles.column_mask >> j & 1
                        start = tiles.right * (1 - in_column)
                        stop = tiles.right + tiles.whole + in_row * (tiles.bottom + in_column * tiles.corner)
                        read = source.data + (i * points + j) * source.point_pitch
                        write = target.data + (i * points + j) * target.point_pitch
                        for index in range(total - (stop - start)):
                            unused = index if index < start else index + stop - start
                            store(fill(one_row, 0.0), write + unused * target.tile_pitch)
                        groups = (stop - start + rows - 1) // rows
                        pace = (panel - 1) // max(groups * uses, 1) + 1
                        for group in range(groups, 0, -1):
                            count = (stop - start + group - 1) // group
                            inputs = spaced(layout, read + start * source.tile_pitch, source.tile_pitch)
                            streams = (ahead, pace), (ahead + pace // 2, pace)  # the pace may be over a cache line
                            tile = accumulate(fill(layout, 0.0), inputs, count, weights, depth, *streams)
                            store(tile, write + start * target.tile_pitch, target.tile_pitch, lanes, count)
                            start += count
                            ahead += pace * depth
                weights += depth * panel

    return run


@kernel
def from_spectra(
    outputs: int, stride: int, lanes: int, activation: str
) -> Callable[[Spectra, Map, Finish, Tiles, Span], None]:
    matrix, points = scheme(outputs, stride).result, scheme(outputs, stride).points
    spectrum, layout, activate = Layout(points, points, lanes), Layout(outputs, outputs, lanes), ACTIVATIONS[activation]

    def run(source: Spectra, target: Map, finish: Finish, tiles: Tiles, filters: Span) -> None:
        for index in range(tiles.total):
            y, x = tiles.corners[2 * index], tiles.corners[2 * index + 1]
            pixel, high, wide = y * target.width + x, target.height - y, target.width - x
            read = source.data + index * source.tile_pitch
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
