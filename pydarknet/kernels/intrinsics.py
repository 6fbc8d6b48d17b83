"""The Numba types and LLVM code behind `simd`.

A definition takes the Numba types of the arguments, and returns the result's type and a function that emits the code.
"""

import operator
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, typeof_impl

from pydarknet.kernels import simd
from pydarknet.kernels.linear import apply_matrix

Value: TypeAlias = Any
Grid: TypeAlias = list[list[Value]]
Definition: TypeAlias = tuple[Any, Callable[..., Value]]

FLOAT, INT32, WORD = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_MACHINE = platform.machine().lower()
_IS_X86, _IS_ARM = _MACHINE in ("x86_64", "amd64"), _MACHINE in ("aarch64", "arm64")
_FLUSH_TO_ZERO_AND_DENORMALS_ARE_ZERO = 0x8040


class PointerType(types.CPointer):  # type: ignore[misc]
    """Numba's own pointer, under a type of ours so that nobody else's gains a `+`."""

    def __init__(self, kind: type[simd.Pointer]) -> None:
        super().__init__(numba.from_dtype(kind.element))
        self.name = kind.__name__


class StaticType(types.Dummy):  # type: ignore[misc]
    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(repr(value))


class BlockType(types.Type):  # type: ignore[misc]
    def __init__(self, layout: simd.Layout) -> None:
        self.layout, self.vector = layout, ir.VectorType(FLOAT, layout.lanes)
        self.llvm = ir.ArrayType(self.vector, layout.rows * layout.columns)
        super().__init__(f"Block{layout.rows}x{layout.columns}x{layout.lanes}")

    def grid(self, make: Callable[[int, int], Value]) -> Grid:
        return [[make(row, column) for column in range(self.layout.columns)] for row in range(self.layout.rows)]

    def unpack(self, builder: Any, block: Value) -> Grid:
        return self.grid(lambda row, column: builder.extract_value(block, row * self.layout.columns + column))

    def pack(self, builder: Any, grid: Grid) -> Value:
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


def _defines(function: Any, *patterns: Sequence[Any]) -> Callable[[Callable[..., Definition | None]], Any]:
    """Register a definition for calls of `function`; for an operator, only those that match a pattern."""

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


def _llvm(builder: Any, name: str, result: Any, *arguments: Value) -> Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _multiply_add(builder: Any, a: Value, b: Value, c: Value) -> Value:
    return _llvm(builder, f"fmuladd.v{a.type.count}f32", a.type, a, b, c)


# Pointers


@_defines(operator.add, (PointerType, types.Integer))
@_defines(operator.iadd, (PointerType, types.Integer))
def _advance(pointer: Any, elements: Any) -> Definition:
    return pointer, lambda builder, at, count: builder.gep(at, [count])


def _from_address(kind: type[simd.Pointer], element: Any) -> None:
    _defines(kind)(lambda _: (PointerType(kind), lambda builder, word: builder.inttoptr(word, element.as_pointer())))


_from_address(simd.Floats, FLOAT)
_from_address(simd.Ints, WORD)
_from_address(simd.Bytes, ir.IntType(8))


@_defines(simd.spaced)
def _spaced(layout: StaticType, pointer: Any, _: Any) -> Definition:
    def emit(builder: Any, _: Value, at: Value, step: Value) -> Value:
        rows = [builder.gep(at, [builder.mul(step, WORD(row))]) for row in range(layout.value.rows)]
        return cgutils.pack_array(builder, rows)

    return types.UniTuple(pointer, layout.value.rows), emit


@_defines(simd.with_row)
def _with_row(pointers: Any, *_: Any) -> Definition:
    def emit(builder: Any, rows: Value, index: Value, at: Value) -> Value:
        old = enumerate(cgutils.unpack_tuple(builder, rows))
        new = [builder.select(builder.icmp_signed("==", index, WORD(row)), at, kept) for row, kept in old]
        return cgutils.pack_array(builder, new)

    return pointers, emit


