"""Makes the stand-in driver run each kernel's real PTX on the CPU.

This finds wrong results, bad memory accesses and missing barriers. It cannot find races between blocks.
"""

import ctypes
import hashlib
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from pydarknet.support.system import cache_folder
from tests.helpers.ptx.translate import translate

HERE = Path(__file__).parent
ON_LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
ILLEGAL_ADDRESS = 700
_launchers = {}


def compile_ptx(ptx):
    """Return the C function that launches the kernel."""
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    source = translate(ptx).encode()
    library = cache_folder() / "ptx" / f"{hashlib.sha256(source + (HERE / 'runtime.h').read_bytes()).hexdigest()}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-Og", "-w", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "-I", HERE, "-xc", "-", "-o", library, "-lm"], input=source, check=True)
    return ctypes.CDLL(str(library)).launch


@contextmanager
def emulated_gpu():
    from pydarknet.engine.cuda.compiling import KernelLoader

    handle_of = KernelLoader.handle_of

    def load_and_translate(loader, kernel, arguments):
        handle = handle_of(loader, kernel, arguments)
        if handle not in _launchers:
            [ptx] = kernel.dispatcher.specialize(*arguments).inspect_lto_ptx().values()
            _launchers[handle] = compile_ptx(ptx)
        return handle

    @ON_LAUNCH
    def run(handle, shape, parameters):
        faults = _launchers[handle](ctypes.c_void_p(shape), ctypes.c_void_p(parameters))
        return ILLEGAL_ADDRESS if faults else 0

    with launch_hook(run), pytest.MonkeyPatch.context() as patch:
        patch.setattr(KernelLoader, "handle_of", load_and_translate)
        yield


@contextmanager
def launch_hook(function):
    """Have the stand-in driver call `function` for each launch. It returns the driver's status."""
    hook = ctypes.c_void_p.in_dll(ctypes.CDLL("libcuda.so.1"), "on_launch")
    hook.value = ctypes.cast(function, ctypes.c_void_p).value
    try:
        yield
    finally:
        hook.value = None
