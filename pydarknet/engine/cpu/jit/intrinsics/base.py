"""The Numba types that kernels use, and the decorator that implements a function of `simd`.

A definition takes the Numba types of the arguments, and returns the result's type and a function that emits the code.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, typeof_impl

from pydarknet.engine.cpu.jit import simd

Value: TypeAlias = Any
Vectors: TypeAlias = list[list[Value]]
Definition: TypeAlias = tuple[Any, Callable[..., Value]]

FLOAT = ir.FloatType()
INT32 = ir.IntType(32)
WORD = ir.IntType(64)


class PointerType(types.CPointer):  # type: ignore[misc]
    """A subclass of Numba's pointer type, so that the `+` defined here does not affect other Numba code."""

    def __init__(self, kind: type[simd.Pointer]) -> None:
        super().__init__(numba.from_dtype(kind.element))
        self.name = kind.__name__


class StaticType(types.Dummy):  # type: ignore[misc]
    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(repr(value))


class BlockType(types.Type):  # type: ignore[misc]
    def __init__(self, layout: simd.Layout) -> None:
        self.layout = layout
        self.vector = ir.VectorType(FLOAT, layout.lanes)
        self.llvm = ir.ArrayType(self.vector, layout.rows * layout.columns)
        super().__init__(f"Block{layout.rows}x{layout.columns}x{layout.lanes}")

    def grid(self, make: Callable[[int, int], Value]) -> Vectors:
        return [[make(row, column) for column in range(self.layout.columns)] for row in range(self.layout.rows)]

    def unpack(self, builder: Any, block: Value) -> Vectors:
        return self.grid(lambda row, column: builder.extract_value(block, row * self.layout.columns + column))

    def pack(self, builder: Any, grid: Vectors) -> Value:
        return cgutils.pack_array(builder, [vector for row in grid for vector in row])

    def splat(self, builder: Any, scalar: Value) -> Value:
        if isinstance(scalar.type, ir.IntType):
            scalar = builder.sitofp(scalar, FLOAT)
        first = builder.insert_element(self.vector(ir.Undefined), builder.fptrunc(scalar, FLOAT), INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(INT32, self.layout.lanes)(None))

    def read(self, builder: Any, at: Value, offset: Value) -> Value:
        return builder.load(builder.bitcast(builder.gep(at, [offset]), self.vector.as_pointer()), align=4)


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, block.llvm)


register_model(PointerType)(models.PointerModel)
register_model(StaticType)(models.OpaqueModel)
typeof_impl.register(simd.Static)(lambda value, _: StaticType(value))
lower_constant(StaticType)(lambda context, *_: context.get_dummy_value())


def defines(function: Any, *patterns: Sequence[Any]) -> Callable[[Callable[..., Definition | None]], Any]:
    """Register a definition for calls of `function`. For an operator, `patterns` limits the operand types."""

    def register(define: Callable[..., Any]) -> Any:
        def matches(arguments: Sequence[Any]) -> bool:
            return not patterns or any(all(map(isinstance, arguments, pattern)) for pattern in patterns)

        @infer_global(function, typing_key=function)
        class Template(AbstractTemplate):  # type: ignore[misc]
            def generic(self, arguments: Sequence[Any], keywords: Any) -> Any:
                return define(*arguments)[0](*arguments) if matches(arguments) and not keywords else None

        def lower(context: Any, builder: Any, call: Any, values: Sequence[Value]) -> Value:
            result = define(*call.args)[1](builder, *values)
            return context.get_dummy_value() if result is None else result

        for pattern in patterns or [[types.VarArg(types.Any)]]:
            lower_builtin(function, *pattern)(lower)
        return define

    return register


def as_integers(builder: Any, vector: Value) -> Value:
    """Reinterpret a vector of floats as a vector of int32."""
    return builder.bitcast(vector, ir.VectorType(INT32, vector.type.count))


def shuffle(builder: Any, a: Value, b: Value, lanes: Sequence[int]) -> Value:
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))([*lanes]))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Value) -> Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)
