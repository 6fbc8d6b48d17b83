"""The convolution's rule: BLAS over unfolded windows or Winograd's tiles, or a direct loop where it is depthwise."""

from functools import cache

import numpy as np

from pydarknet.graph.ops import Conv
from pydarknet.graph.params import Stored
from pydarknet.graph.shapes import Shape, Window
from pydarknet.support.arrays import FloatArray
from pydarknet.train import loops, winograd
from pydarknet.train.tape import Backward, Step, Tape

# Below these, its transforms cost more than it saves.
_WINOGRAD_CHANNELS = 32
_WINOGRAD_PIXELS = 100
_SMALL_PRODUCT = 1_000_000  # multiplications; up to here, OpenBLAS does not pack the matrices first
_SHORTEST_STRIP = 64


def conv(op: Conv, inputs: list[FloatArray], shape: Shape, tape: Tape) -> Step:
    x = np.ascontiguousarray(inputs[0])
    filters = tape.value(op.weights).astype(inputs[0].dtype, copy=False)
    wanted = tape.wants_input_gradient
    if op.groups > 1 and filters.shape[:2] == (op.groups, 1):
        y, backward_filters = _depthwise(x, filters, op.window, shape)
    elif op.groups > 1:
        y, backward_filters = _grouped(x, filters, op, shape)
    elif (
        op.window == winograd.WINDOW
        and min(filters.shape[:2]) >= _WINOGRAD_CHANNELS
        and shape.pixels >= _WINOGRAD_PIXELS
    ):
        y, backward_filters = winograd.winograd(x, filters)
    else:
        y, backward_filters = _dense(x, filters, op.window, shape, wanted)
    has_bias = isinstance(op.bias, Stored)  # otherwise batch norm follows, and it is zero
    if has_bias:
        y += tape.value(op.bias)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx, d_filters = backward_filters(np.ascontiguousarray(dy))
        assert d_filters is not None
        tape.add_gradient(op.weights, d_filters)
        if has_bias:
            tape.add_gradient(op.bias, dy.sum(axis=(0, 1, 2)))
        return [dx]

    return y, backward


def _dense(
    x: FloatArray, filters: FloatArray, window: Window, shape: Shape, wants_dx: bool
) -> tuple[FloatArray, Backward]:
    count, depth = filters.shape[:2]
    matrix = np.ascontiguousarray(filters.transpose(2, 3, 1, 0)).reshape(-1, count)
    if window == Window((1, 1)):
        return _pointwise(x, matrix, wants_dx)

    # One image at a time, and unfolded again on the way back: that stays in cache, where keeping it would not.
    sweep = window.sweep
    patch_shape = (shape.pixels, len(matrix))
    y = np.empty((len(x), shape.height, shape.width, count), x.dtype)
    patches = np.empty(patch_shape, x.dtype)
    for image, out in zip(x, y, strict=True):
        loops.unfold(image, patches, shape.width, sweep, False)
        _product(patches, matrix, out)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx = np.zeros_like(x) if wants_dx else None
        d_matrix = np.zeros_like(matrix)
        patches = np.empty(patch_shape, x.dtype)
        for index, rows in enumerate(dy.reshape(len(x), shape.pixels, count)):
            loops.unfold(x[index], patches, shape.width, sweep, False)
            d_matrix += _outer_sum(patches, rows)
            if dx is not None:
                loops.unfold(dx[index], _product(rows, matrix.T, patches), shape.width, sweep, True)
        return [dx, d_matrix.reshape(*window.size, depth, count).transpose(3, 2, 0, 1)]

    return y, backward


def _pointwise(x: FloatArray, matrix: FloatArray, wants_dx: bool) -> tuple[FloatArray, Backward]:
    def backward(dy: FloatArray) -> list[FloatArray | None]:
        return [_product(dy, matrix.T, np.empty_like(x)) if wants_dx else None, _outer_sum(dy, x)]

    return _product(x, matrix, np.empty((*x.shape[:3], matrix.shape[1]), x.dtype)), backward


def _product(pixels: FloatArray, matrix: FloatArray, out: FloatArray) -> FloatArray:
    strips = _strips(pixels, matrix.shape[1])
    operand = np.ascontiguousarray(matrix) if len(strips) > 1 else matrix
    np.matmul(strips, operand, out=out.reshape(*strips.shape[:2], -1))
    return out


def _outer_sum(left: FloatArray, right: FloatArray) -> FloatArray:
    """Over all pixels, of each channel of one times each of the other."""
    strips = _strips(left, right.shape[-1])
    return (strips.transpose(0, 2, 1) @ right.reshape(*strips.shape[:2], -1)).sum(axis=0)


def _strips(pixels: FloatArray, columns: int) -> FloatArray:
    """As (strip, pixel, channel). With a thin matrix, many small products are up to twice as fast as one."""
    channels = pixels.shape[-1]
    length = _strip_length(pixels.size // channels, _SMALL_PRODUCT // (channels * columns))
    return pixels.reshape(-1, length, channels)


@cache
def _strip_length(pixels: int, most: int) -> int:
    return next(
        (length for length in range(min(most, pixels), _SHORTEST_STRIP - 1, -1) if pixels % length == 0), pixels
    )


def _grouped(x: FloatArray, filters: FloatArray, op: Conv, shape: Shape) -> tuple[FloatArray, Backward]:
    pairs = zip(np.split(x, op.groups, axis=-1), np.split(filters, op.groups), strict=True)
    steps = [_dense(np.ascontiguousarray(part), own, op.window, shape, True) for part, own in pairs]

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        parts = zip(steps, np.split(dy, op.groups, axis=-1), strict=True)
        dx, d_filters = zip(*(back(np.ascontiguousarray(part)) for (_, back), part in parts), strict=True)
        return [np.concatenate(dx, axis=-1), np.concatenate(d_filters)]

    return np.concatenate([y for y, _ in steps], axis=-1), backward


def _depthwise(x: FloatArray, filters: FloatArray, window: Window, shape: Shape) -> tuple[FloatArray, Backward]:
    taps = np.ascontiguousarray(np.tile(filters[:, 0].transpose(1, 2, 0), shape.width))
    sweep = window.sweep
    y = np.zeros((len(x), shape.height, shape.width, shape.channels), x.dtype)
    loops.depthwise(x, taps, y, sweep, x, taps, False)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx = np.zeros_like(x)
        d_taps = np.zeros_like(taps)
        loops.depthwise(x, taps, dy, sweep, dx, d_taps, True)
        return [dx, d_taps.reshape(*window.size, shape.width, -1).sum(axis=2).transpose(2, 0, 1)]

    return y, backward
