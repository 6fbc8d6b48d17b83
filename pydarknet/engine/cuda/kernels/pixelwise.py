"""Pools, elementwise ops and the ops that only move data. Each has a thread for each output."""

from collections.abc import Callable

import numpy as np

from pydarknet.engine.cuda.device import DeviceArray, cuda, kernel
from pydarknet.engine.cuda.kernels.activations import ACTIVATIONS, ZERO, Float, logistic
from pydarknet.engine.cuda.kernels.layout import DeviceMap, at, at_cell, larger, locate, size_of, smaller, split
from pydarknet.graph.shapes import Sweep

_LOWEST = np.finfo(np.float32).min


@kernel
def transpose(inward: bool) -> Callable[..., None]:
    """Copy a batch of (channel, row, column) `planes` into a tensor, or out of it."""

    def run(arena: DeviceArray, planes: DeviceArray, tensor: DeviceMap) -> None:
        area = tensor.height * tensor.width
        for index in range(cuda.grid(1), size_of(tensor), cuda.gridsize(1)):
            plane, position = split(index, area)
            image, channel = split(plane, tensor.channels)
            cell = at(tensor, image * area + position) + channel
            if inward:
                arena[cell] = planes[index]
            else:
                planes[index] = arena[cell]

    return run


@kernel
def pool(kind: str) -> Callable[..., None]:
    is_max = kind == "max"

    def run(arena: DeviceArray, source: DeviceMap, target: DeviceMap, sweep: Sweep) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            image, y, x = locate(target, pixel)
            top, left = y * sweep.down - sweep.top, x * sweep.across - sweep.left
            result = _LOWEST if is_max else ZERO
            count = 0
            for row in range(larger(top, 0), smaller(top + sweep.height, source.height)):
                for column in range(larger(left, 0), smaller(left + sweep.width, source.width)):
                    value = arena[at_cell(source, image, row, column) + channel]
                    count += 1
                    if not is_max:
                        result += value
                    elif value > result or value != value:
                        result = value
            arena[at(target, pixel) + channel] = result if is_max else result / np.float32(count)

    return run


@kernel
def repeat(activation: str) -> Callable[..., None]:
    """Upsample by `stride`. With a stride of 1 this is an activation, or a plain copy."""
    activate = ACTIVATIONS[activation]

    def run(arena: DeviceArray, source: DeviceMap, target: DeviceMap, stride: int) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            image, y, x = locate(target, pixel)
            value = arena[at_cell(source, image, y // stride, x // stride) + channel]
            arena[at(target, pixel) + channel] = activate(value)

    return run


@kernel
def rescale() -> Callable[..., None]:
    """Scale each channel by its three values in `table`: whether to apply the logistic first, a gain, and a shift."""

    def run(arena: DeviceArray, table: DeviceArray, source: DeviceMap, target: DeviceMap) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            value = arena[at(source, pixel) + channel]
            if table[3 * channel] != ZERO:
                value = logistic(value)
            arena[at(target, pixel) + channel] = value * table[3 * channel + 1] + table[3 * channel + 2]

    return run


@kernel
def binary(kind: str) -> Callable[..., None]:
    """Add or multiply two tensors. The second is broadcast along any axis on which its size is 1."""
    is_sum = kind == "add"

    def run(arena: DeviceArray, first: DeviceMap, second: DeviceMap, target: DeviceMap) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            image, y, x = locate(target, pixel)
            other = at_cell(second, image, smaller(y, second.height - 1), smaller(x, second.width - 1))
            a = arena[at(first, pixel) + channel]
            b = arena[other + smaller(channel, second.channels - 1)]
            arena[at(target, pixel) + channel] = a + b if is_sum else a * b

    return run


@kernel
def constant() -> Callable[..., None]:
    """Give every image the same channels-last `values`."""

    def run(arena: DeviceArray, values: DeviceArray, target: DeviceMap) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            arena[at(target, pixel) + channel] = values[index % values.size]

    return run


@kernel
def gather() -> Callable[..., None]:
    """Copy each output value from the offset in the source that `origins` gives. A negative offset means `fill`."""

    def run(arena: DeviceArray, origins: DeviceArray, source: DeviceMap, target: DeviceMap, fill: Float) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            image, output = split(index, origins.size)
            origin = origins[output]
            arena[at(target, pixel) + channel] = fill if origin < 0 else arena[at_cell(source, image, 0, 0) + origin]

    return run
