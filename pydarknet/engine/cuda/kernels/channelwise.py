"""The ops that normalise a pixel over its channels."""

import math
from collections.abc import Callable

from numpy import float32

from pydarknet.engine.cuda.device import DeviceArray, cuda, helper, kernel
from pydarknet.engine.cuda.kernels.activations import ACTIVATIONS, ZERO, Float, exp
from pydarknet.engine.cuda.kernels.layout import DeviceMap, at, larger, pixels_of, size_of, smaller, split


@kernel
def normalize(kind: str) -> Callable[..., None]:
    """Normalise with one thread for each run of channels between two `bounds`.

    `kind` is "softmax" or one of the kinds of `Normalize`.
    """
    share_of = {"l2": ACTIVATIONS["linear"], "relu": ACTIVATIONS["relu"]}.get(kind, exp)
    is_l2 = kind == "l2"
    is_shifted = kind in ("shifted_exp", "softmax")
    epsilon = float32(0 if kind in ("l2", "softmax") else 1e-4)

    def run(arena: DeviceArray, bounds: DeviceArray, source: DeviceMap, target: DeviceMap) -> None:
        runs = bounds.size - 1
        for index in range(cuda.grid(1), pixels_of(target) * runs, cuda.gridsize(1)):
            pixel, part = split(index, runs)
            read = at(source, pixel)
            written = at(target, pixel)
            first = bounds[part]
            stop = bounds[part + 1]
            shift = arena[read + first] if is_shifted else ZERO
            total = epsilon
            if is_shifted:
                for channel in range(first, stop):
                    shift = larger(shift, arena[read + channel])
            for channel in range(first, stop):
                share = share_of(arena[read + channel] - shift)
                arena[written + channel] = share
                total += share * share if is_l2 else share
            for channel in range(first, stop):
                arena[written + channel] /= math.sqrt(total) if is_l2 else total

    return run


@helper
def _square(x: Float) -> Float:
    return x * x


@kernel
def response_norm() -> Callable[..., None]:
    """Like Darknet's running sum, this leaves channel `size // 2` out of every window."""

    def run(
        arena: DeviceArray, source: DeviceMap, target: DeviceMap, size: int, alpha: Float, beta: Float, kappa: Float
    ) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            read = at(source, pixel)
            total = -_square(arena[read + size // 2])
            first = larger(channel - (size - 1) // 2, 0)
            stop = smaller(channel + size // 2 + 1, source.channels)
            for other in range(first, stop):
                total += _square(arena[read + other])
            arena[at(target, pixel) + channel] = arena[read + channel] * (kappa + alpha * total) ** -beta

    return run
