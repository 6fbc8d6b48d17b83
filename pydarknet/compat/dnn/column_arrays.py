"""One-dimensional arrays that can also be indexed as a column.

Up to version 4.5.3, OpenCV returned lists of numbers with shape (N, 1), so older scripts write `i[0]` where newer ones
write `i`. These arrays work with both.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydarknet.media.opencv import cv2

_opencv_nms = cv2.dnn.NMSBoxes  # saved before `install` can replace it


class _IntCell(np.int32):
    """An integer that can also be indexed as an array of one element."""

    def __getitem__(self, index: Any) -> Any:
        return np.array([int(self)], np.int32)[index]


class _FloatCell(np.float32):
    def __getitem__(self, index: Any) -> Any:
        return np.array([float(self)], np.float32)[index]


_CELLS = {np.int32: _IntCell, np.float32: _FloatCell}


class _Column(np.ndarray):
    def __getitem__(self, index: Any) -> Any:
        if self.ndim == 1 and isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], int):
            return np.asarray(self)[:, None][index]
        value = super().__getitem__(index)
        return _CELLS[type(value)](value) if type(value) in _CELLS else value

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(_Column) if array.ndim else array[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def as_column(values: NDArray[Any]) -> NDArray[Any]:
    return values.ravel().view(_Column)


def NMSBoxes(*arguments: Any, **keywords: Any) -> Any:
    """Call OpenCV's `NMSBoxes`. Each index `i` in the result can also be read as `i[0]`."""
    kept = _opencv_nms(*arguments, **keywords)
    return as_column(np.asarray(kept)) if len(kept) else kept
