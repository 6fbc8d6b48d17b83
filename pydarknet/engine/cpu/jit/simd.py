"""The vocabulary of kernels: pointers, blocks of vector registers, and a few operations on them.

This file declares them. `intrinsics` teaches them to Numba, and they have a meaning only inside a kernel.
"""

from collections.abc import Callable
from ctypes import addressof, c_char
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Pointer = TypeVar("_Pointer", bound="Pointer")
Matrix: TypeAlias = tuple[tuple[float, ...], ...]
_OMITTED: Any = None
helpers: list[Callable[..., Any]] = []


def inline(function: _Function) -> _Function:
    """Let kernels call this function."""
    helpers.append(function)
    return function


def _kernel_only() -> NoReturn:
    raise TypeError("this works only inside a compiled kernel")


def address(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, at a fraction of its cost for most arrays."""
    try:
        return addressof(c_char.from_buffer(array.data))
    except (TypeError, ValueError):  # read-only or empty
        return array.ctypes.data


class Pointer(int):
    """An address. Sums and subscripts count in elements, and nothing checks their bounds."""

    element: ClassVar[np.dtype[Any]]

    @classmethod
    def to(cls: type[_Pointer], array: NDArray[Any]) -> _Pointer:
        """The array's first element. The caller keeps the array alive."""
        assert array.dtype == cls.element and array.flags.c_contiguous
        return cls(address(array))

    def __add__(self: _Pointer, elements: int) -> _Pointer:
        return type(self)(int(self) + elements * self.element.itemsize)

    def __getitem__(self, index: int) -> Any:
        _kernel_only()

    def __setitem__(self, index: int, value: Any) -> None:
        _kernel_only()


class Floats(Pointer):
    element = np.dtype(np.float32)


class Ints(Pointer):
    element = np.dtype(np.int64)


class Bytes(Pointer):
    element = np.dtype(np.uint8)


LINE = 16
"""Floats in a cache line."""
UNROLL = 4
"""Steps that `accumulate` takes in one turn of its loop."""
SCRATCH = Floats(1)
"""The start of the running thread's private memory. An odd `Floats` argument is an offset into it."""


Stream: TypeAlias = tuple[Floats, int]
"""Memory to prefetch: where it starts, and how many floats it advances at each step of a product."""


class Span(NamedTuple):
    start: int
    stop: int


class Map(NamedTuple):
    """A channels-last tensor. It may be some of the channels of a wider one."""

    data: Floats
    height: int
    width: int
    channels: int
    pitch: int
    """Floats from one pixel to the next."""


class Static:
    """A constant of a kernel's closure that shapes the generated code."""


@dataclass(frozen=True)
class Layout(Static):
    """The shape of a `Block`: rows and columns of vectors."""

    rows: int
    columns: int
    lanes: int


@dataclass(frozen=True)
class Matrices(Static):
    """Alternatives of one shape."""

    choices: tuple[Matrix, ...]


@dataclass(frozen=True)
class Stride(Static):
    step: int


@dataclass(frozen=True)
class Runs(Static):
    """Stretches of `length` floats, which start `spacing` apart."""

    length: int
    spacing: int


@dataclass(frozen=True)
class Order(Static):
    lanes: tuple[int, ...]


class Block:
    """Vectors held in registers. Arithmetic is elementwise, and `a * b + c` is one instruction a vector."""

    def __add__(self, other: "Block | float") -> "Block":
        _kernel_only()

    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__


def fill(layout: Layout, value: float) -> Block:
    _kernel_only()


def load(
    layout: Layout,
    at: Floats,
    down: int = _OMITTED,
    across: int = _OMITTED,
    rows: int = _OMITTED,
    columns: int = _OMITTED,
) -> Block:
    """Vector (r, c) comes from `at + r * down + c * across`.

    By default the rows are all the same and the columns adjoin. Memory past `rows` and `columns` is not read.
    """
    _kernel_only()


def store(
    block: Block,
    at: Floats,
    down: int = _OMITTED,
    across: int = _OMITTED,
    rows: int = _OMITTED,
    columns: int = _OMITTED,
) -> None:
    """The inverse of `load`."""
    _kernel_only()


def broadcast(layout: Layout, at: Floats, down: int, rows: int) -> Block:
    """Row r is filled with the float at `at + r * down`. Memory past `rows` is not read."""
    _kernel_only()


def store_integers(number: Static, rounded: Block, at: Floats, down: int) -> None:
    """Store each row of n + ROUNDER as narrow integers. The vectors of a row are interleaved, lane by lane."""
    _kernel_only()


def prefetch(layout: Layout, at: Pointer, across: int) -> None:
    """Start to bring a row of vectors into the second-level cache. Any address will do."""
    _kernel_only()


def load_patch(layout: Layout, source: Map, y: int, x: int, channel: int, zeros: Floats) -> Block:
    """One vector of channels from each pixel of a patch, read from `zeros` where it is outside the map."""
    _kernel_only()


def maximum(a: Block | float, b: Block) -> Block:
    """The larger; `b` if either is NaN."""
    _kernel_only()


def minimum(a: Block | float, b: Block) -> Block:
    """The smaller; `b` if either is NaN."""
    _kernel_only()


def highest(a: Block, b: Block) -> Block:
    """The larger, if either is at least 0. It compares bits, so it is cheap, and a positive NaN always wins."""
    _kernel_only()


def lowest(a: Block, b: Block) -> Block:
    """The smaller, if either is at most -0.0. A negative NaN always wins."""
    _kernel_only()


def square_root(block: Block) -> Block:
    _kernel_only()


def row_sums(column: Block) -> Block:
    """Of a column of vectors: one short vector, with a lane for each row."""
    _kernel_only()


def row_highest(column: Block) -> Block:
    _kernel_only()


def row_lowest(column: Block) -> Block:
    _kernel_only()


def copies(layout: Layout, vector: Block) -> Block:
    """A block of copies of one vector."""
    _kernel_only()


def spread(layout: Layout, vector: Block) -> Block:
    """Row r is filled with lane r."""
    _kernel_only()


def where(condition: Block, yes: Block, no: Block) -> Block:
    _kernel_only()


ROUNDER = 1.5 * 2**23
"""Adding this rounds a small float32 to a whole number, and leaves that number in the low bits."""


def power_of_two(rounded: Block) -> Block:
    """2 to the n, given n + ROUNDER."""
    _kernel_only()


def spaced(layout: Layout, at: Floats, step: int) -> tuple[Floats, ...]:
    """One pointer for each row of the layout."""
    _kernel_only()


def with_row(rows: tuple[Floats, ...], index: int, at: Floats) -> tuple[Floats, ...]:
    _kernel_only()


def accumulate(
    number: Static,
    tile: Block,
    rows: tuple[Floats, ...],
    count: int,
    weights: Floats,
    depth: int,
    streams: tuple[Stream, ...],
) -> Block:
    """The product under every convolution: tile[r] + rows[r][:depth] @ weights, for the first `count` rows.

    `weights` is `depth` packed rows as wide as the tile. Every `UNROLL` steps, one line of each stream is prefetched.
    For an integer `number`, `depth` counts words, the tile must be zeros, and the exact sums are returned as floats.
    """
    _kernel_only()


def accumulate_runs(tile: Block, runs: Runs, at: Floats, weights: Floats) -> Block:
    """`accumulate` for a whole tile of short rows that start at `at`: straight code, with no loop to pay for."""
    _kernel_only()


def transpose(block: Block) -> Block:
    """Of a column of as many vectors as each has lanes."""
    _kernel_only()


def permute(block: Block, order: Order) -> Block:
    """Rearrange the lanes of each vector."""
    _kernel_only()


def correlate(sums: Block, patch: Block, taps: Block, stride: Stride) -> Block:
    """sums[r, c] plus the window of `patch` at (r, c) * stride, weighted by `taps`."""
    _kernel_only()


def transform(matrices: Matrices, choice: int, line: Block) -> Block:
    """One of the matrices times a row or column of vectors, with its zeros, ones and symmetries put to use."""
    _kernel_only()


def fetch_add(counter: Ints, amount: int) -> int:
    """Add atomically, and return the old value."""
    _kernel_only()


def peek(counter: Ints) -> int:
    """Read a counter, and with it see everything written before the last `fetch_add`."""
    _kernel_only()


def pause() -> None:
    """Tell the core that this is a waiting loop."""
    _kernel_only()


def call(function: int, first: int, second: int) -> None:
    """Call the C function at an address with two word-sized arguments."""
    _kernel_only()


def flush_denormals() -> int:
    """Treat denormal floats, which are very slow on some x86 cores, as zero. Returns the old mode."""
    _kernel_only()


def restore_denormals(mode: int) -> None:
    _kernel_only()
