"""Atomic counters, spin waits, calls to C functions, and a thread's floating-point mode."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pydarknet.engine.cpu.jit import simd
from pydarknet.engine.cpu.jit.intrinsics.base import INT32, WORD, Definition, Value, call_llvm, defines

_MACHINE = platform.machine().lower()
_IS_X86 = _MACHINE in ("x86_64", "amd64")
_IS_ARM = _MACHINE in ("aarch64", "arm64")
_FLUSH_TO_ZERO_AND_DENORMALS_ARE_ZERO = 0x8040


@defines(simd.fetch_add)
def _fetch_add(*_: Any) -> Definition:
    return types.int64, lambda builder, counter, amount: builder.atomic_rmw("add", counter, amount, "acq_rel")


@defines(simd.peek)
def _peek(_: Any) -> Definition:
    return types.int64, lambda builder, counter: builder.load_atomic(counter, "acquire", 8)


@defines(simd.pause)
def _pause() -> Definition:
    def emit(builder: Any) -> None:
        if _IS_X86:
            call_llvm(builder, "x86.sse2.pause", ir.VoidType())
        elif _IS_ARM:
            call_llvm(builder, "aarch64.isb", ir.VoidType(), INT32(15))  # `yield` takes no time on most cores

    return types.none, emit


@defines(simd.call)
def _call(*_: Any) -> Definition:
    def emit(builder: Any, function: Value, *words: Value) -> None:
        builder.call(builder.inttoptr(function, ir.FunctionType(ir.VoidType(), [WORD, WORD]).as_pointer()), words)

    return types.none, emit


def _control_register(builder: Any, instruction: str, mode: Value) -> Value:
    slot = cgutils.alloca_once_value(builder, mode)
    if _IS_X86:
        call_llvm(builder, f"x86.sse.{instruction}", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
    return builder.load(slot)


@defines(simd.flush_denormals)
def _flush_denormals() -> Definition:
    def emit(builder: Any) -> Value:
        old = _control_register(builder, "stmxcsr", INT32(0))
        _control_register(builder, "ldmxcsr", builder.or_(old, INT32(_FLUSH_TO_ZERO_AND_DENORMALS_ARE_ZERO)))
        return old

    return types.int32, emit


@defines(simd.restore_denormals)
def _restore_denormals(_: Any) -> Definition:
    def emit(builder: Any, mode: Value) -> None:
        _control_register(builder, "ldmxcsr", mode)

    return types.none, emit
