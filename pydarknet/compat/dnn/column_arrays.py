"""Until 4.5.3, OpenCV gave lists of numbers as columns, so tutorials say `i[0]`. These arrays suit both styles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydarknet.media.opencv import cv2

_opencv_nms = cv2.dnn.NMSBoxes  # taken before `install` can replace it


class _IntCell(np.int32):
    """A number that is also a row of one."""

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
    """OpenCV's own, but each index `i` also answers to `i[0]`."""
    kept = _opencv_nms(*arguments, **keywords)
    return as_column(np.asarray(kept)) if len(kept) else kept
