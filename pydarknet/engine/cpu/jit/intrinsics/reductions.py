"""Reduces the lanes of each row to one value, and broadcasts such values back to rows."""

from collections.abc import Callable
from typing import Any

from pydarknet.engine.cpu.jit import simd
from pydarknet.engine.cpu.jit.intrinsics.arithmetic import add_integers, highest, lowest
from pydarknet.engine.cpu.jit.intrinsics.base import BlockType, Definition, StaticType, Value, defines, shuffle

_QUAD = 4  # shuffles are cheapest within groups of this many lanes


def _reduction(function: Any, combine: Callable[[Any, Value, Value], Value]) -> None:
    """Define a reduction of four rows. They share their shuffles, so they cost about as much as two separate rows."""

    @defines(function)
    def define(column: BlockType) -> Definition:
        lanes = column.layout.lanes
        assert column.layout.rows == _QUAD <= lanes
        result = BlockType(simd.Layout(1, 1, _QUAD))

        def emit(builder: Any, value: Value) -> Value:
            def merge(a: Value, b: Value, pattern: tuple[int, ...], apart: int) -> Value:
                first = [quad + lane for quad in range(0, lanes, _QUAD) for lane in pattern]
                second = [lane + apart for lane in first]
                return combine(builder, shuffle(builder, a, b, first), shuffle(builder, a, b, second))

            [a], [b], [c], [d] = column.unpack(builder, value)
            alternate = (0, lanes, 1, lanes + 1)
            vector = merge(merge(a, b, alternate, 2), merge(c, d, alternate, 2), (0, 1, lanes, lanes + 1), 2)
            while (half := vector.type.count // 2) >= _QUAD:
                halves = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
                vector = combine(builder, *halves)
            return result.pack(builder, [[vector]])

        return result, emit


_reduction(simd.row_sums, lambda builder, a, b: builder.fadd(a, b))
_reduction(simd.row_integer_sums, add_integers)
_reduction(simd.row_highest, highest)
_reduction(simd.row_lowest, lowest)


@defines(simd.spread)
def _spread(layout: StaticType, short: BlockType) -> Definition:
    block = BlockType(layout.value)

    def emit(builder: Any, _: Value, value: Value) -> Value:
        [[vector]] = short.unpack(builder, value)
        rows = block.grid(lambda row, _: shuffle(builder, vector, vector, [row] * block.layout.lanes))
        return block.pack(builder, rows)

    return block, emit
