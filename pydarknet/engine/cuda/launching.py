"""Kernel launches whose arguments are packed only once.

Numba packs them at every call, which takes longer than running a small layer.
"""

import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

_SLOT = 8  # bytes for each parameter
_DEFAULT_STREAM = 0


def prepare(function: int, grid: Sequence[int], threads: int, arguments: Sequence[Any]) -> Callable[[], None]:
    """Return a function that launches the kernel with this handle, which must be compiled for these arguments.

    The caller must keep the arguments' arrays alive.
    """
    from cuda.bindings import driver
    from numba.cuda.cudadrv.driver import CudaAPIError

    values = array("q", b"".join(_parameters(arguments)))
    start, count = values.buffer_info()
    pointers = array("q", range(start, start + _SLOT * count, _SLOT))
    blocks = (*grid, 1, 1)[:3]
    stream = driver.CUstream(_DEFAULT_STREAM)
    call = (driver.CUfunction(function), *blocks, threads, 1, 1, 0, stream, pointers.buffer_info()[0], 0)

    def launch(_alive: object = (values, pointers)) -> None:
        [status] = driver.cuLaunchKernel(*call)
        if status:
            raise CudaAPIError(int(status), f"a launch failed with {status.name}")

    return launch


def _parameters(arguments: Sequence[Any]) -> Iterator[bytes]:
    """Yield the arguments as Numba's kernels take them: a tuple member by member, and a flat array as seven words."""
    for value in arguments:
        if isinstance(value, tuple):
            yield from _parameters(value)
        elif isinstance(value, int | np.integer):
            yield struct.pack("q", value)
        elif isinstance(value, np.float32):
            yield struct.pack("f4x", value)
        else:
            width = value.dtype.itemsize
            address = value.gpu_data.device_pointer_value if value.size else 0
            yield struct.pack("7q", 0, 0, value.size, width, address, value.size, width)
