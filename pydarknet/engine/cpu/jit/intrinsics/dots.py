"""One step of a product: in each lane, a sum plus the dot product of two 32-bit words."""

from typing import Any

from llvmlite import ir

from pydarknet.engine.cpu.jit import processor
from pydarknet.engine.cpu.jit.intrinsics.base import Value, as_integers, call_llvm, shuffle
from pydarknet.engine.cpu.jit.numbers import INT8, INT16, UINT8, Number

_PAIRWISE = {128: ("sse2", "sse2.pmadd.wd"), 256: ("avx2", "avx2.pmadd.wd"), 512: ("avx512bw", "avx512.pmaddw.d.512")}


def multiply_add(builder: Any, a: Value, b: Value, c: Value) -> Value:
    return call_llvm(builder, f"fmuladd.v{a.type.count}f32", a.type, a, b, c)


def add_dots(builder: Any, number: Number, total: Value, inputs: Value, weights: Value) -> Value:
    """An integer `total` is a vector of int32. The words are typed as floats, whatever they hold."""
    if not number.is_integer:
        return multiply_add(builder, inputs, weights, total)
    bits = 32 * total.type.count
    narrow = ir.VectorType(ir.IntType(32 // number.per_word), total.type.count * number.per_word)
    factors = [builder.bitcast(words, narrow) for words in (inputs, weights)]
    if number != INT8 and processor.has_vnni(bits):
        name = "vpdpwssd" if number == INT16 else "vpdpbusd"
        words = (as_integers(builder, words) for words in (inputs, weights))
        return call_llvm(builder, f"x86.avx512.{name}.{bits}", total.type, total, *words)
    if number == INT16 and processor.has(_PAIRWISE[bits][0]):
        return builder.add(total, call_llvm(builder, f"x86.{_PAIRWISE[bits][1]}", total.type, *factors))
    if number == INT8 and bits == 128 and processor.has("dotprod"):
        return call_llvm(builder, "aarch64.neon.sdot.v4i32.v16i8", total.type, total, *factors)
    return _add_dots_slowly(builder, number, total, *factors)


def _add_dots_slowly(builder: Any, number: Number, total: Value, inputs: Value, weights: Value) -> Value:
    """What those instructions do. No plan would choose it, but with it any processor can test every other's plans."""
    widen_input = builder.zext if number == UINT8 else builder.sext
    for first in range(number.per_word):
        lanes = range(first, inputs.type.count, number.per_word)
        x = widen_input(shuffle(builder, inputs, inputs, lanes), total.type)
        w = builder.sext(shuffle(builder, weights, weights, lanes), total.type)
        total = builder.add(total, builder.mul(x, w))
    return total
