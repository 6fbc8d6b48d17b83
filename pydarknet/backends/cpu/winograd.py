"""Plans a 3x3 convolution by Winograd's method, where that is the fastest."""

import numpy as np

from pydarknet.arrays import ceil_div, round_up
from pydarknet.backends.cpu.buffers import LINE
from pydarknet.backends.cpu.context import Context, sweep_of
from pydarknet.backends.cpu.packing import pack_panels
from pydarknet.backends.cpu.schedule import Task, split
from pydarknet.backends.cpu.target import Panel
from pydarknet.graph.ops import Conv
from pydarknet.kernels.activations import Finish
from pydarknet.kernels.cook_toom import Scheme, scheme
from pydarknet.kernels.simd import SCRATCH, Floats, Map, Span
from pydarknet.kernels.winograd import Spectra, from_spectra, multiply_spectra, to_spectra

_TILE_SIDES = {1: (3, 4, 6), 2: (3, 4)}  # by stride

# Measured costs, in multiplications.
_TRANSFORM_COST = 1.2  # of one value, for each point along a tile's side
_FETCH_COST = 3  # of a weight that comes from main memory, although it is prefetched
_FETCH_TIME = 14  # how long that weight takes to arrive


def choose(op: Conv, source: Map, target: Map, context: Context) -> Scheme | None:
    """The cheapest scheme, or None if the direct method beats them all."""
    window, pairs = op.window, source.channels * target.channels
    if window.size != (3, 3) or window.dilation != 1 or window.stride not in ((1, 1), (2, 2)):
        return None

    def cost(method: Scheme | None) -> float:
        if method is None:
            products, weights, transforms = 9 * target.height * target.width, 9, 0.0
        else:
            products, weights = _tile_count(method, target) * method.points**2, method.distinct**2
            channels = context.target.padded(source.channels) + target.channels
            transforms = _TRANSFORM_COST * method.points * products * channels
        return pairs * max(products + _FETCH_COST * weights, _FETCH_TIME * weights) + transforms

    methods = [None, *(scheme(side, window.stride[0]) for side in _TILE_SIDES[window.stride[0]])]
    return context.packs.schemes.setdefault((op.weights, window.stride), min(methods, key=cost))


def plan(op: Conv, method: Scheme, source: Map, target: Map, finish: Finish, context: Context) -> list[Task]:
    """A task transforms a block of tiles into its thread's scratch, then runs panels of filters over them."""
    panels, depth = context.target.panels(target.channels), source.channels
    filter_floats = method.distinct**2 * depth
    mix = np.kron(method.filter.rows, method.filter.rows).astype(np.float32)
    weights = context.packs.get(
        (op.weights, method),
        filter_floats * target.channels,
        lambda out: pack_panels(op.weights.value(context.packs.weights), panels, out, mix),
    )
    blocks, shares = _divide(_tile_count(method, target), panels, filter_floats * target.channels, context)
    most, across = max(stop - start for start, stop in blocks), ceil_div(target.width, method.outputs)
    source = source._replace(channels=context.target.padded(depth))
    sums = _spectra(SCRATCH, method, panels[0].width)
    inputs = _spectra(SCRATCH + most * sums.tile_pitch, method, source.channels)
    context.reserve_scratch(most * (sums.tile_pitch + inputs.tile_pitch))

    def task(tiles: Span, share: list[Panel]) -> Task:
        transform = to_spectra(method.outputs, method.stride, context.target.lanes_for(source.channels))
        calls = [
            transform.bind(source, inputs, tiles, across, sweep_of(op.window), context.packs.zeros(source.channels))
        ]
        for panel in share:
            multiply = multiply_spectra(panel.rows, panel.columns, panel.lanes)
            transform_back = from_spectra(method.outputs, method.stride, panel.lanes, op.activation)
            own = weights + panel.first * filter_floats
            calls += [
                multiply.bind(inputs, sums, own, tiles.stop - tiles.start, depth, method.points, method.distinct),
                transform_back.bind(sums, target, finish, tiles, across, Span(panel.first, panel.stop)),
            ]
        return calls

    return [task(tiles, share) for tiles in blocks for share in shares]


def _divide(
    tiles: int, panels: list[Panel], weight_floats: int, context: Context
) -> tuple[list[Span], list[list[Panel]]]:
    """Blocks of tiles and shares of filters.

    Small blocks stay in cache, but each block reads all the weights, so the further away those are, the larger it is.
    """
    cache = context.target.cache
    blocks = ceil_div(tiles, 12 if weight_floats <= cache else 24 if weight_floats <= 16 * cache else 48)
    shares = min(max(context.threads // blocks, 1), len(panels))
    if shares == 1:
        blocks = round_up(blocks, context.threads)
    return split(tiles, blocks), [panels[start:stop] for start, stop in split(len(panels), shares)]


def _tile_count(method: Scheme, target: Map) -> int:
    return ceil_div(target.height, method.outputs) * ceil_div(target.width, method.outputs)


def _spectra(data: Floats, method: Scheme, channels: int) -> Spectra:
    pitch = _odd_lines(channels)
    return Spectra(data, pitch, _odd_lines(method.points**2 * pitch))


def _odd_lines(floats: int) -> int:
    """A pitch of an odd number of cache lines, which spreads rows over every cache set."""
    return (ceil_div(floats, LINE) | 1) * LINE
