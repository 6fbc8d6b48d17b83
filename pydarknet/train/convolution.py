"""The convolution's rule: BLAS over unfolded windows or Winograd's tiles, or a direct loop where it is depthwise."""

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
_THIN = 1024  # weights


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
        np.matmul(patches, matrix, out=out.reshape(-1, count))

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx = np.zeros_like(x) if wants_dx else None
        d_matrix = np.zeros_like(matrix)
        patches = np.empty(patch_shape, x.dtype)
        for index, rows in enumerate(dy.reshape(len(x), shape.pixels, count)):
            loops.unfold(x[index], patches, shape.width, sweep, False)
            d_matrix += patches.T @ rows
            if dx is not None:
                loops.unfold(dx[index], np.matmul(rows, matrix.T, out=patches), shape.width, sweep, True)
        return [dx, d_matrix.reshape(*window.size, depth, count).transpose(3, 2, 0, 1)]

    return y, backward


def _pointwise(x: FloatArray, matrix: FloatArray, wants_dx: bool) -> tuple[FloatArray, Backward]:
    def product(tensor: FloatArray, weights: FloatArray) -> FloatArray:
        if matrix.size <= _THIN:  # a product for each row of the map, which BLAS does without packing it
            return tensor @ np.ascontiguousarray(weights)
        return (tensor.reshape(-1, len(weights)) @ weights).reshape(*tensor.shape[:3], -1)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        d_filters = dy.reshape(-1, dy.shape[-1]).T @ x.reshape(-1, x.shape[-1])
        return [product(dy, matrix.T) if wants_dx else None, d_filters]

    return product(x, matrix), backward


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
