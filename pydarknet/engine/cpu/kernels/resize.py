"""Bilinear sampling from an image's bytes to the network's input."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import (
    Bytes,
    Floats,
    Ints,
    Layout,
    Map,
    Order,
    Span,
    inline,
    load,
    permute,
    prefetch,
    store,
)
from pydarknet.graph.detection import LETTERBOX_FILL

_WHITE = np.float32(255)


class Taps(NamedTuple):
    """Along one axis: the outputs that the image covers, and for each output, the two offsets and weights to blend."""

    start: int
    stop: int
    offsets: Ints
    weights: Floats


class ResizeJob(NamedTuple):
    """The arguments that change with each image. In memory, the `Taps` of the rows and columns follow them."""

    image: Bytes
    length: int
    """The number of bytes in one row of the image."""
    spare: Floats
    """Room for `length + 1` floats for each task."""


@inline
def _taps(at: Ints) -> Taps:
    return Taps(at[0], at[1], Ints(at[2]), Floats(at[3]))


@kernel
def resample(channels: int) -> Callable[[Ints, Map, Span, int], None]:
    """Resize the image of the job whose address is in `slot` into a map with no gaps, and swap blue and red.

    For each output row, it blends two image rows in a vectorised loop, and then samples along the blended row.
    """
    pixel = Layout(1, 1, 4)
    swap = Order((2, 1, 0, 3))

    def run(slot: Ints, target: Map, band: Span, share: int) -> None:
        at = Ints(slot[0])
        job = ResizeJob(Bytes(at[0]), at[1], Floats(at[2]))
        rows = _taps(at + 3)
        columns = _taps(at + 7)
        blended = job.spare + share * (job.length + 1)
        count = columns.stop - columns.start
        # A vector store overruns into the next pixel, so the last pixel cannot use one.
        vectors = count - 1 if channels == 3 else 0
        pace = 2 * job.length // count + 1  # prefetches the next two image rows during one row of output
        for y in range(band.start, band.stop):
            line = target.data + y * target.width * channels
            is_covered = rows.start <= y < rows.stop
            if count < target.width or not is_covered:
                for index in range(target.width * channels):
                    line[index] = LETTERBOX_FILL
            if not is_covered:
                continue
            tap = 2 * (y - rows.start)
            line = line + columns.start * channels
            upper, lower = job.image + rows.offsets[tap], job.image + rows.offsets[tap + 1]
            upper_weight, lower_weight = rows.weights[tap] / _WHITE, rows.weights[tap + 1] / _WHITE
            for index in range(job.length):
                blended[index] = upper_weight * np.float32(upper[index]) + lower_weight * np.float32(lower[index])
            ahead = job.image + rows.offsets[min(tap + 2, 2 * (rows.stop - rows.start - 1))]
            for x in range(vectors):
                prefetch(pixel, ahead + x * pace, 0)
                colour = load(pixel, blended + columns.offsets[2 * x]) * columns.weights[2 * x]
                colour += load(pixel, blended + columns.offsets[2 * x + 1]) * columns.weights[2 * x + 1]
                store(permute(colour, swap), line + x * channels)
            for x in range(vectors, count):
                left, right = blended + columns.offsets[2 * x], blended + columns.offsets[2 * x + 1]
                left_weight, right_weight = columns.weights[2 * x], columns.weights[2 * x + 1]
                for channel in range(channels):
                    swapped = 2 - channel if channels >= 3 and channel < 3 else channel
                    line[x * channels + swapped] = left_weight * left[channel] + right_weight * right[channel]

    return run
