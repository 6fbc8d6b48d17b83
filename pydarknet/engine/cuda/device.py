"""The interface to numba.cuda: it finds the GPU, manages its memory, and compiles and launches kernels."""

import re
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

from numpy.typing import DTypeLike, NDArray

from pydarknet.engine.cuda.compiling import DeviceKernel, KernelLoader
from pydarknet.engine.cuda.launching import prepare
from pydarknet.engine.cuda.target import SIMULATOR, Gpu
from pydarknet.engine.fork_guard import ForkGuard
from pydarknet.errors import DarknetError, DeviceError
from pydarknet.support.text import error_summary

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Variant = ParamSpec("_Variant")

DeviceArray: TypeAlias = Any
"""A flat array in the GPU's memory."""

_OUT_OF_MEMORY = 2  # the driver's error code


def _unusable(reason: str) -> DarknetError:
    return DarknetError(
        f"The cuda back end cannot run, because {reason}. It needs an NVIDIA GPU, its driver, and "
        "`pip install 'pydarknet[cuda]'`. The cpu back end needs none of them."
    )


try:
    from numba import config
    from numba import cuda as cuda
except Exception as error:  # a package that does not match NumPy or the driver fails in many ways
    raise _unusable(f"numba.cuda does not load ({error_summary(error)})") from error


_IS_NVIDIAS = not config.ENABLE_CUDASIM and getattr(cuda, "implementation", None) == "NVIDIA"
"""Whether this is the numba-cuda package, and not the simulator or the older CUDA target that Numba includes."""


def _driver_errors() -> tuple[type[Exception], ...]:
    if not _IS_NVIDIAS:
        return (cuda.cudadrv.driver.CudaAPIError,)
    from cuda.core import CUDAError

    return cuda.cudadrv.driver.CudaAPIError, CUDAError


def kernel(factory: Callable[_Variant, Callable[..., None]]) -> Callable[_Variant, DeviceKernel]:
    """Mark a function that returns a kernel's Python function. Its arguments are compile-time constants."""

    def make(*variant: Any) -> DeviceKernel:
        name = "-".join([factory.__name__, *re.findall(r"\w+", repr(variant))])
        return DeviceKernel(name, cuda.jit(factory(*variant)))  # type: ignore[call-arg]

    cached: Any = cache(make)
    return wraps(factory)(cached)


def helper(function: _Function) -> _Function:
    """Mark a function that kernels call. It may not use `cuda`, which the simulator provides only to kernels."""
    return function if config.ENABLE_CUDASIM else cuda.jit(device=True, inline=True)(function)


@dataclass
class Launch:
    """A kernel call with all its arguments except the arena."""

    kernel: DeviceKernel
    grid: tuple[int, ...]
    threads: int
    arguments: tuple[Any, ...]
    arena: Callable[[], DeviceArray] = lambda: None
    start: Callable[[], None] | None = None
    """The function that starts the kernel, prepared for that arena."""


class Device:
    """The GPU. One caller uses it at a time, and all work runs in order on one stream."""

    def __init__(self, target: Gpu, loader: KernelLoader | None = None) -> None:
        """Without a `loader`, Numba compiles and launches the kernels in its own way."""
        self.target = target
        self._lock = threading.Lock()
        self.fork_guard = ForkGuard("CUDA")
        self._loader = loader

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lock the GPU, and translate the driver's errors. Hold this while calling any of the methods below."""
        self.fork_guard.check()
        with self._lock:
            try:
                if _IS_NVIDIAS:
                    cuda.current_context()  # each thread must make the context current
                yield
            except _driver_errors() as error:
                if getattr(error, "code", None) == _OUT_OF_MEMORY or "OUT_OF_MEMORY" in str(error):
                    raise DeviceError("The GPU has too little free memory. Use a smaller size or batch.") from error
                raise DeviceError(f"The GPU failed: {error_summary(error)}.") from error

    def empty(self, size: int, dtype: DTypeLike) -> DeviceArray:
        return cuda.device_array(size, dtype)

    def upload(self, values: NDArray[Any], into: DeviceArray = None) -> DeviceArray:
        flat = values.ravel()
        array = self.empty(flat.size, flat.dtype) if into is None else into
        if _IS_NVIDIAS:  # copy_to_device's checks take as long as 50 launches
            assert array.nbytes == flat.nbytes
            cuda.cudadrv.driver.host_to_device(array, flat, flat.nbytes)
        else:
            array.copy_to_device(flat)
        return array

    def download(self, array: DeviceArray) -> NDArray[Any]:
        return array.copy_to_host()

    def spread(self, kernel: DeviceKernel, items: int, *arguments: Any) -> Launch:
        """Return the launch of a kernel that has a grid-stride loop over `items`."""
        return Launch(kernel, (self.target.blocks_for(items),), self.target.threads, arguments)

    def run(self, launch: Launch, arena: DeviceArray) -> None:
        if launch.start is None or launch.arena() is not arena:
            launch.start = self._prepare(launch, (arena, *launch.arguments))
            launch.arena = weakref.ref(arena)
        launch.start()

    def wait(self) -> None:
        cuda.synchronize()

    def _prepare(self, launch: Launch, arguments: tuple[Any, ...]) -> Callable[[], None]:
        if self._loader is None:
            return partial(launch.kernel.dispatcher[launch.grid, launch.threads], *arguments)
        return prepare(self._loader.handle_of(launch.kernel, arguments), launch.grid, launch.threads, arguments)


class Buffer:
    """Device memory that grows to the largest size requested. It loses its contents when it grows."""

    def __init__(self, device: Device, dtype: DTypeLike) -> None:
        self._device = device
        self._dtype = dtype
        self._array: DeviceArray = None
        self._view: DeviceArray = None

    def take(self, size: int) -> DeviceArray:
        """Return the first `size` elements. The same object is returned until the size changes."""
        if self._view is None or self._view.size != size:
            self._view = self.at_least(size)[:size]
        return self._view

    def at_least(self, size: int) -> DeviceArray:
        """Return the whole buffer, with at least `size` elements. The same object is returned until it grows."""
        if self._array is None or self._array.size < size:
            self._array = self._view = None  # free the old array first, so that both need not fit
            self._array = self._device.empty(size, self._dtype)
        return self._array


@cache
def open_device() -> Device:
    """Return the first GPU that `CUDA_VISIBLE_DEVICES` allows."""
    if config.ENABLE_CUDASIM:
        return Device(SIMULATOR)
    try:
        gpu = cuda.get_current_device()
    except Exception as error:  # each version of the bindings has its own errors
        raise _unusable("no GPU was found, or its driver is missing") from error
    if not cuda.cudadrv.nvvm.is_available():
        raise _unusable("NVIDIA's compiler library, NVVM, was not found")
    warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")  # a small layer cannot fill the GPU
    loader = KernelLoader(gpu.compute_capability, cuda.runtime.get_version()) if _IS_NVIDIAS else None
    return Device(Gpu(gpu.MULTIPROCESSOR_COUNT), loader)
