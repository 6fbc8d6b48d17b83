"""Bilinear sampling from an image's bytes to the network's planes."""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.kernels.kernel import kernel
from pydarknet.kernels.simd import Bytes, Floats, Ints


class Taps(NamedTuple):
    """Along one axis, the two bytes that each output blends: their offsets and weights, in pairs."""

    outputs: int
    offsets: Ints
    weights: Floats


@kernel
def resample(channels: int) -> Callable[[Bytes, Taps, Taps, Floats, int, int, Floats], None]:
    """Blends along rows first, as Darknet does. `levels` maps a byte to its float; blue and red change places."""

    def run(image: Bytes, rows: Taps, columns: Taps, planes: Floats, line: int, plane: int, levels: Floats) -> None:
        for y in range(rows.outputs):
            upper, lower = image + rows.offsets[2 * y], image + rows.offsets[2 * y + 1]
            upper_weight, lower_weight = rows.weights[2 * y], rows.weights[2 * y + 1]
            for x in range(columns.outputs):
                left, right = columns.offsets[2 * x], columns.offsets[2 * x + 1]
                left_weight, right_weight = columns.weights[2 * x], columns.weights[2 * x + 1]
                for channel in range(channels):
                    above = left_weight * levels[upper[left + channel]] + right_weight * levels[upper[right + channel]]
                    below = left_weight * levels[lower[left + channel]] + right_weight * levels[lower[right + channel]]
                    swapped = 2 - channel if channels >= 3 and channel < 3 else channel
                    planes[swapped * plane + y * line + x] = upper_weight * above + lower_weight * below

    return run
