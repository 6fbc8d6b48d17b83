"""Bilinear sampling from an image's bytes to the network's planes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pydarknet.kernels.kernel import kernel
from pydarknet.kernels.simd import Bytes, Floats, Ints

_WHITE = np.float32(255)


class Taps(NamedTuple):
    """Along one axis, the two bytes that each output blends: their offsets and weights, in pairs."""

    outputs: int
    offsets: Ints
    weights: Floats


@kernel
def resample(channels: int) -> Callable[[Bytes, Taps, Taps, Floats, int, int, Floats, int], None]:
    """For each output row: blend two image rows into `blended`, which vectorises, then sample along that.

    `length` is the bytes in an image row. Blue and red change places.
    """

    def run(
        image: Bytes, rows: Taps, columns: Taps, planes: Floats, line: int, plane: int, blended: Floats, length: int
    ) -> None:
        for y in range(rows.outputs):
            upper, lower = image + rows.offsets[2 * y], image + rows.offsets[2 * y + 1]
            upper_weight, lower_weight = rows.weights[2 * y] / _WHITE, rows.weights[2 * y + 1] / _WHITE
            for index in range(length):
                blended[index] = upper_weight * np.float32(upper[index]) + lower_weight * np.float32(lower[index])
            for x in range(columns.outputs):
                left, right = blended + columns.offsets[2 * x], blended + columns.offsets[2 * x + 1]
                left_weight, right_weight = columns.weights[2 * x], columns.weights[2 * x + 1]
                for channel in range(channels):
                    swapped = 2 - channel if channels >= 3 and channel < 3 else channel
                    planes[swapped * plane + y * line + x] = left_weight * left[channel] + right_weight * right[channel]

    return run
