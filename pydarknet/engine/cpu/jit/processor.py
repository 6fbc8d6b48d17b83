"""What LLVM knows of the processor that it compiles for."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np


@cache
def _features() -> str:
    """Such as "+avx2,-avx512f"."""
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # some systems do not tell
        features = llvm.FeatureMap()
    extensions = np.show_config("dicts").get("SIMD Extensions", {})
    if "ASIMDDP" in (*extensions.get("baseline", ()), *extensions.get("found", ())):  # LLVM does not look for it
        features["dotprod"] = True
    return features.flatten()


def has(feature: str) -> bool:
    return f"+{feature}" in _features().split(",")


def is_amd() -> bool:
    return has("sse4a")


def has_vnni(bits: int) -> bool:
    """Whether vectors of that size have x86's integer dot products."""
    return (has("avx512vnni") and has("avx512vl")) or (has("avxvnni") and bits <= 256)


def identity() -> str:
    """All that machine code depends on."""
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {_features()}"


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"  # what LLVM's JIT linker expects
    return target.create_target_machine(llvm.get_host_cpu_name(), _features(), opt=3, reloc=relocation, jit=True)
