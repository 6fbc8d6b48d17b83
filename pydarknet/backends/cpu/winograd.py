"""Plans a 3x3 convolution by Winograd's method."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from pydarknet.arrays import ceil_div, round_up
from pydarknet.backends.cpu.buffers import LINE
from pydarknet.backends.cpu.context import Context, sweep_of
from pydarknet.backends.cpu.packing import pack_transformed
from pydarknet.backends.cpu.schedule import Task, split
from pydarknet.backends.cpu.schemes import last_outputs
from pydarknet.backends.cpu.target import Panel
from pydarknet.graph.ops import Conv, Pair, Shape
from pydarknet.kernels.activations import Finish
from pydarknet.kernels.cook_toom import Scheme, shortened
from pydarknet.kernels.kernel import Call
from pydarknet.kernels.simd import SCRATCH, Floats, Map, Span
from pydarknet.kernels.winograd import (
    Census,
    Spectra,
    Tiles,
    edges_to_spectra,
    from_spectra,
    multiply_spectra,
    to_spectra,
)


class WinogradLayer:
    """A task transforms a block of tiles into its thread's scratch, then runs panels of filters over them."""

    def __init__(self, op: Conv, method: Scheme, source: Map, target: Map, finish: Finish, context: Context) -> None:
        self._op, self._method, self._target, self._finish, self._context = op, method, target, finish, context
        self._source, self._depth = source._replace(channels=context.target.padded(source.channels)), source.channels
        self._panels, self._lanes = (
            context.target.panels(target.channels),
            context.target.lanes_for(self._source.channels),
        )
        self._last = last_outputs(method, Shape(target.channels, target.height, target.width))
        self._filter_floats = method.distinct**2 * self._depth
        self._weights = context.packs.get(
            (op.weights, method),
            self._filter_floats * target.channels,
            lambda out: pack_transformed(op.weights.value(context.packs.weights), self._panels, method, out),
        )

    def tasks(self) -> list[Task]:
        """Small blocks stay in cache, but each reads all the weights: the further away those are, the larger it is."""
        side, threads = self._method.outputs, self._context.threads
        corners = [*product(range(0, self._target.height, side), range(0, self._target.width, side))]
        caches = self._filter_floats * self._target.channels / self._context.target.cache
        blocks = max(round(len(corners) / (12 if caches <= 1 else 24 if caches <= 16 else 48)), 1)
        shares = split(len(self._panels), threads // blocks)
        blocks = round_up(blocks, threads) if len(shares) == 1 else blocks
        return [
            task for start, stop in split(len(corners), blocks) for task in self._block(corners[start:stop], shares)
        ]

    def _block(self, corners: list[Pair], shares: list[Span]) -> Iterator[Task]:
        method, side, (high, wide) = self._method, self._method.outputs, self._last

        def kind(corner: Pair) -> int:
            """The field of `Census` that counts a tile."""
            on_right = wide < side and corner[1] + side > self._target.width
            return 2 + on_right if high < side and corner[0] + side > self._target.height else 1 - on_right

        counts = np.bincount([*map(kind, corners)], minlength=4).tolist()
        census = Census(*counts, *(sum(1 << point for point in method.products(last)) for last in self._last))
        tiles = Tiles(self._context.keep(sorted(corners, key=kind)), len(corners))
        # Scratch holds the edge transform's spare room, one panel's sums, and the transformed input.
        sums = self._spectra(SCRATCH + 2 * method.points**2 * self._lanes, self._panels[0].width)
        inputs = self._spectra(sums.data + tiles.total * sums.tile_pitch, self._source.channels)
        self._context.reserve_scratch(inputs.data + tiles.total * inputs.tile_pitch)

        transforms, first = [], 0
        for count, outputs in zip(counts, ((side, wide), (side, side), (high, side), (high, wide)), strict=True):
            if count:
                into = inputs._replace(data=inputs.data + first * inputs.tile_pitch)
                transforms.append(self._transform(Tiles(tiles.corners + 2 * first, count), outputs, into))
                first += count
        for start, stop in shares:
            yield transforms + [
                call for panel in self._panels[start:stop] for call in self._filter(panel, tiles, census, inputs, sums)
            ]

    def _transform(self, tiles: Tiles, outputs: Pair, into: Spectra) -> Call:
        method, packs = self._method, self._context.packs
        arguments = self._source, into, tiles, sweep_of(self._op.window), packs.zeros(self._source.channels)
        if outputs == (method.outputs, method.outputs):
            return to_spectra(method.outputs, method.stride, self._lanes).bind(*arguments)
        down, across = (
            packs.vector((method, count), method.points**2, shortened(method, count).ravel) for count in outputs
        )
        return edges_to_spectra(method.points, self._lanes).bind(*arguments, down, across, SCRATCH)

    def _filter(self, panel: Panel, tiles: Tiles, census: Census, inputs: Spectra, sums: Spectra) -> Task:
        method, weights = self._method, self._weights + panel.first * self._filter_floats
        multiply = multiply_spectra(panel.rows, panel.columns, panel.lanes)
        transform_back = from_spectra(method.outputs, method.stride, panel.lanes, self._op.activation)
        return [
            multiply.bind(inputs, sums, weights, census, self._depth, method.points, method.distinct),
            transform_back.bind(sums, self._target, self._finish, tiles, Span(panel.first, panel.stop)),
        ]

    def _spectra(self, data: Floats, channels: int) -> Spectra:
        pitch = _odd_lines(channels)
        return Spectra(data, pitch, _odd_lines(self._method.points**2 * pitch))


def _odd_lines(floats: int) -> int:
    """A pitch of an odd number of cache lines, which spreads rows over every cache set."""
    return (ceil_div(floats, LINE) | 1) * LINE
