"""The loops of training that neither BLAS nor NumPy does well. Tensors are (batch, row, column, channel)."""

import numpy as np
from numpy.typing import NDArray

from pydarknet.graph.shapes import Sweep
from pydarknet.support.arrays import FloatArray
from pydarknet.train.jit import jit

_index = np.uint64  # Numba wraps signed subscripts round, which stops LLVM from vectorising


@jit
def unfold(x: FloatArray, patches: FloatArray, width: int, sweep: Sweep, backward: bool) -> None:
    """Copy one image's windows into the rows of `patches`; or, `backward`, add the rows back onto the image."""
    height_in, width_in, channels = x.shape
    image = x.reshape(-1)
    flat = patches.reshape(-1)
    for down, across in np.ndindex(len(patches) // width, width):
        pixel = down * width + across
        top = down * sweep.down - sweep.top
        left = across * sweep.across - sweep.left
        # Where a window's row is one run of floats, it moves in one piece.
        run = sweep.width if sweep.dilation == 1 and 0 <= left <= width_in - sweep.width else 1
        for i in range(sweep.height):
            j = 0
            while j < sweep.width:  # a range with a step would divide
                row, column = top + i * sweep.dilation, left + j * sweep.dilation
                source = _index((row * width_in + column) * channels)
                target = _index(((pixel * sweep.height + i) * sweep.width + j) * channels)
                if not (0 <= row < height_in and 0 <= column < width_in):
                    for k in range(_index(run * channels)):
                        flat[target + k] = 0
                elif backward:
                    for k in range(_index(run * channels)):
                        image[source + k] += flat[target + k]
                else:
                    for k in range(_index(run * channels)):
                        flat[target + k] = image[source + k]
                j += run


@jit
def depthwise(
    x: FloatArray, taps: FloatArray, y: FloatArray, sweep: Sweep, dx: FloatArray, dtaps: FloatArray, backward: bool
) -> None:
    """Add the convolution of x to y; or, `backward`, take y as its gradient and add to `dx` and `dtaps`.

    `taps` is (row, column, output column * channel): repeated along a row, so that at stride 1 a row is one loop.
    """
    _, height_in, width_in, channels = x.shape
    for image in range(len(x)):
        for row in range(y.shape[1]):
            out = y[image, row].reshape(-1)
            for i in range(sweep.height):
                source_row = row * sweep.down - sweep.top + i * sweep.dilation
                if not 0 <= source_row < height_in:
                    continue
                line = x[image, source_row].reshape(-1)
                d_line = dx[image, source_row].reshape(-1)
                for j in range(sweep.width):
                    shift = j * sweep.dilation - sweep.left
                    weights = taps[i, j]
                    d_weights = dtaps[i, j]
                    first = max(-(shift // sweep.across), 0)
                    stop = min((width_in - 1 - shift) // sweep.across + 1, y.shape[2])
                    run = max(stop - first, 1) if sweep.across == 1 else 1
                    for column in range(first, stop, run):
                        a, b = _index((column * sweep.across + shift) * channels), _index(column * channels)
                        if backward:
                            for k in range(_index(run * channels)):
                                d_line[a + k] += out[b + k] * weights[b + k]
                                d_weights[b + k] += out[b + k] * line[a + k]
                        else:
                            for k in range(_index(run * channels)):
                                out[b + k] += line[a + k] * weights[b + k]


@jit
def max_pool(x: FloatArray, y: FloatArray, winners: NDArray[np.int32], sweep: Sweep) -> None:
    """`y` starts at the lowest float. `winners` gets the pixel, counted over the whole batch, that each came from."""
    _, height, width, channels = x.shape
    for image, row, column in np.ndindex(y.shape[:3]):
        top, left = row * sweep.down - sweep.top, column * sweep.across - sweep.left
        best = y[image, row, column]
        winner = winners[image, row, column]
        for i in range(max(top, 0), min(top + sweep.height, height)):
            for j in range(max(left, 0), min(left + sweep.width, width)):
                cell = x[image, i, j]
                pixel = (image * height + i) * width + j
                for k in range(channels):
                    winner[k] = pixel if cell[k] > best[k] else winner[k]
                    best[k] = max(cell[k], best[k])


@jit
def scatter(values: FloatArray, rows: NDArray[np.int32], out: FloatArray) -> None:
    """Add each value to its own column of `out`, at the row given for it."""
    for row in range(len(values)):
        for k in range(values.shape[1]):
            out[_index(rows[row, k]), k] += values[row, k]


@jit
def gate(values: FloatArray, signs: FloatArray, slope: float, out: FloatArray) -> None:
    """`values`, times `slope` wherever `signs` is not above 0: both passes of a leaky activation."""
    for k in range(len(values)):
        out[k] = values[k] if signs[k] > 0 else values[k] * slope
