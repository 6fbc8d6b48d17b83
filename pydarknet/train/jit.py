"""Numba for training's loops. They release the GIL, and are compiled afresh in each run, which takes seconds."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(function: _Function) -> _Function:
    # Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
    return njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})(function)
