"""Plans a 3x3 convolution by Winograd's method."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, product

import numpy as np

from pydarknet.arrays import IntArray, ceil_div, round_up
from pydarknet.backends.cpu.context import Context, sweep_of
from pydarknet.backends.cpu.packing import pack_transformed
from pydarknet.backends.cpu.schedule import Task, split
from pydarknet.backends.cpu.target import Panel
from pydarknet.graph.ops import Conv, Pair
from pydarknet.kernels.activations import Finish
from pydarknet.kernels.cook_toom import Scheme
from pydarknet.kernels.simd import LINE, SCRATCH, Floats, Map, Span
from pydarknet.kernels.winograd import (
    Product,
    Spectra,
    Table,
    Tile,
    from_spectra,
    multiply_spectra,
    spare_pitch,
    to_spectra,
)


class WinogradLayer:
    """A task transforms a block of tiles into its thread's scratch, then runs panels of filters over them."""

    def __init__(self, op: Conv, method: Scheme, source: Map, target: Map, finish: Finish, context: Context) -> None:
        self._op, self._method, self._target, self._finish, self._context = op, method, target, finish, context
        self._source, self._depth = source._replace(channels=context.target.padded(source.channels)), source.channels
        self._panels = context.target.panels(target.channels)
        self._filter_floats = method.distinct**2 * self._depth
        self._weights = context.packs.get(
            (op.weights, method),
            self._filter_floats * target.channels,
            lambda out: pack_transformed(op.weights.value(context.packs.weights), self._panels, method, out),
        )

    def tasks(self) -> list[Task]:
        """Small blocks stay in cache, but each reads all the weights: the further away those are, the larger it is."""
        side, threads, (_, height, width, *_) = self._method.outputs, self._context.threads, self._target
        corners = product(range(0, height, side), range(0, width, side))
        tiles = [Tile(y, x, min(height - y, side), min(width - x, side)) for y, x in corners]
        caches = self._filter_floats * self._target.channels / self._context.target.cache
        blocks = max(round(len(tiles) / (18 if caches <= 1 else 24 if caches <= 16 else 48)), 1)
        shares = split(len(self._panels), threads // blocks)
        blocks = round_up(blocks, threads) if len(shares) == 1 else blocks
        return [task for start, stop in split(len(tiles), blocks) for task in self._block(tiles[start:stop], shares)]

    def _block(self, tiles: list[Tile], shares: list[Span]) -> Iterator[Task]:
        method, context, channels = self._method, self._context, self._source.channels
        # Right edge, whole, bottom edge, corner: whichever of them use a point are then side by side.
        tiles.sort(key=lambda tile: (-tile.high, tile.wide if tile.high == method.outputs else -tile.wide))
        table, sizes = Table(context.keep(tiles), len(tiles)), tuple((tile.high, tile.wide) for tile in tiles)
        # Scratch holds the transforms' spare room, one panel's sums, and the transformed input.
        sums = self._spectra(SCRATCH + method.points * spare_pitch(method.points), self._panels[0].width)
        inputs = self._spectra(sums.data + len(tiles) * sums.tile_pitch, channels)
        context.reserve_scratch(inputs.data + len(tiles) * inputs.tile_pitch)

        transform = to_spectra(method.outputs, method.stride, context.target.lanes_for(channels)).bind(
            self._source, inputs, table, sweep_of(self._op.window), context.packs.zeros(channels), SCRATCH
        )
        for start, stop in shares:
            task = [transform]
            for panel in self._panels[start:stop]:
                task += self._filter(panel, table, _products(method, sizes, panel.rows, panel.width), inputs, sums)
            yield task

    def _filter(self, panel: Panel, tiles: Table, products: IntArray, inputs: Spectra, sums: Spectra) -> Task:
        method, weights = self._method, self._weights + panel.first * self._filter_floats
        multiply = multiply_spectra(panel.rows, panel.columns, panel.lanes)
        transform_back = from_spectra(method.outputs, method.stride, panel.lanes, self._op.activation)
        return [
            multiply.bind(inputs, sums, weights, Table(self._context.keep(products), len(products)), self._depth),
            transform_back.bind(sums, self._target, self._finish, tiles, Span(panel.first, panel.stop), SCRATCH),
        ]

    def _spectra(self, data: Floats, channels: int) -> Spectra:
        pitch = _odd_lines(channels)
        return Spectra(data, pitch, _odd_lines(self._method.points**2 * pitch))


@lru_cache(maxsize=256)
def _products(method: Scheme, sizes: tuple[Pair, ...], rows: int, width: int) -> IntArray:
    """The `Product`s of tiles of these sizes, in the order of the packed weights.

    Weights come from main memory, so while one point's are in use, the next point's are prefetched at an even pace.
    """
    used = np.array([np.any(matrix, axis=1) for matrix in method.data.choices])[np.array(sizes) - 1]
    users = used[:, 0, :, None] & used[:, 1, None, :]  # tile, row, column
    firsts, counts = users.argmax(axis=0).tolist(), users.sum(axis=0).tolist()

    def weights_of(point: tuple[int, ...]) -> int:
        row, column = (min(index, method.distinct - 1) for index in point)
        return (row * method.distinct + column) * width

    products = []
    for weights, points in groupby(sorted(product(range(method.points), repeat=2), key=weights_of), weights_of):
        groups = [
            (i * method.points + j, firsts[i][j] + start, stop - start)
            for i, j in points
            if counts[i][j]
            for start, stop in split(counts[i][j], ceil_div(counts[i][j], rows))
        ]
        pace = ceil_div(width, len(groups) or 1)
        products += [Product(*group, weights, weights + width + turn * pace, pace) for turn, group in enumerate(groups)]
    return np.array(products, np.int64)


def _odd_lines(floats: int) -> int:
    """A pitch of an odd number of cache lines, which spreads rows over every cache set."""
    return (ceil_div(floats, LINE) | 1) * LINE
