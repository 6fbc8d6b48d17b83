"""Depthwise convolution."""

from collections.abc import Callable

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import Block, Floats, Layout, Map, Span, Stride, correlate, load, load_patch, store
from pydarknet.engine.cpu.kernels.activations import ACTIVATIONS, Finish
from pydarknet.graph.shapes import Sweep


@kernel
def depthwise(
    size: int, stride: int, rows: int, columns: int, lanes: int, activation: str
) -> Callable[[Map, Map, Floats, Finish, Span, Sweep, Floats], None]:
    """Compute `rows` by `columns` pixels at once, so that each input vector is loaded once for all its windows.

    Channels are the inner loop, which reads each pixel in order. Weights are packed as (vector, tap, lane).
    """
    outputs = Layout(rows, columns, lanes)
    taps = Layout(size, size, lanes)
    reach_down, reach_across = (rows - 1) * stride + size, (columns - 1) * stride + size
    inputs = Layout(reach_down, reach_across, lanes)
    activate = ACTIVATIONS[activation]
    step = Stride(stride)

    def run(source: Map, target: Map, weights: Floats, finish: Finish, band: Span, sweep: Sweep, zeros: Floats) -> None:
        line = source.width * source.pitch

        def compute(patch: Block, pixel: int, channel: int, high: int, wide: int) -> None:
            window = load(taps, weights + channel * size * size, size * lanes)
            tile = activate(correlate(load(outputs, finish.bias + channel, 0, 0), patch, window, step))
            if finish.pitch:
                at = finish.residual + pixel * finish.pitch + channel
                tile += load(outputs, at, target.width * finish.pitch, finish.pitch, high, wide)
            at = target.data + pixel * target.pitch + channel
            store(tile, at, target.width * target.pitch, target.pitch, high, wide)

        for y in range(band.start, band.stop, rows):
            for x in range(0, target.width, columns):
                top = y * stride - sweep.top
                left = x * stride - sweep.left
                pixel = y * target.width + x
                high, wide = band.stop - y, target.width - x
                inside = 0 <= top <= source.height - reach_down and 0 <= left <= source.width - reach_across
                if inside and high >= rows and wide >= columns:
                    corner = source.data + top * line + left * source.pitch
                    for channel in range(0, target.channels, lanes):
                        compute(load(inputs, corner + channel, line, source.pitch), pixel, channel, rows, columns)
                else:
                    for channel in range(0, target.channels, lanes):
                        compute(load_patch(inputs, source, top, left, channel, zeros), pixel, channel, high, wide)

    return run
