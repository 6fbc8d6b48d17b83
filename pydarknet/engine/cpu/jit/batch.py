"""Compiles many kernels at once. Numba holds the GIL, so each core gets a child process.

Every process goes through the same list, and compiles each kernel whose lock is free. The children are optional: if
they leave a kernel uncompiled, the parent compiles it when it loads that kernel.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any

from pydarknet.engine.cpu.jit import loader, store
from pydarknet.engine.cpu.jit.kernel import Kernel
from pydarknet.support.system import memory_limit, usable_cores

_KERNELS_EACH = 4  # with fewer, a child would spend most of its life importing Numba
_BYTES_EACH = 300_000_000
_MOST_CHILDREN = 8
_LOCK_TIMEOUT = 120  # seconds to wait for another process's batch
# The child uses the same module search path as its parent.
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def compile_all(kernels: Iterable[Kernel[Any]]) -> None:
    """Compile the kernels that are not in the cache yet.

    If children do all the work, this process never imports Numba, which saves 120 MB.
    """
    if not (missing := _missing(kernels)):
        return
    store.announce()
    # If several processes get here at the same time, one starts children while the others wait.
    with loader.llvm_lock, store.lock("batch", _LOCK_TIMEOUT) as is_ours, ExitStack() as stack:
        missing = _missing(missing)
        has_compiler = "numba" in sys.modules
        child_count = _process_count(len(missing)) if is_ours else 0
        if has_compiler:
            child_count -= 1  # this process compiles too
        children = []
        for _ in range(child_count):
            with suppress(OSError):
                children.append(_start_child(missing, stack))
        if has_compiler:
            _compile_share(missing)
        for child in children:
            child.wait()


def serve() -> None:
    gc.set_threshold(100_000)  # Numba makes millions of objects, and few of them are garbage
    _compile_share(pickle.load(sys.stdin.buffer))
    os._exit(0)  # a normal exit is slow once Numba is loaded


def _missing(kernels: Iterable[Kernel[Any]]) -> list[Kernel[Any]]:
    return [each for each in dict.fromkeys(kernels) if not (loader.is_loaded(each.name) or store.is_stored(each.name))]


def _compile_share(kernels: list[Kernel[Any]]) -> None:
    for kernel in kernels:
        store.compile_unless_taken(kernel.name, kernel.function)


def _process_count(kernels: int) -> int:
    if getattr(sys, "frozen", False) or not sys.executable:  # the executable is the user's program, not Python
        return 0
    return int(min(usable_cores(), kernels // _KERNELS_EACH, memory_limit() / _BYTES_EACH, _MOST_CHILDREN))


def _start_child(kernels: list[Kernel[Any]], stack: ExitStack) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-c", _CHILD, *map(str, sys.path)]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    stack.callback(child.wait)
    stack.callback(child.kill)  # if the parent is interrupted
    assert child.stdin
    with child.stdin as pipe:
        pickle.dump(kernels, pipe)
    return child