# Elementwise arithmetic


def _elementwise(function: Any, emit_vector: Callable[..., Value], *patterns: Sequence[Any]) -> None:
    @_defines(function, *patterns)
    def define(*kinds: Any) -> Definition:
        block = next(kind for kind in kinds if isinstance(kind, BlockType))

        def spread(builder: Any, kind: Any, value: Value) -> Grid:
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


# Moving blocks


@_defines(simd.fill)
def _fill(layout: StaticType, _: Any) -> Definition:
    block = BlockType(layout.value)
    return block, lambda builder, _, value: block.pack(builder, block.grid(lambda *_: block.splat(builder, value)))


def _extent(layout: simd.Layout, given: Sequence[Value]) -> list[Value]:
    """`down`, `across`, `rows` and `columns`, with the defaults filled in."""
    return [*given, *map(WORD, (0, layout.lanes, layout.rows, layout.columns)[len(given) :])]


@_defines(simd.load)
def _load(layout: StaticType, *_: Any) -> Definition:
    block = BlockType(layout.value)

    def emit(builder: Any, _: Value, at: Value, *given: Value) -> Value:
        down, across, rows, columns = _extent(block.layout, given)

        def offset(index: int, count: Value, step: Value) -> Value:
            return builder.select(builder.icmp_signed("<", WORD(index), count), builder.mul(step, WORD(index)), WORD(0))

        def read(row: int, column: int) -> Value:
            return block.read(builder, builder.gep(at, [offset(row, rows, down)]), offset(column, columns, across))

        return block.pack(builder, block.grid(read))

    return block, emit


@_defines(simd.store)
def _store(block: BlockType, *_: Any) -> Definition:
    def emit(builder: Any, value: Value, at: Value, *given: Value) -> None:
        down, across, rows, columns = _extent(block.layout, given)
        for row, vectors in enumerate(block.unpack(builder, value)):
            with builder.if_then(builder.icmp_signed("<", WORD(row), rows), likely=True):
                cell = builder.gep(at, [builder.mul(down, WORD(row))])
                for column, vector in enumerate(vectors):
                    with builder.if_then(builder.icmp_signed("<", WORD(column), columns), likely=True):
                        builder.store(vector, builder.bitcast(cell, block.vector.as_pointer()), align=4)
                    cell = builder.gep(cell, [across])

    return types.none, emit


@_defines(simd.load_patch)
def _load_patch(layout: StaticType, *_: Any) -> Definition:
    block = BlockType(layout.value)

    def emit(builder: Any, _: Value, source: Value, top: Value, left: Value, channel: Value, zeros: Value) -> Value:
        data, height, width, _, pitch = cgutils.unpack_tuple(builder, source)

        def read(row: int, column: int) -> Value:
            # Nothing here but `channel` changes in a loop over channels, so LLVM works the pointers out before it.
            y, x = builder.add(top, WORD(row)), builder.add(left, WORD(column))
            inside = builder.and_(builder.icmp_unsigned("<", y, height), builder.icmp_unsigned("<", x, width))
            line = builder.gep(data, [builder.mul(y, builder.mul(width, pitch))])
            return block.read(
                builder, builder.select(inside, builder.gep(line, [builder.mul(x, pitch)]), zeros), channel
            )

        return block.pack(builder, block.grid(read))

    return block, emit


@_defines(simd.transpose)
def _transpose(block: BlockType) -> Definition:
    lanes, half = block.layout.lanes, block.layout.lanes // 2
    masks = [[start + lane // 2 + lane % 2 * lanes for lane in range(lanes)] for start in (0, half)]

    def emit(builder: Any, value: Value) -> Value:
        rows = [vector for [vector] in block.unpack(builder, value)]
        for _ in range(half.bit_length()):  # perfect shuffles, as many as there are bits in an index
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, ir.VectorType(INT32, lanes)(mask)) for a, b in pairs for mask in masks]
        return block.pack(builder, [rows])

    return block, emit


