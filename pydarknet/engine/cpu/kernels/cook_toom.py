"""The matrices of Winograd's minimal filtering, for three taps: y = A [(G g) * (B d)]."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from pydarknet.engine.cpu.jit.simd import Matrices, Matrix
from pydarknet.support.arrays import BoolArray

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # small, symmetric points keep rounding errors low and additions few
_Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Scheme:
    """The transforms along one axis: `points` inputs become `points` products, and then `outputs` outputs."""

    outputs: int
    stride: int
    data: Matrices
    """The matrix B for a tile with one output, with two, and so on. A short tile leaves some products unused."""
    filter: Matrix
    """The matrix G, with a row for each product. If it has fewer rows, the last is used for all remaining products."""
    result: Matrices

    @property
    def points(self) -> int:
        return len(self.data.choices[0])

    @property
    def distinct(self) -> int:
        return len(self.filter)

    @cached_property
    def used(self) -> BoolArray:
        """Whether a tile needs each product, with a row for each tile length from 1 up."""
        return np.array([np.any(matrix, axis=1) for matrix in self.data.choices])

    def products(self, side: int) -> NDArray[np.int64]:
        """Return how many products use each row of `filter`, for a line of `side` outputs."""
        whole, rest = divmod(side, self.outputs)
        counts = np.full(self.points, whole)
        if rest:
            counts += self.used[rest - 1]
        return np.add.reduceat(counts, range(self.distinct))


@cache
def scheme(outputs: int, stride: int) -> Scheme:
    data, taps, result = _interpolation(outputs, 3) if stride == 1 else _strided(outputs)
    pairs = [_shortened(taps, result, stride, count) for count in range(1, outputs)]
    pairs.append((data, result))
    forward = Matrices(tuple(_matrix(b) for b, _ in pairs))
    back = Matrices(tuple(_matrix(a) for _, a in pairs))
    return Scheme(outputs, stride, forward, _matrix(taps), back)


def _strided(outputs: int) -> tuple[_Array, ...]:
    """Return B, G and A for stride 2.

    The two outer taps slide over the even inputs, and the middle tap only scales each odd input.
    """
    even_data, even_filter, even_result = _interpolation(outputs, 2)
    data = np.zeros((2 * outputs + 1,) * 2)
    taps = np.zeros((outputs + 2, 3))
    data[: outputs + 1, 0::2] = even_data
    data[outputs + 1 :, 1::2] = np.eye(outputs)
    taps[:-1, 0::2] = even_filter
    taps[-1, 1] = 1
    return data, taps, np.hstack([even_result, np.eye(outputs)])


def _shortened(taps: _Array, result: _Array, stride: int, count: int) -> tuple[_Array, _Array]:
    """Return the B and A that compute only the first `count` outputs, with fewer products and the same G."""
    outputs, points = result.shape
    used = [*range(count + 2)] if stride == 1 else [*range(count + 1), *range(outputs + 1, outputs + 1 + count)]
    data = np.zeros((points, points))
    back = np.zeros_like(result)
    back[:count, used] = result[:count, used]
    # Output i must weight input i * stride + tap by that tap, and use no other input. These conditions are linear in B.
    effect = np.einsum("ip,pt->itp", back[:count, used], taps[np.minimum(used, len(taps) - 1)]).reshape(-1, len(used))
    wanted = np.eye(points)[[i * stride + tap for i in range(count) for tap in range(3)]]
    data[used] = np.linalg.lstsq(effect, wanted, rcond=None)[0].round(9)
    return data, back


def _interpolation(outputs: int, taps: int) -> tuple[_Array, ...]:
    """Return B, G and A, found by evaluating polynomials at some finite points and at infinity."""
    points = np.array(_POINTS[: outputs + taps - 2], np.float64)
    roots = [np.poly(np.delete(points, index)) for index in range(len(points))]
    data = np.array([[*polynomial[::-1], 0] for polynomial in roots] + [np.poly(points)[::-1]])
    gains = np.array([np.polyval(polynomial, point) for polynomial, point in zip(roots, points, strict=True)])
    filters = np.vstack([np.vander(points, taps, increasing=True) / gains[:, None], np.eye(taps)[-1]])
    return data, filters, np.vstack([np.vander(points, outputs, increasing=True), np.eye(outputs)[-1]]).T


def _matrix(array: _Array) -> Matrix:
    return tuple(map(tuple, array.tolist()))
