"""Compiles a kernel's Python function to machine code that has a C entry point and does not need Numba to run."""

import typing
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from pydarknet.engine.cpu.jit import simd
from pydarknet.engine.cpu.jit.intrinsics.base import FLOAT, WORD, PointerType
from pydarknet.errors import DarknetError


class _IrLibrary(JITCodeLibrary):  # type: ignore[misc]
    """We generate machine code from the optimised IR ourselves. Numba's own copy would take as long again."""

    def _finalize_final_module(self) -> None:
        optimized: Any = self._final_module  # type: ignore[has-type]
        self._final_module = optimized.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM emits no code for these
        super()._finalize_final_module()
        self._final_module = optimized


class _IrCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target_context: Any, _library: None, *arguments: Any) -> None:
        super().__init__(typing_context, target_context, _IrLibrary(target_context.codegen(), "kernel"), *arguments)


_OPTIONS = {
    "error_model": "numpy",
    "boundscheck": False,
    "debug": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": _IrCompiler,
}


def compile_object(function: Callable[..., Any], symbol: str, machine: Any) -> bytes:
    """Return object code that defines `void symbol(int64 *arguments, int64 *bases)`."""
    return machine.emit_object(compile_module(function, symbol))


def compile_module(function: Callable[..., Any], symbol: str) -> Any:
    if numba.config.DISABLE_JIT:
        raise DarknetError("pydarknet must compile its kernels, but NUMBA_DISABLE_JIT is set. Unset it for one run.")
    while simd.helpers:
        register_jitable(forceinline=True, **_OPTIONS)(simd.helpers.pop())
    hints = typing.get_type_hints(function)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    jitted = numba.njit(signature, no_cpython_wrapper=True, **_OPTIONS)(function)
    name = jitted.overloads[signature].fndesc.llvm_func_name
    module = llvm.parse_assembly(jitted.inspect_llvm(signature))
    module.link_in(llvm.parse_assembly(str(_entry_point(symbol, name, signature))))
    for value in (*module.functions, *module.global_variables):
        if value.name != symbol and not value.is_declaration:
            value.linkage = "internal"
    return module


def _numba_type(hint: Any) -> Any:
    if issubclass(hint, simd.Pointer):
        return PointerType(hint)
    if issubclass(hint, tuple):
        return types.BaseTuple.from_types([_numba_type(field) for field in typing.get_type_hints(hint).values()], hint)
    return {int: types.int64, float: types.float64}[hint]


def _entry_point(symbol: str, kernel: str, signature: tuple[Any, ...]) -> Any:
    """Build the C function that unpacks an array of words and calls the kernel.

    Numba passes tuples member by member, so the kernel's arguments are our words, after two arguments of Numba's own.
    """
    module = ir.Module()
    kind = cpu_target.target_context.call_conv.get_function_type(types.none, signature)
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [WORD.as_pointer()] * 2), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    words, bases = entry.args
    arguments = [builder.alloca(parameter.pointee) for parameter in kind.args[:2]]
    for index, parameter in enumerate(kind.args[2:]):
        word = builder.load(builder.gep(words, [WORD(index)]))
        if parameter in (FLOAT.as_pointer(), WORD.as_pointer()):
            base = builder.gep(bases, [builder.and_(word, WORD(simd.BASE_MASK))])
            word = builder.add(word, builder.load(base))
        arguments.append(
            builder.inttoptr(word, parameter) if parameter.is_pointer else builder.bitcast(word, parameter)
        )
    builder.call(ir.Function(module, kind, kernel), arguments)
    builder.ret_void()
    return module
