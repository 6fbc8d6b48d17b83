"""The disk cache of compiled kernels, which all of a user's processes share.

Numba's own cache is not used. It misses a change in another file, and does not guard against concurrent or damaged
writes. It also needs Numba to be imported and initialised, which takes longer than a detection.
"""

import hashlib
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydarknet.engine.cpu.jit import processor
from pydarknet.errors import DarknetWarning
from pydarknet.support.system import cache_folder
from pydarknet.support.writing import atomic_write

_PACKAGE = Path(__file__).parents[3]
_SOURCES = ("engine/cpu/jit/**/*.py", "engine/cpu/kernels/*.py", "graph/detection.py", "graph/shapes.py")
_DIGEST_BYTES = hashlib.sha256().digest_size
_LOCK_TIMEOUT = 60  # seconds to wait for another process's kernel; that process may have been stopped
_log = logging.getLogger("pydarknet")


def object_code(name: str, function: Callable[..., Any]) -> bytes:
    """Return a kernel's object code from the cache. If it is missing, wait for another process or compile it here."""
    if code := _read(name):
        return code
    announce()
    with lock(name, _LOCK_TIMEOUT):
        return _read(name) or _compile(name, function)


def compile_unless_taken(name: str, function: Callable[..., Any]) -> None:
    with lock(name) as is_ours:
        if is_ours and not is_stored(name):
            _compile(name, function)


def is_stored(name: str) -> bool:
    return _read(name) is not None


@contextmanager
def lock(name: str, seconds: float = 0) -> Iterator[bool]:
    """Try to take a lock, and yield whether that succeeded.

    The lock only prevents duplicate work, so the caller may continue without it.
    """
    from filelock import FileLock

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_folder() / "locks" / name, timeout=seconds))
        except (OSError, NotImplementedError):  # it is taken, or the folder is not writable or has no locking
            is_held = False
        else:
            is_held = True
        yield is_held


@cache
def announce() -> None:
    _log.info("Compiling kernels for this processor. This takes several seconds, but only the first time.")


def _folder() -> Path:
    return cache_folder() / "kernels" / _version()


@cache
def _version() -> str:
    """Return a hash of everything that the machine code depends on: the kernel sources and this processor."""
    digest = hashlib.sha256(processor.identity().encode())
    for pattern in _SOURCES:
        for source in sorted(_PACKAGE.glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(name: str) -> bytes | None:
    try:
        stored = (_folder() / f"{name}.o").read_bytes()
    except OSError:
        return None
    checksum = stored[:_DIGEST_BYTES]
    code = stored[_DIGEST_BYTES:]
    return code if checksum == _checksum(name, code) else None


def _compile(name: str, function: Callable[..., Any]) -> bytes:
    from pydarknet.engine.cpu.jit.compiler import compile_object

    code = compile_object(function, name, processor.target_machine())
    try:
        with atomic_write(_folder() / f"{name}.o") as file:
            file.write(_checksum(name, code) + code)
    except OSError as error:
        _warn_uncached(error.strerror)
    return code


@cache
def _warn_uncached(reason: str) -> None:
    message = (
        f"Compiled kernels cannot be saved in {cache_folder()} ({reason}), so every run will compile them again. "
        "Set PYDARKNET_CACHE to a writable folder."
    )
    warnings.warn(message, DarknetWarning, stacklevel=2)
