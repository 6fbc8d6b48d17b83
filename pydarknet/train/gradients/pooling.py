"""The forward and backward pass of max pooling and average pooling."""

import numpy as np
from numpy.typing import NDArray

from pydarknet.graph import ops
from pydarknet.graph.shapes import Shape, Sweep, Window
from pydarknet.support.arrays import FloatArray
from pydarknet.train.gradients.context import ForwardResult, PassContext
from pydarknet.train.jit import jit


def pool(op: ops.Pool, inputs: list[FloatArray], shape: Shape, context: PassContext) -> ForwardResult:
    x = np.ascontiguousarray(inputs[0])
    if op.kind == "mean":
        return _mean_pool(x, op.window, shape)
    y = np.full((len(x), shape.height, shape.width, shape.channels), np.finfo(np.float32).min, x.dtype)
    winners = np.zeros(y.shape, np.int32)
    _max_pool(x, y, winners, op.window.sweep)

    def backward(dy: FloatArray) -> list[FloatArray]:
        dx = np.zeros(x.shape, x.dtype)
        _scatter(dy.reshape(-1, shape.channels), winners.reshape(-1, shape.channels), dx.reshape(-1, shape.channels))
        return [dx]

    return y, backward


def _mean_pool(x: FloatArray, window: Window, shape: Shape) -> ForwardResult:
    """Average the windows with two small matrices: one for the rows and one for the columns."""

    def averaging(axis: int) -> FloatArray:
        offsets = (
            np.arange(x.shape[axis + 1])
            - np.arange(shape[axis + 1])[:, None] * window.stride[axis]
            + window.before[axis]
        )
        inside = (offsets >= 0) & (offsets < window.size[axis])
        return (inside / inside.sum(axis=1, keepdims=True)).astype(x.dtype)

    down = averaging(0)
    across = averaging(1)
    y = np.einsum("yi,xj,bijc->byxc", down, across, x, optimize=True)
    return y, lambda dy: [np.einsum("yi,xj,byxc->bijc", down, across, dy, optimize=True)]


@jit
def _max_pool(x: FloatArray, y: FloatArray, winners: NDArray[np.int32], sweep: Sweep) -> None:
    """Write each window's maximum to `y`, which must be filled with the lowest float.

    `winners` receives the index of the pixel that has the maximum, counted over the whole batch.
    """
    _, height, width, channels = x.shape
    for image, row, column in np.ndindex(y.shape[:3]):
        top = row * sweep.down - sweep.top
        left = column * sweep.across - sweep.left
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
def _scatter(values: FloatArray, rows: NDArray[np.int32], out: FloatArray) -> None:
    """Add each value to the same column of `out`, in the row that `rows` gives for it."""
    for row in range(len(values)):
        for k in range(values.shape[1]):
            out[np.uint64(rows[row, k]), k] += values[row, k]  # an unsigned index needs no wraparound check
