"""Weights in the order that kernels read them, packed once for all of a model's programs."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from pydarknet.engine.cpu.jit.simd import Floats, Map, Span
from pydarknet.engine.cpu.kernels.activations import Finish
from pydarknet.engine.cpu.kernels.cook_toom import Scheme
from pydarknet.engine.cpu.kernels.direct import pointwise
from pydarknet.engine.cpu.plan import buffers
from pydarknet.engine.cpu.plan.target import Panel
from pydarknet.graph.params import Param, Weights
from pydarknet.support.arrays import FloatArray


class Packs:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.schemes: dict[Hashable, Scheme | None] = {}
        """How each 3x3 convolution runs. The first input size decides, so that others need no second copy."""
        self._arrays: dict[Hashable, FloatArray] = {}

    def get(self, key: Hashable, floats: int, fill: Callable[[FloatArray], None]) -> Floats:
        """The array that `key` stands for. The first time, `fill` writes it over zeros."""
        if key not in self._arrays:
            array = buffers.aligned(floats)
            fill(array)
            self._arrays.setdefault(key, array)  # if two threads race, both must end up with the one that is kept
        return Floats.to(self._arrays[key])

    def zeros(self, floats: int) -> Floats:
        return self.get(("zeros", floats), floats, lambda _: None)

    def vector(self, key: Hashable, floats: int, values: Callable[[], FloatArray]) -> Floats:
        """One value for each channel, padded with zeros."""

        def fill(array: FloatArray) -> None:
            given = values()
            array[: len(given)] = given

        return self.get((key, floats), floats, fill)

    def bias(self, param: Param, floats: int) -> Floats:
        return self.vector(param, floats, lambda: param.value(self.weights))


def pack_panels(filters: FloatArray, panels: Sequence[Panel], out: FloatArray) -> None:
    """(filter, channel, height, width) to panels of (tap, channel, filter)."""
    size = filters[0].size
    for panel in panels:
        out[panel.first * size : panel.stop * size] = _filters_last(filters, panel).swapaxes(0, 1).ravel()


def pack_transformed(filters: FloatArray, panels: Sequence[Panel], method: Scheme, out: FloatArray) -> None:
    """3x3 filters to panels of (Winograd point, channel, filter).

    The transform is a matrix product, which our own kernel does: BLAS's threads would go on spinning on our cores.
    """
    matrix = np.kron(method.filter, method.filter).astype(np.float32)
    points, taps = matrix.shape
    depth = filters.shape[1]
    for panel in panels:
        block = _filters_last(filters, panel)
        width = depth * panel.width
        zeros = np.zeros(width, np.float32)
        at = Floats.to(out) + panel.first * depth * points
        source = Map(Floats.to(matrix), 1, points, taps, taps)
        target = Map(at, 1, points, width, width)
        product = pointwise(panel.rows, panel.columns, panel.lanes, "linear")
        finish = Finish(Floats.to(zeros), at, 0)
        product(source, target, Floats.to(block), finish, Span(0, points), Span(0, width))


def _filters_last(filters: FloatArray, panel: Panel) -> FloatArray:
    """One panel as (channel, tap, filter), padded with zeros."""
    chosen = filters[panel.first : panel.stop]
    block = np.zeros((filters[0].size, panel.width), np.float32)
    block[:, : len(chosen)] = chosen.reshape(len(chosen), len(block)).T
    return block.reshape(filters.shape[1], -1, panel.width)


def pack_depthwise(filters: FloatArray, lanes: int, out: FloatArray) -> None:
    """(filter, 1, height, width) to (vector, tap, lane)."""
    taps = filters[0].size
    padded = np.resize(filters, len(out)).reshape(-1, lanes, taps)
    out.reshape(-1, taps, lanes)[...] = padded.swapaxes(1, 2)


def merge_groups(filters: FloatArray, groups: int) -> FloatArray:
    """The block-diagonal filters that do the work of several groups as one."""
    count = len(filters) // groups
    depth = filters.shape[1]
    merged = np.zeros((len(filters), groups * depth, *filters.shape[2:]), np.float32)
    for group in range(groups):
        rows = slice(group * count, (group + 1) * count)
        merged[rows, group * depth : (group + 1) * depth] = filters[rows]
    return merged