@_defines(simd.permute)
def _permute(block: BlockType, order: StaticType) -> Definition:
    mask = ir.VectorType(INT32, block.layout.lanes)(order.value.lanes)

    def emit(builder: Any, value: Value, _: Value) -> Value:
        grid = block.unpack(builder, value)
        return block.pack(builder, [[builder.shuffle_vector(vector, vector, mask) for vector in row] for row in grid])

    return block, emit


# Products


@_defines(simd.accumulate)
def _accumulate(tile: BlockType, *_: Any) -> Definition:
    height, columns, lanes = tile.layout.rows, tile.layout.columns, tile.layout.lanes

    def emit(
        builder: Any, start: Value, rows: Value, count: Value, weights: Value, depth: Value, *streams: Value
    ) -> Value:
        sums = [[cgutils.alloca_once_value(builder, vector) for vector in row] for row in tile.unpack(builder, start)]
        pointers = [_opaque(builder, pointer) for pointer in cgutils.unpack_tuple(builder, rows)]
        for used in _cases(builder, count, range(1, height + 1)):  # a loop for each, so a short tile wastes nothing
            with _rolled_loop(builder, depth) as step:
                for stream in streams:
                    ahead, pace = cgutils.unpack_tuple(builder, stream)
                    _prefetch(builder, builder.gep(ahead, [builder.mul(step, pace)]))
                line = builder.gep(weights, [builder.mul(step, WORD(columns * lanes))])
                filters = [tile.read(builder, line, WORD(column * lanes)) for column in range(columns)]
                for pointer, row in zip(pointers[:used], sums, strict=False):
                    x = tile.splat(builder, builder.load(builder.gep(pointer, [step])))
                    for vector, total in zip(filters, row, strict=True):
                        builder.store(_multiply_add(builder, x, vector, builder.load(total)), total)
        return tile.pack(builder, [[builder.load(total) for total in row] for row in sums])

    return tile, emit


def _cases(builder: Any, selector: Value, values: range) -> Iterator[int]:
    """Emit a branch for each value that `selector` can have. The last, the usual one, is tried first."""
    done, usual = builder.append_basic_block("done"), builder.append_basic_block("usual")
    switch = builder.switch(selector, usual)
    for value in values:
        case = usual if value == values[-1] else builder.append_basic_block(f"case{value}")
        if case is not usual:
            switch.add_case(WORD(value), case)
        builder.position_at_end(case)
        yield value
        builder.branch(done)
    builder.position_at_end(done)


