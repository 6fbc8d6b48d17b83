"""The matrices of Winograd's minimal filtering, for three taps: y = A [(G g) * (B d)]."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pydarknet.kernels.simd import Matrix

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # small and in pairs, which keeps rounding errors and additions few


@dataclass(frozen=True)
class Scheme:
    """Along one axis, `points` inputs become `points` products and then `outputs` outputs."""

    outputs: int
    stride: int
    data: Matrix
    filter: Matrix
    """One row for each product. With fewer rows than that, the last serves all the remaining products."""
    result: Matrix

    @property
    def points(self) -> int:
        return len(self.data.rows)

    @property
    def distinct(self) -> int:
        return len(self.filter.rows)

    def products(self, outputs: int) -> list[int]:
        """The products that are enough for the first `outputs` outputs."""
        if self.stride == 1:
            return [*range(outputs + 2)]
        return [*range(outputs + 1), *range(self.outputs + 1, self.outputs + 1 + outputs)]


@cache
def scheme(outputs: int, stride: int) -> Scheme:
    if stride == 1:
        return Scheme(outputs, 1, *map(_matrix, _interpolation(outputs, 3)))
    # At stride 2 the outer taps slide over the even inputs, and the middle tap only scales each odd input.
    even_data, even_filter, even_result = _interpolation(outputs, 2)
    data, taps = np.zeros((2 * outputs + 1,) * 2), np.zeros((outputs + 2, 3))
    data[: outputs + 1, 0::2], data[outputs + 1 :, 1::2] = even_data, np.eye(outputs)
    taps[:-1, 0::2], taps[-1, 1] = even_filter, 1
    return Scheme(outputs, 2, _matrix(data), _matrix(taps), _matrix(np.hstack([even_result, np.eye(outputs)])))


@cache
def shortened(method: Scheme, outputs: int) -> NDArray[np.float32]:
    """The data matrix that gives just the first `outputs` outputs, from few products and the same filter and result."""
    used = method.products(outputs)
    filters = np.array(method.filter.rows)[np.minimum(used, method.distinct - 1)]
    # Output i must weight input i * stride + tap by that tap, and nothing else. That is linear in the matrix.
    effect = np.einsum("ip,pt->itp", np.array(method.result.rows)[:outputs, used], filters).reshape(-1, len(used))
    wanted = np.eye(method.points)[[i * method.stride + tap for i in range(outputs) for tap in range(3)]]
    data = np.zeros((method.points, method.points), np.float32)
    data[used] = np.linalg.lstsq(effect, wanted, rcond=None)[0].round(12)
    return data


def _interpolation(outputs: int, taps: int) -> tuple[NDArray[np.float64], ...]:
    """B, G and A, from evaluating polynomials at some finite points and at infinity."""
    points = np.array(_POINTS[: outputs + taps - 2], np.float64)
    roots = [np.poly(np.delete(points, index)) for index in range(len(points))]
    data = np.array([[*polynomial[::-1], 0] for polynomial in roots] + [np.poly(points)[::-1]])
    gains = np.array([np.polyval(polynomial, point) for polynomial, point in zip(roots, points, strict=True)])
    filters = np.vstack([np.vander(points, taps, increasing=True) / gains[:, None], np.eye(taps)[-1]])
    return data, filters, np.vstack([np.vander(points, outputs, increasing=True), np.eye(outputs)[-1]]).T


def _matrix(array: NDArray[np.float64]) -> Matrix:
    return Matrix(tuple(map(tuple, array.tolist())))
