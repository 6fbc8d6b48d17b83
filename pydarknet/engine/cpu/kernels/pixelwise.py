"""Kernels that do little arithmetic: each reads and writes a band of rows, pixel by pixel."""

from collections.abc import Callable

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import (
    Floats,
    Ints,
    Layout,
    Map,
    Span,
    fill,
    load,
    maximum,
    prefetch,
    store,
    transpose,
)
from pydarknet.engine.cpu.kernels.activations import ACTIVATIONS
from pydarknet.graph.shapes import Sweep

IMAGE_CHANNELS = 4
"""The most channels that an image can have. Up to this many, input kernels are compiled for the exact count."""
_LOWEST = -3.4028234663852886e38


@kernel
def pool(kind: str, rows: int, columns: int, lanes: int) -> Callable[[Map, Map, Span, Sweep], None]:
    """Compute a max or mean pool. It does `rows` pixels at once where no window crosses the left or right edge."""
    layout = Layout(rows, columns, lanes)
    is_max = kind == "max"

    def run(source: Map, target: Map, band: Span, sweep: Sweep) -> None:
        step = sweep.across * source.pitch
        for y in range(band.start, band.stop):
            top = y * sweep.down - sweep.top
            top, bottom = max(top, 0), min(top + sweep.height, source.height)
            x = 0
            while x < target.width:
                left = x * sweep.across - sweep.left
                are_alike = left >= 0 and left + (rows - 1) * sweep.across + sweep.width <= source.width
                count = rows if are_alike and x + rows <= target.width else 1
                left, right = max(left, 0), min(left + sweep.width, source.width)
                for channel in range(0, target.channels, columns * lanes):
                    total = fill(layout, _LOWEST if is_max else 0.0)
                    for row in range(top, bottom):
                        for column in range(left, right):
                            read = source.data + (row * source.width + column) * source.pitch + channel
                            cell = load(layout, read, step, lanes, count)
                            total = maximum(total, cell) if is_max else total + cell
                    if not is_max:
                        total = total / (max(bottom - top, 0) * max(right - left, 0))
                    write = target.data + (y * target.width + x) * target.pitch + channel
                    store(total, write, target.pitch, lanes, count)
                x += count

    return run


@kernel
def repeat(lanes: int, activation: str) -> Callable[[Map, Map, Span, int], None]:
    """Copy each pixel `stride` times along both axes. This is an upsample, or at stride 1 a copy or an activation."""
    layout = Layout(1, 1, lanes)
    activate = ACTIVATIONS[activation]

    def run(source: Map, target: Map, band: Span, stride: int) -> None:
        for y in range(band.start, band.stop):
            read = source.data + y // stride * source.width * source.pitch
            write = target.data + y * target.width * target.pitch
            for _ in range(source.width):
                for _ in range(stride):
                    for channel in range(0, target.channels, lanes):
                        store(activate(load(layout, read + channel)), write + channel)
                    write += target.pitch
                read += source.pitch

    return run


@kernel
def binary(kind: str, lanes: int) -> Callable[[Map, Map, Map, Span], None]:
    """Add or multiply two maps. If the second has a pitch of 0, its one pixel is used for every pixel of the first."""
    layout = Layout(1, 1, lanes)
    is_sum = kind == "add"

    def run(first: Map, second: Map, target: Map, band: Span) -> None:
        for pixel in range(band.start * target.width, band.stop * target.width):
            for channel in range(0, target.channels, lanes):
                a = load(layout, first.data + pixel * first.pitch + channel)
                b = load(layout, second.data + pixel * second.pitch + channel)
                store(a + b if is_sum else a * b, target.data + pixel * target.pitch + channel)

    return run


@kernel
def interleave(channels: int) -> Callable[[Ints, Map, Span], None]:
    """Copy the channel planes whose address is in `slot` to a channels-last map with no gaps.

    `channels` is 0 if the count is known only at run time. A constant count lets LLVM use shuffles.
    """

    def run(slot: Ints, target: Map, band: Span) -> None:
        planes = Floats(slot[0])
        plane = target.height * target.width
        count = channels or target.channels
        for pixel in range(band.start * target.width, band.stop * target.width):
            for channel in range(count):
                target.data[pixel * count + channel] = planes[channel * plane + pixel]

    return run


@kernel
def deinterleave(lanes: int) -> Callable[[Map, Ints, Span], None]:
    """Copy a map to the channel planes whose address is in `slot`, by transposing square blocks.

    The map must have at least `lanes` pixels.
    """
    square = Layout(lanes, 1, lanes)
    column = Layout(1, lanes, lanes)

    def run(source: Map, slot: Ints, pixels: Span) -> None:
        planes = Floats(slot[0])
        plane = source.height * source.width
        for channel in range(0, source.channels, lanes):
            for start in range(pixels.start, pixels.stop, lanes):
                pixel = min(start, pixels.stop - lanes)  # the last square overlaps the one before
                prefetch(column, planes + (channel + lanes) * plane + pixel, plane)
                block = transpose(load(square, source.data + pixel * source.pitch + channel, source.pitch))
                store(block, planes + channel * plane + pixel, plane, lanes, source.channels - channel)

    return run
