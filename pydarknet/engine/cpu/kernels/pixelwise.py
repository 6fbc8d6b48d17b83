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
"""The most that an image has. Up to this many, kernels that read the input are compiled for the exact count."""
_LOWEST = -3.4028234663852886e38


@kernel
def pool(kind: str, rows: int, columns: int, lanes: int) -> Callable[[Map, Map, Span, Sweep], None]:
    """Takes `rows` pixels at once where their windows are whole across, and so alike."""
    layout = Layout(rows, columns, lanes)
    is_max = kind == "max"

    def run(source: Map, target: Map, band: Span, sweep: Sweep) -> None:
        step = sweep.across * source.pitch
        for y in range(band.start, band.stop):
            top = y * sweep.down - sweep.top
            top, bottom, x = max(top, 0), min(top + sweep.height, source.height), 0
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
    """Copies each pixel `stride` times along both axes: an upsample, or at stride 1 a copy or an activation."""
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
    """A second map with a pitch of 0 gives the same channels to every pixel."""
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
    """From the planes whose address is in `slot`, to a map with no gaps. A known count lets LLVM use shuffles."""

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
    """From a map to the planes whose address is in `slot`, by squares. There must be at least `lanes` pixels."""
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
