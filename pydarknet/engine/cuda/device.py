"""All that touches numba.cuda: finding the GPU, its memory, and compiling and launching kernels."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

from numpy.typing import DTypeLike, NDArray

from pydarknet.engine.cuda.target import SIMULATOR, Gpu
from pydarknet.errors import DarknetError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Variant = ParamSpec("_Variant")

DeviceArray: TypeAlias = Any
"""A flat array in the GPU's memory."""
DeviceKernel: TypeAlias = Any

_OUT_OF_MEMORY = 2  # the driver's error code


def _unusable(reason: str) -> DarknetError:
    return DarknetError(
        f"the cuda back end cannot run: {reason}. It needs an NVIDIA GPU, its driver, and "
        "`pip install 'pydarknet[cuda]'`. The cpu back end needs none of them."
    )


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".:") or type(error).__name__


try:
    from numba import config
    from numba import cuda as cuda
except Exception as error:  # a package that does not match NumPy or the driver fails in many ways
    raise _unusable(f"numba.cuda does not load ({_gist(error)})") from error


def kernel(factory: Callable[_Variant, Callable[..., None]]) -> Callable[_Variant, DeviceKernel]:
    """Mark a function that returns a kernel's source. Its arguments are constants of the compiled code."""
    made: Any = cache(lambda *variant: cuda.jit(factory(*variant)))  # type: ignore[call-arg]
    return wraps(factory)(made)


def helper(function: _Function) -> _Function:
    """Mark a function that kernels call. It may not use `cuda`, which the simulator provides only to kernels."""
    return function if config.ENABLE_CUDASIM else cuda.jit(device=True, inline=True)(function)


@dataclass
class Launch:
    """A kernel call, complete but for the arena."""

    kernel: DeviceKernel
    grid: tuple[int, ...]
    threads: int
    arguments: tuple[Any, ...]
    specialized: DeviceKernel = None
    """The kernel for these argument types, which spares later calls from working them out."""


class Device:
    """The GPU. Its callers take turns, and all their work goes down one stream, in order."""

    def __init__(self, target: Gpu) -> None:
        self.target = target
        self._lock = threading.Lock()
        self._process = os.getpid()

    def require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise DarknetError("CUDA cannot be used after a fork. Start processes with multiprocessing's 'spawn'.")

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold this while calling any of the methods below."""
        self.require_own_process()
        with self._lock:
            try:
                yield
            except cuda.cudadrv.driver.CudaAPIError as error:
                if error.code == _OUT_OF_MEMORY:
                    raise DarknetError("the GPU has too little free memory. Use a smaller size or batch.") from error
                raise DarknetError(f"the GPU failed: {_gist(error)}.") from error

    def empty(self, size: int, dtype: DTypeLike) -> DeviceArray:
        return cuda.device_array(size, dtype)

    def upload(self, values: NDArray[Any], into: DeviceArray = None) -> DeviceArray:
        flat = values.ravel()
        array = self.empty(flat.size, flat.dtype) if into is None else into
        array.copy_to_device(flat)
        return array

    def download(self, array: DeviceArray) -> NDArray[Any]:
        return array.copy_to_host()

    def spread(self, kernel: DeviceKernel, items: int, *arguments: Any) -> Launch:
        """The launch of a kernel whose threads stride over `items`."""
        return Launch(kernel, (self.target.blocks_for(items),), self.target.threads, arguments)

    def run(self, launch: Launch, arena: DeviceArray) -> None:
        if launch.specialized is None:
            launch.specialized = launch.kernel.specialize(arena, *launch.arguments)
        launch.specialized[launch.grid, launch.threads](arena, *launch.arguments)

    def wait(self) -> None:
        cuda.synchronize()


class Buffer:
    """Device memory that grows to the most that was asked of it. Growing loses its contents."""

    def __init__(self, device: Device, dtype: DTypeLike) -> None:
        self._device = device
        self._dtype = dtype
        self._array: DeviceArray = None

    def take(self, size: int) -> DeviceArray:
        if self._array is None or self._array.size < size:
            self._array = None  # so that the old and the new need not both fit
            self._array = self._device.empty(size, self._dtype)
        return self._array[:size]


@cache
def open_device() -> Device:
    """The first GPU that `CUDA_VISIBLE_DEVICES` allows."""
    if config.ENABLE_CUDASIM:
        return Device(SIMULATOR)
    try:
        processors = cuda.get_current_device().MULTIPROCESSOR_COUNT
    except Exception as error:  # each version of the bindings has its own errors
        raise _unusable("no GPU was found, or no driver for it") from error
    if not cuda.cudadrv.nvvm.is_available():
        raise _unusable("NVIDIA's compiler library, NVVM, was not found")
    warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")  # a small layer has no more work to give
    return Device(Gpu(processors))
