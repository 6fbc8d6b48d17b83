"""The forward and backward pass of batch norm.

A leaky activation that follows it runs in the same loops. That costs little, because memory limits their speed.
"""

from math import gcd
from typing import NamedTuple

import numpy as np

from pydarknet.graph import ops
from pydarknet.graph.params import BATCH_NORM_EPSILON, Stored
from pydarknet.graph.shapes import Shape
from pydarknet.support.arrays import FloatArray
from pydarknet.train.gradients.context import ForwardResult, PassContext
from pydarknet.train.jit import jit

_FLOATS_PER_ROW = 256  # rows are made this long, so that the loops vectorise even with few channels
_ROWS_PER_SUM = 64  # this many rows are summed in float32 before they are added to a float64 total


class _Scaling(NamedTuple):
    """For each column, y = x * gain + shift. Where y is not above 0, it is multiplied by `leak`."""

    gain: FloatArray
    shift: FloatArray
    leak: float


def batch_norm(
    op: ops.BatchNorm, inputs: list[FloatArray], shape: Shape, context: PassContext, leak: float = 1
) -> ForwardResult:
    """Normalise with the batch's statistics. A frozen layer uses the stored statistics."""
    count = inputs[0].size // shape.channels
    repeats = gcd(count, 1 << (_FLOATS_PER_ROW // shape.channels).bit_length())
    x = np.ascontiguousarray(inputs[0]).reshape(-1, repeats * shape.channels)

    def tiled(values: FloatArray) -> FloatArray:
        return values.astype(x.dtype)[None].repeat(repeats, axis=0).ravel()

    def means(sums: FloatArray) -> FloatArray:
        return sums.reshape(2, repeats, -1).sum(axis=1) / count

    mean = context.value(op.mean)
    variance = context.value(op.variance)
    if context.learning:
        first = x[0, : shape.channels]  # subtracting a sample keeps the float32 sums accurate
        offset, square = means(_moments(x, tiled(first)))
        mean = first + offset
        variance = np.maximum(square - offset**2, 0)
        for param, value in ((op.mean, mean), (op.variance, variance * count / max(count - 1, 1))):
            assert isinstance(param, Stored)
            context.statistics[param.name] = value
    spread = np.sqrt(variance + BATCH_NORM_EPSILON)
    gain = context.value(op.scale) / spread
    affine = _Scaling(tiled(gain), tiled(context.value(op.bias) - mean * gain), x.dtype.type(leak))
    y = np.empty_like(x)
    _apply(x, affine, y)

    def backward(dy: FloatArray) -> list[FloatArray]:
        rows = np.ascontiguousarray(dy).reshape(x.shape)
        mean_gradient, mean_product = means(_gradient_sums(rows, x, affine, tiled(mean)))
        context.add_gradient(op.bias, mean_gradient * count)
        context.add_gradient(op.scale, mean_product * count / spread)
        x_gain = -gain * mean_product / spread**2
        dx = np.empty_like(x)
        _input_gradient(rows, x, affine, tiled(x_gain), tiled(-gain * mean_gradient - x_gain * mean), dx)
        return [dx.reshape(dy.shape)]

    return y.reshape(inputs[0].shape), backward


@jit
def _moments(x: FloatArray, centre: FloatArray) -> FloatArray:
    """Return each column's sum of x - centre, and the sum of its square."""
    totals = np.zeros((2, x.shape[1]))
    for start in range(0, len(x), _ROWS_PER_SUM):
        plain = np.zeros_like(centre)
        square = np.zeros_like(centre)
        for row in range(np.uint64(start), np.uint64(min(start + _ROWS_PER_SUM, len(x)))):
            for k in range(x.shape[1]):
                offset = x[row, k] - centre[k]
                plain[k] += offset
                square[k] += offset * offset
        _add_rows(totals, plain, square)
    return totals


@jit
def _gradient_sums(dy: FloatArray, x: FloatArray, affine: _Scaling, centre: FloatArray) -> FloatArray:
    """Return each column's sum of the gradient before the activation, and of that gradient times x - centre."""
    gain, shift, leak = affine
    totals = np.zeros((2, x.shape[1]))
    for start in range(0, len(x), _ROWS_PER_SUM):
        plain = np.zeros_like(centre)
        product = np.zeros_like(centre)
        for row in range(np.uint64(start), np.uint64(min(start + _ROWS_PER_SUM, len(x)))):
            for k in range(x.shape[1]):
                change = dy[row, k] if x[row, k] * gain[k] + shift[k] > 0 else dy[row, k] * leak
                plain[k] += change
                product[k] += change * (x[row, k] - centre[k])
        _add_rows(totals, plain, product)
    return totals


@jit
def _add_rows(totals: FloatArray, first: FloatArray, second: FloatArray) -> None:
    for k in range(len(first)):
        totals[0, k] += first[k]
        totals[1, k] += second[k]


@jit
def _apply(x: FloatArray, affine: _Scaling, y: FloatArray) -> None:
    gain, shift, leak = affine
    for row in range(len(x)):
        for k in range(x.shape[1]):
            value = x[row, k] * gain[k] + shift[k]
            y[row, k] = value if value > 0 else value * leak


@jit
def _input_gradient(
    dy: FloatArray, x: FloatArray, affine: _Scaling, x_gain: FloatArray, constant: FloatArray, dx: FloatArray
) -> None:
    gain, shift, leak = affine
    for row in range(len(x)):
        for k in range(x.shape[1]):
            change = dy[row, k] if x[row, k] * gain[k] + shift[k] > 0 else dy[row, k] * leak
            dx[row, k] = change * gain[k] + x[row, k] * x_gain[k] + constant[k]
