"""The forward and backward pass of convolutions.

Dense convolutions are BLAS matrix products, over unfolded windows (im2col) or Winograd tiles. Depthwise ones are a
direct loop.
"""

from functools import cache

import numpy as np

from pydarknet.graph.ops import Conv
from pydarknet.graph.params import Stored
from pydarknet.graph.shapes import Shape, Sweep, Window
from pydarknet.support.arrays import FloatArray
from pydarknet.train.gradients import winograd
from pydarknet.train.gradients.context import Backward, ForwardResult, PassContext
from pydarknet.train.jit import jit

# With fewer channels or pixels than these, Winograd's transforms cost more than they save.
_WINOGRAD_CHANNELS = 32
_WINOGRAD_PIXELS = 100
_SMALL_PRODUCT = 1_000_000  # up to this many multiplications, OpenBLAS does not pack the matrices first
_SHORTEST_STRIP = 64

_index = np.uint64  # Numba checks a signed index for wraparound, which stops LLVM from vectorising


def conv(op: Conv, inputs: list[FloatArray], shape: Shape, context: PassContext) -> ForwardResult:
    x = np.ascontiguousarray(inputs[0])
    filters = context.value(op.weights).astype(inputs[0].dtype, copy=False)
    wanted = context.wants_input_gradient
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
    has_bias = isinstance(op.bias, Stored)  # otherwise a batch norm follows, and the bias is zero
    if has_bias:
        y += context.value(op.bias)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx, d_filters = backward_filters(np.ascontiguousarray(dy))
        assert d_filters is not None
        context.add_gradient(op.weights, d_filters)
        if has_bias:
            context.add_gradient(op.bias, dy.sum(axis=(0, 1, 2)))
        return [dx]

    return y, backward


def _dense(
    x: FloatArray, filters: FloatArray, window: Window, shape: Shape, wants_dx: bool
) -> tuple[FloatArray, Backward]:
    count, depth = filters.shape[:2]
    matrix = np.ascontiguousarray(filters.transpose(2, 3, 1, 0)).reshape(-1, count)
    if window == Window((1, 1)):
        return _pointwise(x, matrix, wants_dx)

    # Each image is unfolded alone, and again in the backward pass. Unlike stored patches, these stay in the cache.
    sweep = window.sweep
    patch_shape = (shape.pixels, len(matrix))
    y = np.empty((len(x), shape.height, shape.width, count), x.dtype)
    patches = np.empty(patch_shape, x.dtype)
    for image, out in zip(x, y, strict=True):
        _unfold(image, patches, shape.width, sweep, False)
        _product(patches, matrix, out)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx = np.zeros_like(x) if wants_dx else None
        d_matrix = np.zeros_like(matrix)
        patches = np.empty(patch_shape, x.dtype)
        for index, rows in enumerate(dy.reshape(len(x), shape.pixels, count)):
            _unfold(x[index], patches, shape.width, sweep, False)
            d_matrix += _outer_sum(patches, rows)
            if dx is not None:
                _unfold(dx[index], _product(rows, matrix.T, patches), shape.width, sweep, True)
        return [dx, d_matrix.reshape(*window.size, depth, count).transpose(3, 2, 0, 1)]

    return y, backward


def _pointwise(x: FloatArray, matrix: FloatArray, wants_dx: bool) -> tuple[FloatArray, Backward]:
    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx = _product(dy, matrix.T, np.empty_like(x)) if wants_dx else None
        return [dx, _outer_sum(dy, x)]

    return _product(x, matrix, np.empty((*x.shape[:3], matrix.shape[1]), x.dtype)), backward


def _product(pixels: FloatArray, matrix: FloatArray, out: FloatArray) -> FloatArray:
    strips = _strips(pixels, matrix.shape[1])
    operand = np.ascontiguousarray(matrix) if len(strips) > 1 else matrix
    np.matmul(strips, operand, out=out.reshape(*strips.shape[:2], -1))
    return out


def _outer_sum(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the outer product of the channels of `left` and `right`, summed over all pixels."""
    strips = _strips(left, right.shape[-1])
    return (strips.transpose(0, 2, 1) @ right.reshape(*strips.shape[:2], -1)).sum(axis=0)


def _strips(pixels: FloatArray, columns: int) -> FloatArray:
    """Reshape to (strip, pixel, channel). With a thin matrix, many small products are up to twice as fast as one."""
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
    _depthwise_kernel(x, taps, y, sweep, x, taps, False)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx = np.zeros_like(x)
        d_taps = np.zeros_like(taps)
        _depthwise_kernel(x, taps, dy, sweep, dx, d_taps, True)
        return [dx, d_taps.reshape(*window.size, shape.width, -1).sum(axis=2).transpose(2, 0, 1)]

    return y, backward


@jit
def _unfold(x: FloatArray, patches: FloatArray, width: int, sweep: Sweep, backward: bool) -> None:
    """Copy one image's windows into the rows of `patches`. With `backward`, add the rows to the image instead."""
    height_in, width_in, channels = x.shape
    image = x.reshape(-1)
    flat = patches.reshape(-1)
    for down, across in np.ndindex(len(patches) // width, width):
        pixel = down * width + across
        top = down * sweep.down - sweep.top
        left = across * sweep.across - sweep.left
        # If a row of the window is contiguous in memory, it is copied in one loop.
        run = sweep.width if sweep.dilation == 1 and 0 <= left <= width_in - sweep.width else 1
        for i in range(sweep.height):
            j = 0
            while j < sweep.width:  # `range` with a step would need a division
                row = top + i * sweep.dilation
                column = left + j * sweep.dilation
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
def _depthwise_kernel(
    x: FloatArray, taps: FloatArray, y: FloatArray, sweep: Sweep, dx: FloatArray, dtaps: FloatArray, backward: bool
) -> None:
    """Add the convolution of `x` to `y`. With `backward`, `y` is its gradient, and `dx` and `dtaps` are added to.

    `taps` has the axes (row, column, output column * channel). The weights are repeated along a row, so that with
    stride 1 a whole row is one loop.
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
                        source = _index((column * sweep.across + shift) * channels)
                        target = _index(column * channels)
                        if backward:
                            for k in range(_index(run * channels)):
                                d_line[source + k] += out[target + k] * weights[target + k]
                                d_weights[target + k] += out[target + k] * line[source + k]
                        else:
                            for k in range(_index(run * channels)):
                                out[target + k] += line[source + k] * weights[target + k]
