"""Weights in the order that kernels read them, packed once for all of a model's programs."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.backends.cpu import buffers
from pydarknet.backends.cpu.target import Panel
from pydarknet.graph.params import Param, Weights
from pydarknet.kernels.cook_toom import Scheme
from pydarknet.kernels.simd import Floats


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


def pack_panels(filters: FloatArray, panels: Sequence[Panel], out: FloatArray, mix: FloatArray | None = None) -> None:
    """(filter, channel, height, width) to panels of (tap, channel, filter). `mix` maps the taps to other ones."""
    taps, size = filters[0, 0].size, len(out) // panels[-1].stop
    for panel in panels:
        chosen = filters[panel.first : panel.stop]
        block = np.zeros((taps, filters.shape[1], panel.width), np.float32)
        block[..., : len(chosen)] = chosen.reshape(len(chosen), filters.shape[1], taps).T
        target = out[panel.first * size : panel.stop * size]
        if mix is None:
            target[:] = block.ravel()
        else:  # not matmul, whose BLAS threads would go on spinning on our cores
            np.einsum("pt,tw->pw", mix, block.reshape(taps, -1), out=target.reshape(len(mix), -1))


def pack_depthwise(filters: FloatArray, lanes: int, out: FloatArray) -> None:
    """(filter, 1, height, width) to (vector, tap, lane)."""
    taps = filters[0].size
    padded = np.resize(filters, len(out)).reshape(-1, lanes, taps)
    out.reshape(-1, taps, lanes)[...] = padded.swapaxes(1, 2)


def merge_groups(filters: FloatArray, groups: int) -> FloatArray:
    """The block-diagonal filters that do the work of several groups as one."""
    count, depth = len(filters) // groups, filters.shape[1]
    merged = np.zeros((len(filters), groups * depth, *filters.shape[2:]), np.float32)
    for group in range(groups):
        rows = slice(group * count, (group + 1) * count)
        merged[rows, group * depth : (group + 1) * depth] = filters[rows]
    return merged