def _opaque(builder: Any, pointer: Value) -> Value:
    """Hide how a pointer was worked out, or LLVM saves its register by working it out again at every step."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)


@contextmanager
def _rolled_loop(builder: Any, count: Value) -> Iterator[Value]:
    """A loop that runs at least once and that LLVM may not unroll: unrolled, a full tile spills out of registers."""
    before, body, after = builder.block, builder.append_basic_block("loop"), builder.append_basic_block("after")
    builder.branch(body)
    builder.position_at_end(body)
    step = builder.phi(WORD)
    yield step
    following = builder.add(step, WORD(1))
    step.add_incoming(WORD(0), before)
    step.add_incoming(following, body)
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    identity = builder.module.add_metadata([body.name, hint])
    identity.operands = (identity, hint)  # LLVM wants a loop's metadata to name itself first
    builder.cbranch(builder.icmp_signed("!=", following, count), body, after).set_metadata("llvm.loop", identity)
    builder.position_at_end(after)


def _prefetch(builder: Any, at: Value) -> None:
    read, second_level, data = INT32(0), INT32(2), INT32(1)
    _llvm(builder, "prefetch.p0", ir.VoidType(), builder.bitcast(at, cgutils.voidptr_t), read, second_level, data)


@_defines(simd.correlate)
def _correlate(result: BlockType, area: BlockType, window: BlockType, stride: StaticType) -> Definition:
    def emit(builder: Any, start: Value, patch: Value, taps: Value, _: Value) -> Value:
        sums, cells, weights = result.unpack(builder, start), area.unpack(builder, patch), window.unpack(builder, taps)
        outputs = list(product(range(result.layout.rows), range(result.layout.columns)))
        # Input by input, so that each is used up as soon as it is loaded.
        for y, x, (row, column) in product(range(area.layout.rows), range(area.layout.columns), outputs):
            i, j = y - row * stride.value.step, x - column * stride.value.step
            if 0 <= i < window.layout.rows and 0 <= j < window.layout.columns:
                sums[row][column] = _multiply_add(builder, cells[y][x], weights[i][j], sums[row][column])
        return result.pack(builder, sums)

    return result, emit


@_defines(simd.transform)
def _transform(matrices: StaticType, _: Any, line: BlockType) -> Definition:
    choices, lanes = matrices.value.choices, line.layout.lanes
    shape = (1, len(choices[0])) if line.layout.rows == 1 else (len(choices[0]), 1)
    result = BlockType(simd.Layout(*shape, lanes))

    def emit(builder: Any, _: Value, choice: Value, value: Value) -> Value:
        def add_scaled(total: Value | None, factor: float, vector: Value) -> Value:
            constant = line.vector([factor] * lanes)
            if total is None:
                return builder.fmul(constant, vector) if factor else constant
            if abs(factor) == 1:
                return builder.fadd(total, vector) if factor == 1 else builder.fsub(total, vector)
            return _multiply_add(builder, constant, vector, total)

        vectors = [vector for row in line.unpack(builder, value) for vector in row]
        outcome = cgutils.alloca_once(builder, result.llvm)
        for index in _cases(builder, choice, range(len(choices))):
            builder.store(result.pack(builder, [apply_matrix(choices[index], vectors, add_scaled)]), outcome)
        return builder.load(outcome)

    return result, emit


# Threads


@_defines(simd.fetch_add)
def _fetch_add(*_: Any) -> Definition:
    return types.int64, lambda builder, counter, amount: builder.atomic_rmw("add", counter, amount, "acq_rel")


@_defines(simd.peek)
def _peek(_: Any) -> Definition:
    return types.int64, lambda builder, counter: builder.load_atomic(counter, "acquire", 8)


@_defines(simd.pause)
def _pause() -> Definition:
    def emit(builder: Any) -> None:
        if _IS_X86:
            _llvm(builder, "x86.sse2.pause", ir.VoidType())
        elif _IS_ARM:
            _llvm(builder, "aarch64.isb", ir.VoidType(), INT32(15))  # `yield` takes no time on most cores

    return types.none, emit


@_defines(simd.call)
def _call(*_: Any) -> Definition:
    def emit(builder: Any, function: Value, *words: Value) -> None:
        builder.call(builder.inttoptr(function, ir.FunctionType(ir.VoidType(), [WORD, WORD]).as_pointer()), words)

    return types.none, emit


def _control_register(builder: Any, instruction: str, mode: Value) -> Value:
    slot = cgutils.alloca_once_value(builder, mode)
    if _IS_X86:
        _llvm(builder, f"x86.sse.{instruction}", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
    return builder.load(slot)


@_defines(simd.flush_denormals)
def _flush_denormals() -> Definition:
    def emit(builder: Any) -> Value:
        old = _control_register(builder, "stmxcsr", INT32(0))
        _control_register(builder, "ldmxcsr", builder.or_(old, INT32(_FLUSH_TO_ZERO_AND_DENORMALS_ARE_ZERO)))
        return old

    return types.int32, emit


@_defines(simd.restore_denormals)
def _restore_denormals(_: Any) -> Definition:
    def emit(builder: Any, mode: Value) -> None:
        _control_register(builder, "ldmxcsr", mode)

    return types.none, emit
