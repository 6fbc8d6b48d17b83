"""Plans a 3x3 convolution by Winograd's method."""

from functools import lru_cache
from itertools import groupby, product

import numpy as np

from pydarknet.engine.cpu.jit.kernel import Call
from pydarknet.engine.cpu.jit.simd import LINE, SCRATCH, Floats, Map, Span
from pydarknet.engine.cpu.kernels.activations import Finish
from pydarknet.engine.cpu.kernels.cook_toom import Scheme
from pydarknet.engine.cpu.kernels.quantize import GROUP
from pydarknet.engine.cpu.kernels.winograd import (
    STREAMS,
    Product,
    Spectra,
    Table,
    Tile,
    from_spectra,
    multiply_spectra,
    spare_pitch,
    to_spectra,
)
from pydarknet.engine.cpu.plan.context import Context
from pydarknet.engine.cpu.plan.schedule import Task, split
from pydarknet.engine.cpu.plan.target import Panel
from pydarknet.graph.ops import Conv
from pydarknet.graph.shapes import Pair
from pydarknet.support.arrays import IntArray, ceil_div, round_up

_FEWEST_TILES = 18  # in a block


class WinogradLayer:
    """Transforms a block of tiles, then runs each panel of filters over them."""

    def __init__(self, op: Conv, source: Map, target: Map, weights: Floats, finish: Finish, context: Context) -> None:
        method = context.packs.method_of(op)
        assert method.scheme
        self._op = op
        self._scheme = method.scheme
        self._data_type = method.data_type
        self._target = target
        self._weights = weights
        self._finish = finish
        self._context = context
        self._words = method.words(op)
        self._source = (
            source if method.data_type.is_integer else source._replace(channels=context.target.padded(source.channels))
        )
        self._panels = context.target.panels(target.channels, method.data_type)
        self._filter_floats = method.filter_floats(op)
        self._tile_rows = round_up(self._scheme.points**2, GROUP)
        # Scratch starts with the transforms' temporary memory. The rest holds first a tile to quantize, and later one
        # panel's sums.
        points = self._scheme.points
        self._sums = self._spectra(context.scratch + points * spare_pitch(points), self._panels[0].width)
        self._unquantized = Spectra(self._sums.data, _odd_lines(source.channels), tile_pitch=0)

    def stages(self, rows: Span) -> list[list[Task]]:
        side = self._scheme.outputs
        threads = self._context.threads
        width = self._target.width
        corners = product(range(*rows, side), range(0, width, side))
        tiles = [Tile(y, x, min(rows.stop - y, side), min(width - x, side)) for y, x in corners]
        blocks = max(round(len(tiles) / self._tiles_in_block()), 1)
        if blocks < threads and len(self._panels) > 1:
            return self._by_panels(self._blocks(tiles, max(blocks, threads // len(self._panels))))
        return [[self._alone(block) for block in self._blocks(tiles, round_up(blocks, threads))]]

    def _tiles_in_block(self) -> int:
        """Return the number of tiles for one block.

        Small blocks stay in cache, but every block reads all the weights. So blocks are larger when the weights are in
        a slower level of memory.
        """
        target = self._context.target
        caches = self._filter_floats * self._target.channels / target.cache
        if caches <= 1:
            return _FEWEST_TILES
        distance = 2 if caches <= 16 else 4
        # At stride 2, a tile uses each weight about twice.
        return max(distance * target.fetch_time // self._scheme.stride, _FEWEST_TILES)

    def _blocks(self, tiles: list[Tile], count: int) -> list[list[Tile]]:
        def place(tile: Tile) -> Pair:
            """Order tiles as right edge, whole, bottom edge, corner. The tiles that use a point are then adjacent."""
            return -tile.high, tile.wide if tile.high == self._scheme.outputs else -tile.wide

        return [sorted(tiles[start:stop], key=place) for start, stop in split(len(tiles), count)]

    def _alone(self, tiles: list[Tile]) -> Task:
        """Return a task in which one thread computes a whole block, in its scratch memory."""
        inputs = self._inputs(self._end_of_sums(len(tiles)))
        table = self._table(tiles)
        self._context.reserve_scratch(inputs.after(len(tiles)))
        calls = [self._transform(table, inputs)]
        return calls + [call for panel in self._panels for call in self._filter(panel, tiles, table, inputs)]

    def _by_panels(self, blocks: list[list[Tile]]) -> list[list[Task]]:
        """Plan for fewer blocks than threads: the threads transform the tiles together, and then divide the panels."""
        context = self._context
        transforms = []
        filters = []
        inputs = self._inputs(context.shared(sum(map(len, blocks)) * self._inputs(SCRATCH).tile_pitch))
        for tiles in blocks:
            context.reserve_scratch(self._end_of_sums(len(tiles)))
            for start, stop in split(len(tiles), 2 * context.threads):
                transforms.append([self._transform(self._table(tiles[start:stop]), self._inputs(inputs.after(start)))])
            table = self._table(tiles)
            filters += [self._filter(panel, tiles, table, inputs) for panel in self._panels]
            inputs = self._inputs(inputs.after(len(tiles)))
        return [transforms, filters]

    def _transform(self, tiles: Table, inputs: Spectra) -> Call:
        context = self._context
        channels = self._source.channels
        kernel = to_spectra(
            self._data_type, self._scheme.outputs, self._scheme.stride, context.target.lanes_for(channels)
        )
        zeros = context.packs.zeros(channels)
        floats = self._unquantized if self._data_type.is_integer else inputs
        return kernel.bind(self._source, inputs, tiles, self._op.window.sweep, zeros, context.scratch, floats)

    def _filter(self, panel: Panel, tiles: list[Tile], table: Table, inputs: Spectra) -> Task:
        scheme = self._scheme
        weights = self._weights + panel.first * self._filter_floats
        products = _products(scheme, tuple((tile.high, tile.wide) for tile in tiles), panel.rows, panel.width)
        multiply = multiply_spectra(self._data_type, panel.rows, panel.columns, panel.lanes)
        transform_back = from_spectra(scheme.outputs, scheme.stride, panel.lanes, self._op.activation)
        filters = Span(panel.first, panel.stop)
        return [
            multiply.bind(inputs, self._sums, weights, self._table(products), self._words, self._tile_rows),
            transform_back.bind(self._sums, self._target, self._finish, table, filters, self._context.scratch),
        ]

    def _table(self, rows: list[Tile] | IntArray) -> Table:
        return Table(self._context.keep(rows), len(rows))

    def _inputs(self, data: Floats) -> Spectra:
        if not self._data_type.is_integer:
            return self._spectra(data, self._source.channels)
        return Spectra(data, self._words, _odd_lines(self._tile_rows * (self._words + self._data_type.trailer)))

    def _end_of_sums(self, tiles: int) -> Floats:
        unquantized = self._tile_rows * self._unquantized.point_pitch if self._data_type.is_integer else 0
        return max(self._sums.after(tiles), self._sums.data + unquantized)

    def _spectra(self, data: Floats, channels: int) -> Spectra:
        pitch = _odd_lines(channels)
        return Spectra(data, pitch, _odd_lines(self._scheme.points**2 * pitch))


@lru_cache(maxsize=256)
def _products(scheme: Scheme, sizes: tuple[Pair, ...], rows: int, width: int) -> IntArray:
    """Return the `Product`s for tiles of these sizes, in the order of the packed weights.

    Weights come from main memory, so while one point's are in use, the next point's are prefetched at an even pace.
    """
    used = scheme.used[np.array(sizes) - 1]
    users = used[:, 0, :, None] & used[:, 1, None, :]  # tile, row, column
    firsts = users.argmax(axis=0).tolist()
    counts = users.sum(axis=0).tolist()

    def weights_of(point: tuple[int, ...]) -> int:
        row = min(point[0], scheme.distinct - 1)
        column = min(point[1], scheme.distinct - 1)
        return (row * scheme.distinct + column) * width

    products = []
    for weights, points in groupby(sorted(product(range(scheme.points), repeat=2), key=weights_of), weights_of):
        groups = [
            (i * scheme.points + j, firsts[i][j] + start, stop - start)
            for i, j in points
            if counts[i][j]
            for start, stop in split(counts[i][j], ceil_div(counts[i][j], rows))
        ]
        pace = ceil_div(width, STREAMS * (len(groups) or 1))
        products += [Product(*group, weights, weights + width + turn * pace, pace) for turn, group in enumerate(groups)]
    return np.array(products, np.int64)


def _odd_lines(floats: int) -> int:
    """Round a pitch up to an odd number of cache lines, which spreads rows over all the cache sets."""
    return (ceil_div(floats, LINE) | 1) * LINE
