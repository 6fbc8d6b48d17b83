"""Elementwise arithmetic on blocks."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from pydarknet.engine.cpu.jit import simd
from pydarknet.engine.cpu.jit.intrinsics.base import INT32, BlockType, Definition, Value, Vectors, defines


def _elementwise(function: Any, emit_vector: Callable[..., Value], *patterns: Sequence[Any]) -> None:
    @defines(function, *patterns)
    def define(*kinds: Any) -> Definition:
        block = next(kind for kind in kinds if isinstance(kind, BlockType))

        def spread(builder: Any, kind: Any, value: Value) -> Vectors:
            return block.unpack(builder, value) if kind == block else block.grid(lambda *_: block.splat(builder, value))

        def emit(builder: Any, *values: Value) -> Value:
            grids = [spread(builder, kind, value) for kind, value in zip(kinds, values, strict=True)]
            return block.pack(builder, block.grid(lambda r, c: emit_vector(builder, *(grid[r][c] for grid in grids))))

        return block, emit


def _arithmetic(instruction: str) -> Callable[..., Value]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _power_of_two(builder: Any, rounded: Value) -> Value:
    integers = ir.VectorType(INT32, rounded.type.count)
    exponent = builder.add(builder.bitcast(rounded, integers), integers([127] * integers.count))
    return builder.bitcast(builder.shl(exponent, integers([23] * integers.count)), rounded.type)


_OPERANDS = ((BlockType, BlockType), (BlockType, types.Number), (types.Number, BlockType))
_elementwise(operator.add, _arithmetic("fadd"), *_OPERANDS)
_elementwise(operator.iadd, _arithmetic("fadd"), *_OPERANDS)
_elementwise(operator.sub, _arithmetic("fsub"), *_OPERANDS)
_elementwise(operator.mul, _arithmetic("fmul"), *_OPERANDS)
_elementwise(operator.truediv, _arithmetic("fdiv"), *_OPERANDS)
_elementwise(simd.maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_elementwise(simd.minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_elementwise(simd.where, lambda builder, c, a, b: builder.select(builder.fcmp_ordered("!=", c, c.type(None)), a, b))
_elementwise(simd.power_of_two, _power_of_two)
