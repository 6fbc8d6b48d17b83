"""3x3 convolution by Winograd's method, in three steps: transform tiles of input, multiply, transform back.

Between the steps, data is laid out as (tile, point, channel), so each transform touches one contiguous range of memory.
A tile that extends past the right or bottom edge has fewer outputs, and so needs only some of the products.
"""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.datatypes import DataType
from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import (
    LINE,
    Floats,
    Ints,
    Layout,
    Map,
    Span,
    accumulate,
    fill,
    inline,
    load,
    load_patch,
    prefetch,
    spaced,
    store,
    transform,
)
from pydarknet.engine.cpu.kernels.activations import ACTIVATIONS, Finish
from pydarknet.engine.cpu.kernels.cook_toom import scheme
from pydarknet.engine.cpu.kernels.quantize import GROUP, Rows, group_quantizer, integer_product, rows_from
from pydarknet.graph.shapes import Sweep
from pydarknet.support.arrays import round_up

STREAMS = 4
"""Weights are prefetched from this many places at once, because memory serves several streams faster than one."""
_CHUNK = 64  # a transform does both passes on this many channels at a time, so that they stay in the first-level cache


class Spectra(NamedTuple):
    """Transformed tiles. In integers, each tile has whole groups of rows, followed by their scales and corrections."""

    data: Floats
    point_pitch: int
    tile_pitch: int

    def after(self, tiles: int) -> Floats:
        return self.data + tiles * self.tile_pitch


class Table(NamedTuple):
    """A list of `Tile`s or of `Product`s."""

    words: Ints
    total: int


class Tile(NamedTuple):
    """A rectangle of the output: its top left corner, its height and its width."""

    y: int
    x: int
    high: int
    wide: int


class Product(NamedTuple):
    """The work of one register tile: a few Winograd tiles at one point.

    The last three fields count floats for each row of a panel.
    """

    point: int
    first: int
    tiles: int
    weights: int
    ahead: int
    """The start of the weights that the first stream prefetches during this product."""
    pace: int


def spare_pitch(points: int) -> int:
    """Return the pitch of the `points` rows of temporary memory that a transform needs."""
    return points * _CHUNK + LINE


@inline
def _rows_of(spectra: Spectra, tile: int, rows: int) -> Rows:
    data = spectra.data + tile * spectra.tile_pitch
    scales = data + rows * spectra.point_pitch
    return Rows(data, spectra.point_pitch, scales, scales + rows)


@kernel
def to_spectra(
    data_type: DataType, outputs: int, stride: int, lanes: int
) -> Callable[[Map, Spectra, Table, Sweep, Floats, Floats, Spectra], None]:
    """Transform the rows of each input tile into `spare`, and then its columns, while prefetching the next patch.

    The result goes to `floats`. In float32, that is `target`. In integers, it is room for one tile, which is then
    quantized into `target`.
    """
    matrices = scheme(outputs, stride).data
    points = scheme(outputs, stride).points
    row = Layout(1, points, lanes)
    column = Layout(points, 1, lanes)
    line = spare_pitch(points)
    is_integer = data_type.is_integer
    quantize = group_quantizer(data_type, lanes)
    rows = round_up(points**2, GROUP)

    def run(
        source: Map, target: Spectra, tiles: Table, sweep: Sweep, zeros: Floats, spare: Floats, floats: Spectra
    ) -> None:
        for index in range(tiles.total):
            at = tiles.words + 4 * index
            tile = Tile(at[0], at[1], at[2], at[3])
            top, left = tile.y * stride - sweep.top, tile.x * stride - sweep.left
            for first in range(0, source.channels, _CHUNK):
                count = min(source.channels - first, _CHUNK)
                for i in range(points):
                    for channel in range(0, count, lanes):
                        cells = load_patch(row, source, top + i, left, first + channel, zeros)
                        store(transform(matrices, tile.wide - 1, cells), spare + i * line + channel, 0, _CHUNK)
                ahead = source.data + (top * source.width + left) * source.pitch
                ahead += first + count if first + count < source.channels else outputs * stride * source.pitch
                for j in range(points):
                    write = floats.data + index * floats.tile_pitch + j * floats.point_pitch + first
                    for channel in range(0, count, lanes):
                        prefetch(row, ahead + j * source.width * source.pitch + channel, source.pitch)
                        cells = load(column, spare + j * _CHUNK + channel, line)
                        store(transform(matrices, tile.high - 1, cells), write + channel, points * floats.point_pitch)
            if is_integer:
                for point in range(0, rows, GROUP):
                    read = floats.data + point * floats.point_pitch
                    group = rows_from(_rows_of(target, index, rows), point)
                    quantize(read, floats.point_pitch, source.channels, points**2 - point, group)

    return run


