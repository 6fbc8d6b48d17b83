"""Compiles each CPU kernel once, even if several processes need it at the same time."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from pydarknet.engine.cpu.jit import processor
from pydarknet.support.kernel_cache import KernelCache

_SOURCES = ("engine/cpu/jit/**/*.py", "engine/cpu/kernels/*.py", "graph/detection.py", "graph/shapes.py")
_LOCK_TIMEOUT = 60  # seconds to wait for another process's kernel; that process may have been stopped
_log = logging.getLogger("pydarknet")


def object_code(name: str, function: Callable[..., Any]) -> bytes:
    """Return a kernel's object code from the cache. If it is missing, wait for another process or compile it here."""
    if code := _cache().read(name):
        return code
    announce()
    with lock(name, _LOCK_TIMEOUT):
        return _cache().read(name) or _compile(name, function)


def compile_unless_taken(name: str, function: Callable[..., Any]) -> None:
    with lock(name) as is_ours:
        if is_ours and not is_stored(name):
            _compile(name, function)


def is_stored(name: str) -> bool:
    return _cache().read(name) is not None


@contextmanager
def lock(name: str, seconds: float = 0) -> Iterator[bool]:
    """Try to take a lock, and yield whether that succeeded.

    The lock only prevents duplicate work, so the caller may continue without it.
    """
    from filelock import FileLock

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_cache().folder / "locks" / name, timeout=seconds))
        except (OSError, NotImplementedError):  # it is taken, or the folder is not writable or has no locking
            is_held = False
        else:
            is_held = True
        yield is_held


@cache
def announce() -> None:
    _log.info("Compiling kernels for this processor. This takes several seconds, but only the first time.")


@cache
def _cache() -> KernelCache:
    return KernelCache(processor.identity(), _SOURCES)


def _compile(name: str, function: Callable[..., Any]) -> bytes:
    from pydarknet.engine.cpu.jit.compiler import compile_object

    code = compile_object(function, name, processor.target_machine())
    _cache().write(name, code)
    return code
