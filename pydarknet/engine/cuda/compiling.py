"""Compiles kernels with NVIDIA's compiler, and keeps their machine code on disk."""

import logging
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

from pydarknet.support.kernel_cache import KernelCache

_SOURCES = ("engine/cuda/**/*.py", "graph/detection.py", "graph/shapes.py")
_log = logging.getLogger("pydarknet")


class DeviceKernel(NamedTuple):
    name: str
    """The names of the kernel and of its compile-time constants."""
    dispatcher: Any


class KernelLoader:
    def __init__(self, capability: tuple[int, int], cuda_version: object) -> None:
        self._cache = KernelCache(f"{capability} {cuda_version} {version('numba-cuda')}", _SOURCES)
        self._loaded: dict[str, Any] = {}

    def handle_of(self, kernel: DeviceKernel, arguments: Sequence[Any]) -> int:
        """Return the driver's handle. The types of a kernel's arguments never change, so its name identifies it."""
        from cuda.core import ObjectCode

        if kernel.name not in self._loaded:
            stored = self._cache.read(kernel.name) or self._compile(kernel, arguments)
            entry, _, cubin = stored.partition(b"\0")
            library = ObjectCode.from_cubin(cubin)
            self._loaded[kernel.name] = library, library.get_kernel(entry.decode())
        return int(self._loaded[kernel.name][1].handle)

    def _compile(self, kernel: DeviceKernel, arguments: Sequence[Any]) -> bytes:
        _announce()
        [compiled] = kernel.dispatcher.specialize(*arguments).overloads.values()
        stored = compiled.entry_name.encode() + b"\0" + bytes(compiled.library.get_cubin().code)
        self._cache.write(kernel.name, stored)
        return stored


@cache
def _announce() -> None:
    _log.info("Compiling kernels for this GPU. This takes up to a minute, but only the first time.")
