"""Array types and small integer helpers that every part uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[Any]
"""An array of float32. The data type is not annotated, because NumPy's annotations widen it with every scalar."""
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
Image: TypeAlias = NDArray[Any]
"""An array of uint8: rows, columns and, unless it is grey, channels in OpenCV's blue-green-red order."""
Size: TypeAlias = tuple[int, int]
"""Width, then height."""


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
