"""Compiles the training kernels with Numba, and caches them on disk.

Numba's `cache=True` is not used. It misses a change in another source file, it does not detect a damaged file, two
processes can overwrite each other's entries, and its folder can be chosen only for the whole process. So Numba only
serialises the kernels, and this module stores each one in a file of its own, with a checksum.
"""

import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite
import numba
import numpy as np
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from pydarknet.support.system import cache_folder
from pydarknet.support.writing import atomic_write

_Function = TypeVar("_Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_SOURCES = ("train/**/*.py", "graph/shapes.py")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger("pydarknet")


def jit(function: _Function) -> _Function:
    """Compile `function` on its first call, or load it from the cache. It runs without the GIL."""
    # Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
    kernel = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})(function)
    kernel._cache = _TrainingKernelCache(function)  # noqa: SLF001
    return kernel


def _code_version() -> str:
    """Return a hash of the kernel sources, the compiler's version and its settings."""
    versions = [sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__]
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    digest = hashlib.sha256(repr((versions, settings)).encode())
    for pattern in _SOURCES:
        for source in sorted(_PACKAGE.glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


_CODE_VERSION = _code_version()  # computed on import, so that it describes the code that this process runs


class _TrainingKernelCache(NullCache):  # type: ignore[misc]
    """The cache of one function. Numba calls it for each new combination of argument types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the stored kernel, or None if its file is missing or damaged."""
        target_context.refresh()
        path = self._path(signature, target_context.codegen())
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        payload = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] != _checksum(path, payload):
            return None
        return CompileResult._rebuild(target_context, *pickle.loads(payload))  # noqa: SLF001

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses that are valid only in this process
            return
        path = self._path(signature, compiled.codegen)
        payload = serialize.dumps(compiled._reduce())  # noqa: SLF001
        try:
            with atomic_write(path) as file:
                file.write(_checksum(path, payload) + payload)
        except OSError as error:
            _warn_once_uncached(error.strerror)

    def _path(self, signature: Any, codegen: Any) -> Path:
        argument_types, _ = sigutils.normalize_signature(signature)
        processor = codegen.magic_tuple()
        key = repr((self._name, [*map(str, argument_types)], processor))
        return cache_folder() / "training-kernels" / _CODE_VERSION / hashlib.sha256(key.encode()).hexdigest()[:32]


def _checksum(path: Path, payload: bytes) -> bytes:
    """The checksum covers the file's name too, so that one kernel is never loaded in place of another."""
    return hashlib.sha256(f"{_CODE_VERSION}/{path.name}".encode() + payload).digest()


@cache
def _warn_once_uncached(reason: str) -> None:
    _log.warning(
        "warning: The compiled training kernels cannot be saved in %s (%s), so every run will compile them again. "
        "Set PYDARKNET_CACHE to a writable folder.",
        cache_folder(),
        reason,
    )
