"""Elementwise arithmetic on blocks."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numba import types

from pydarknet.engine.cpu.jit import simd
from pydarknet.engine.cpu.jit.datatypes import PAIRED_INT16
from pydarknet.engine.cpu.jit.intrinsics.base import (
    BlockType,
    Definition,
    Value,
    Vectors,
    as_integers,
    call_llvm,
    defines,
)
from pydarknet.engine.cpu.jit.intrinsics.dots import add_dots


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
    bits = as_integers(builder, rounded)
    exponent = builder.add(bits, bits.type([127] * bits.type.count))
    return builder.bitcast(builder.shl(exponent, bits.type([23] * bits.type.count)), rounded.type)


def _greater_bits(builder: Any, a: Value, b: Value, intrinsic: str) -> Value:
    bits = as_integers(builder, a)
    greater = call_llvm(builder, f"{intrinsic}.v{a.type.count}i32", bits.type, bits, as_integers(builder, b))
    return builder.bitcast(greater, a.type)


def add_integers(builder: Any, a: Value, b: Value) -> Value:
    return builder.bitcast(builder.add(as_integers(builder, a), as_integers(builder, b)), a.type)


def _subtract_dots(builder: Any, total: Value, a: Value, b: Value) -> Value:
    bits = as_integers(builder, total)
    dots = add_dots(builder, PAIRED_INT16, bits.type(None), a, b)
    return builder.bitcast(builder.sub(bits, dots), total.type)


highest = partial(_greater_bits, intrinsic="smax")
lowest = partial(_greater_bits, intrinsic="umax")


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
_elementwise(simd.add_integers, add_integers)
_elementwise(simd.subtract_dots, _subtract_dots)
_elementwise(simd.highest, highest)
_elementwise(simd.lowest, lowest)
_elementwise(simd.square_root, lambda builder, a: call_llvm(builder, f"sqrt.v{a.type.count}f32", a.type, a))
