"""3x3 convolutions with stride 1, by Winograd's F(4x4, 3x3).

It needs a quarter of the multiplications, for the output and for both gradients.
"""

import numpy as np

from pydarknet.graph.shapes import Window
from pydarknet.support.arrays import FloatArray, ceil_div
from pydarknet.train.gradients.context import Backward
from pydarknet.train.jit import jit

WINDOW = Window((3, 3), before=(1, 1), after=(1, 1))
_TILE = 4
_PATCH = 6
_POINTS = _PATCH * _PATCH
_FLOATS_AT_ONCE = 1 << 19

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def winograd(x: FloatArray, filters: FloatArray) -> tuple[FloatArray, Backward]:
    """Every step is a matrix product, so the backward pass is the same steps transposed."""
    to_points = np.kron(_INPUT, _INPUT).astype(x.dtype)
    to_spectra = np.kron(_FILTER, _FILTER).astype(x.dtype)
    to_pixels = np.kron(_OUTPUT, _OUTPUT).astype(x.dtype)
    count, depth = filters.shape[:2]
    spectra = (to_spectra @ filters.reshape(-1, 9).T).reshape(_POINTS, count, depth)
    tiles = ceil_div(x.shape[1], _TILE) * ceil_div(x.shape[2], _TILE)
    # Large feature maps run one image at a time, to stay in the cache. Small ones share one read of the filters.
    at_once = len(x) if spectra.size > _FLOATS_AT_ONCE else max(_FLOATS_AT_ONCE // (_POINTS * tiles * depth), 1)
    chunks = [slice(first, first + at_once) for first in range(0, len(x), at_once)]

    def transformed(matrix: FloatArray, images: FloatArray, side: int) -> FloatArray:
        patches = np.empty((side * side, len(images) * tiles, images.shape[-1]), x.dtype)
        _move_tiles(images, patches, side, False)
        return (matrix @ patches.reshape(side * side, -1)).reshape(_POINTS, *patches.shape[1:])

    def add_back(matrix: FloatArray, points: FloatArray, images: FloatArray, side: int) -> None:
        _move_tiles(images, (matrix @ points.reshape(_POINTS, -1)).reshape(-1, *points.shape[1:]), side, True)

    y = np.zeros((*x.shape[:3], count), x.dtype)
    inputs = []
    for chunk in chunks:
        inputs.append(transformed(to_points, x[chunk], _PATCH))
        add_back(to_pixels, inputs[-1] @ spectra.transpose(0, 2, 1), y[chunk], _TILE)

    def backward(dy: FloatArray) -> list[FloatArray | None]:
        dx = np.zeros_like(x)
        d_spectra = None
        for chunk, points in zip(chunks, inputs, strict=True):
            d_products = transformed(to_pixels.T, dy[chunk], _TILE)
            part = d_products.transpose(0, 2, 1) @ points
            d_spectra = part if d_spectra is None else d_spectra + part
            add_back(to_points.T, d_products @ spectra, dx[chunk], _PATCH)
        assert d_spectra is not None
        return [dx, d_spectra.reshape(_POINTS, -1).T @ to_spectra]

    return y, backward


@jit
def _move_tiles(images: FloatArray, patches: FloatArray, side: int, backward: bool) -> None:
    """Copy the square around each tile into `patches`, whose axes are (pixel, tile, channel).

    With `backward`, add the patches to the images instead.
    """
    count, height, width, channels = images.shape
    margin = (side - _TILE) // 2
    tile = 0
    for image, down, across in np.ndindex(count, -(-height // _TILE), -(-width // _TILE)):
        for i, j in np.ndindex(side, side):
            row = down * _TILE + i - margin
            column = across * _TILE + j - margin
            patch = patches[i * side + j, tile]
            if not (0 <= row < height and 0 <= column < width):
                patch[:] = 0
                continue
            pixel = images[image, row, column]
            if backward:
                for k in range(channels):
                    pixel[k] += patch[k]
            else:
                for k in range(channels):
                    patch[k] = pixel[k]
        tile += 1
