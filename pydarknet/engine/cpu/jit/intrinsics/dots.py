"""One step of a product: in each lane, a sum plus the dot product of two 32-bit words."""

from typing import Any

from llvmlite import ir

from pydarknet.engine.cpu.jit import processor
from pydarknet.engine.cpu.jit.datatypes import INT8, INT16, UINT8, DataType
from pydarknet.engine.cpu.jit.intrinsics.base import Value, call_llvm, shuffle


def multiply_add(builder: Any, a: Value, b: Value, c: Value) -> Value:
    return call_llvm(builder, f"fmuladd.v{a.type.count}f32", a.type, a, b, c)


def add_dots(builder: Any, data_type: DataType, total: Value, inputs: Value, weights: Value) -> Value:
    """An integer `total` is a vector of int32. The words are typed as floats, whatever they hold."""
    if not data_type.is_integer:
        return multiply_add(builder, inputs, weights, total)
    bits = 32 * total.type.count
    narrow = ir.VectorType(ir.IntType(32 // data_type.per_word), total.type.count * data_type.per_word)
    factors = [builder.bitcast(words, narrow) for words in (inputs, weights)]
    if data_type != INT8 and processor.has_vnni(bits):
        instruction = "vpdpwssd" if data_type == INT16 else "vpdpbusd"
        encoding = "" if processor.has("avx512vnni") else "{vex} "
        return _assembly(builder, f"{encoding}{instruction} $4, $3, $0", total, inputs, weights)
    if data_type == INT16 and processor.has("avx512bw" if bits == 512 else "avx2"):
        return _assembly(builder, "vpmaddwd $4, $3, $1; vpaddd $1, $0, $0", total, inputs, weights)
    if data_type == INT8 and bits == 128 and processor.has("dotprod"):
        return call_llvm(builder, "aarch64.neon.sdot.v4i32.v16i8", total.type, total, *factors)
    return _add_dots_slowly(builder, data_type, total, *factors)


def _assembly(builder: Any, code: str, total: Value, inputs: Value, weights: Value) -> Value:
    """$0 is the total, $1 a spare register, $3 the inputs and $4 the weights.

    Given intrinsics, LLVM shortens the chain of additions, which a tile has no need of: on Intel it splits vpdpwssd in
    two, at half the speed, and it holds vpmaddwd's products until they spill.
    """
    arguments = total, inputs, weights
    kind = ir.FunctionType(ir.LiteralStructType([total.type] * 2), [value.type for value in arguments])
    return builder.extract_value(builder.asm(kind, code, "=v,=v,0,v,v", arguments, side_effect=False), 0)


def _add_dots_slowly(builder: Any, data_type: DataType, total: Value, inputs: Value, weights: Value) -> Value:
    """What those instructions do. No plan would choose it, but with it any processor can test every other's plans."""
    widen_input = builder.zext if data_type == UINT8 else builder.sext
    for first in range(data_type.per_word):
        lanes = range(first, inputs.type.count, data_type.per_word)
        x = widen_input(shuffle(builder, inputs, inputs, lanes), total.type)
        w = builder.sext(shuffle(builder, weights, weights, lanes), total.type)
        total = builder.add(total, builder.mul(x, w))
    return total