@kernel
def multiply_spectra(
    data_type: DataType, rows: int, columns: int, lanes: int
) -> Callable[[Spectra, Spectra, Floats, Table, int, int], None]:
    """For each point, multiply the (tiles, words) inputs by the (words, filters) weights of one panel.

    The panel is packed as (point, word, filter).
    """
    layout = Layout(rows, columns, lanes)
    width = columns * lanes
    is_integer = data_type.is_integer
    multiply = integer_product(data_type, layout)
    trailer = data_type.trailer

    def run(source: Spectra, target: Spectra, weights: Floats, products: Table, words: int, tile_rows: int) -> None:
        size = words + trailer
        for index in range(products.total):
            at = products.words + 6 * index
            product = Product(at[0], at[1], at[2], at[3], at[4], at[5])
            own = rows_from(_rows_of(source, product.first, tile_rows), product.point)
            down = source.tile_pitch
            inputs = spaced(layout, own.data, down)
            panel = weights + product.weights * size
            ahead = weights + product.ahead * size
            apart = width * size // STREAMS
            pace = product.pace
            streams = (ahead, pace), (ahead + apart, pace), (ahead + 2 * apart, pace), (ahead + 3 * apart, pace)
            if is_integer:
                sums = multiply(inputs, product.tiles, panel, words, own.scales, own.corrections, down, streams)
            else:
                sums = accumulate(data_type, fill(layout, 0.0), inputs, product.tiles, panel, words, streams)
            write = target.data + product.first * target.tile_pitch + product.point * target.point_pitch
            store(sums, write, target.tile_pitch, lanes, product.tiles)

    return run


@kernel
def from_spectra(
    outputs: int, stride: int, lanes: int, activation: str
) -> Callable[[Spectra, Map, Finish, Table, Span, Floats], None]:
    """Transform the columns of each tile into `spare`, and then its rows. Unused points may hold any values."""
    matrices = scheme(outputs, stride).result
    points = scheme(outputs, stride).points
    column = Layout(points, 1, lanes)
    row = Layout(1, points, lanes)
    pixels = Layout(1, outputs, lanes)
    activate = ACTIVATIONS[activation]
    line = spare_pitch(points)

    def run(source: Spectra, target: Map, finish: Finish, tiles: Table, filters: Span, spare: Floats) -> None:
        count = filters.stop - filters.start  # a panel is no wider than a chunk
        for index in range(tiles.total):
            at = tiles.words + 4 * index
            tile = Tile(at[0], at[1], at[2], at[3])
            for channel in range(0, count, lanes):
                for j in range(points):
                    if j < outputs:  # prefetch the cache lines that the second pass will use
                        pixel = (tile.y + j) * target.width + tile.x
                        first = filters.start + channel
                        prefetch(pixels, target.data + pixel * target.pitch + first, target.pitch)
                        if finish.pitch:
                            prefetch(pixels, finish.residual + pixel * finish.pitch + first, finish.pitch)
                    read = source.data + index * source.tile_pitch + j * source.point_pitch + channel
                    sums = load(column, read, points * source.point_pitch)
                    store(transform(matrices, tile.high - 1, sums), spare + j * _CHUNK + channel, line)
            for channel in range(0, count, lanes):
                first = filters.start + channel
                for i in range(tile.high):
                    pixel = (tile.y + i) * target.width + tile.x
                    sums = transform(matrices, tile.wide - 1, load(row, spare + i * line + channel, 0, _CHUNK))
                    values = activate(sums + load(pixels, finish.bias + first, 0, 0))
                    if finish.pitch:
                        read = finish.residual + pixel * finish.pitch + first
                        values += load(pixels, read, 0, finish.pitch, 1, tile.wide)
                    store(values, target.data + pixel * target.pitch + first, 0, target.pitch, 1, tile.wide)

    return run
