"""Emits one step of a product: in each lane, it adds the dot product of two 32-bit words to a total."""

from typing import Any

from llvmlite import ir

from pydarknet.engine.cpu.jit.datatypes import DataType
from pydarknet.engine.cpu.jit.instructions import FMA, InlineAssembly, Instruction, best_instructions
from pydarknet.engine.cpu.jit.intrinsics.base import Value, call_llvm, shuffle


def multiply_add(builder: Any, a: Value, b: Value, c: Value) -> Value:
    return _emit(builder, FMA, c, a, b)


def add_dots(builder: Any, data_type: DataType, total: Value, inputs: Value, weights: Value) -> Value:
    """Emit this processor's instruction for `data_type`, and return the new total.

    `inputs` and `weights` are typed as floats, whatever they hold. For an integer data type, `total` holds int32.
    """
    instruction = best_instructions(total.type.count).get(data_type)
    if instruction is None:
        return _emulate(builder, data_type, total, inputs, weights)
    return _emit(builder, instruction, total, inputs, weights)


def add_words(builder: Any, data_type: DataType, a: Value, b: Value) -> Value:
    """Add the integers that are packed in two vectors of words."""
    return builder.bitcast(builder.add(_as_values(builder, data_type, a), _as_values(builder, data_type, b)), a.type)


def _emit(builder: Any, instruction: Instruction, total: Value, inputs: Value, weights: Value) -> Value:
    code = instruction.code
    if isinstance(code, InlineAssembly):
        arguments = total, inputs, weights
        kind = ir.FunctionType(ir.LiteralStructType([total.type] * 2), [value.type for value in arguments])
        return builder.extract_value(builder.asm(kind, code.text, "=v,=v,0,v,v", arguments, side_effect=False), 0)
    operands = {
        "total": total,
        "inputs": _as_values(builder, instruction.data_type, inputs),
        "weights": _as_values(builder, instruction.data_type, weights),
    }
    name = code.name.format(lanes=total.type.count)
    return call_llvm(builder, name, total.type, *(operands[operand] for operand in code.operands))


def _emulate(builder: Any, data_type: DataType, total: Value, inputs: Value, weights: Value) -> Value:
    """Call slow, portable code in place of an integer instruction that this processor lacks.

    The planner never chooses such an instruction. This lets the tests run the plans of any other processor.
    """
    arguments = total, inputs, weights
    name = f"emulated_dots_{data_type.name}_{total.type.count}"
    if name not in builder.module.globals:
        function = ir.Function(builder.module, ir.FunctionType(total.type, [each.type for each in arguments]), name)
        function.linkage = "internal"
        function.attributes.add("noinline")  # a kernel has hundreds of calls, which would be slow to compile inline
        body = ir.IRBuilder(function.append_basic_block())
        body.ret(_portable_dots(body, data_type, *function.args))
    return builder.call(builder.module.globals[name], arguments)


def _portable_dots(builder: Any, data_type: DataType, total: Value, inputs: Value, weights: Value) -> Value:
    inputs = _as_values(builder, data_type, inputs)
    weights = _as_values(builder, data_type, weights)
    widen_input = builder.zext if data_type.has_unsigned_inputs else builder.sext
    for first in range(data_type.per_word):
        lanes = range(first, inputs.type.count, data_type.per_word)
        x = widen_input(shuffle(builder, inputs, inputs, lanes), total.type)
        w = builder.sext(shuffle(builder, weights, weights, lanes), total.type)
        total = builder.add(total, builder.mul(x, w))
    return total


def _as_values(builder: Any, data_type: DataType, words: Value) -> Value:
    """Reinterpret a vector of words as the values that are packed in them."""
    if not data_type.is_integer:
        return words
    return builder.bitcast(words, ir.VectorType(ir.IntType(data_type.bits), words.type.count * data_type.per_word))
