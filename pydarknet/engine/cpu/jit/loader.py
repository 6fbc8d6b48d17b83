"""The cache of compiled kernels, and the linker that loads them.

We keep object code ourselves because Numba's own cache misses a change in another file, takes no care over
concurrent or damaged writes, and needs Numba imported and warmed up, which takes longer than detecting does.
"""

import hashlib
import logging
import os
import threading
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from pydarknet.errors import DarknetWarning
from pydarknet.support.system import cache_folder
from pydarknet.support.writing import atomic_write

_PACKAGE = Path(__file__).parents[3]
_SOURCES = ("engine/cpu/jit/**/*.py", "engine/cpu/kernels/*.py", "graph/detection.py", "graph/shapes.py")
_DIGEST_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger("pydarknet")
_addresses: dict[str, int] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a half-done compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def host_features() -> str:
    """LLVM's list of what this processor has and lacks, such as "+avx2,-avx512f"."""
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some systems do not tell
        return ""


def address_of(name: str, function: Callable[..., Any]) -> int:
    """The entry point of the kernel called `name`, compiled from `function` unless the cache has it."""
    with _lock:
        if name not in _addresses:
            path = cache_folder() / "kernels" / _version() / f"{name}.o"
            code = _read(path) or _compile(name, function, path)
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[name] = _engine().get_function_address(name)
        return _addresses[name]


@cache
def _version() -> str:
    """A name for everything that the machine code depends on: our sources and this processor."""
    digest = hashlib.sha256(f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {host_features()}".encode())
    for pattern in _SOURCES:
        for source in sorted(_PACKAGE.glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"  # what LLVM's JIT linker expects
    return target.create_target_machine(llvm.get_host_cpu_name(), host_features(), opt=3, reloc=relocation, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum = stored[:_DIGEST_BYTES]
    code = stored[_DIGEST_BYTES:]
    return code if checksum == _checksum(path, code) else None


def _compile(name: str, function: Callable[..., Any], path: Path) -> bytes:
    _announce()
    from pydarknet.engine.cpu.jit.compiler import compile_object

    code = compile_object(function, name, _machine())
    try:
        with atomic_write(path) as file:
            file.write(_checksum(path, code) + code)
    except OSError as error:
        _warn_uncached(error.strerror)
    return code


@cache
def _announce() -> None:
    _log.info("Compiling kernels for this processor. It takes some seconds, and only once.")


@cache
def _warn_uncached(reason: str) -> None:
    message = f"cannot save compiled kernels in {cache_folder()} ({reason}), so every run will compile them again."
    warnings.warn(f"{message} Set PYDARKNET_CACHE to a writable folder.", DarknetWarning, stacklevel=2)
