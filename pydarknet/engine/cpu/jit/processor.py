"""The features of this processor, and the LLVM target that compiles for it."""

from functools import cache
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm


@cache
def _features() -> str:
    """Return the features in LLVM's notation, such as "+avx2,-avx512f"."""
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # some systems do not report their features
        features = llvm.FeatureMap()
    if _has_arm_dot_product():  # LLVM does not detect it
        features["dotprod"] = True
    return features.flatten()


def _has_arm_dot_product() -> bool:
    """Ask NumPy, which tests the processor on every system.

    `np.show_config` does not help: it lists only the features that NumPy has code for, which depends on its version.
    """
    return bool(import_module("numpy._core._multiarray_umath").__cpu_features__.get("ASIMDDP"))


def has(feature: str) -> bool:
    return f"+{feature}" in _features().split(",")


def is_amd() -> bool:
    return has("sse4a")


def identity() -> str:
    """Return a description of everything about this processor that machine code depends on."""
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {_features()}"


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"  # what LLVM's JIT linker expects
    return target.create_target_machine(llvm.get_host_cpu_name(), _features(), opt=3, reloc=relocation, jit=True)
