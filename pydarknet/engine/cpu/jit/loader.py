"""The linker that loads compiled kernels into this process."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from pydarknet.engine.cpu.jit import processor, store

llvm_lock = threading.RLock()
"""This lock is held while compiling or linking."""
if hasattr(os, "register_at_fork"):  # a child must not inherit an unfinished compilation or its file locks
    os.register_at_fork(before=llvm_lock.acquire, after_in_parent=llvm_lock.release, after_in_child=llvm_lock.release)
_addresses: dict[str, int] = {}


def address_of(name: str, function: Callable[..., Any]) -> int:
    """Return the entry point of the kernel called `name`. If it is not in the cache, compile it from `function`."""
    with llvm_lock:
        if name not in _addresses:
            _linker().add_object_file(llvm.ObjectFileRef.from_data(store.object_code(name, function)))
            _linker().finalize_object()
            _addresses[name] = _linker().get_function_address(name)
        return _addresses[name]


def is_loaded(name: str) -> bool:
    return name in _addresses


@cache
def _linker() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), processor.target_machine())
