"""The table of multiply instructions, which both the planner and the code generator read.

In each 32-bit lane, an instruction adds the dot product of one word of inputs and one word of weights to a total. To
support another such instruction, add an entry to `INSTRUCTIONS`. The entries are plain data, so that planning does not
import Numba.
"""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.datatypes import FLOAT32, INT8, INT16, PAIRED_INT16, UINT8, DataType
from pydarknet.engine.cpu.jit.processor import has, is_amd


class InlineAssembly(NamedTuple):
    """Assembly code in which $0 is the total, $1 a spare register, $3 the inputs and $4 the weights."""

    text: str


class LlvmIntrinsic(NamedTuple):
    """A call to an LLVM intrinsic, which returns the new total."""

    name: str
    """The name after "llvm.". `{lanes}` stands for the number of lanes."""
    operands: tuple[str, ...] = ("total", "inputs", "weights")


class Instruction(NamedTuple):
    name: str
    data_type: DataType
    """How the operands are packed."""
    speed: float
    """The number of products that it computes in the time of one float32 product."""
    is_available: Callable[[int], bool]
    """Whether this processor has the instruction, for vectors of the given number of bits."""
    code: InlineAssembly | LlvmIntrinsic


def _has_avx512_vnni(bits: int) -> bool:
    return has("avx512vnni") and has("avx512vl")


def _has_avx_vnni(bits: int) -> bool:
    return has("avxvnni") and bits <= 256


def _has_one_integer_multiplier() -> bool:
    """AMD's cores before Zen 3 multiply int16 no faster than float32, and their integer adders are mostly idle.

    The VAES feature identifies Zen 3 and later.
    """
    return is_amd() and has("avx2") and not has("vaes")


FMA = Instruction(
    name="fmuladd",
    data_type=FLOAT32,
    speed=1,
    is_available=lambda bits: True,
    code=LlvmIntrinsic("fmuladd.v{lanes}f32", operands=("inputs", "weights", "total")),
)

_MULTIPLY_THEN_ADD = InlineAssembly("vpmaddwd $4, $3, $1; vpaddd $1, $0, $0")

# The x86 entries are assembly because LLVM rewrites their intrinsics to shorten the chain of additions, which only
# slows a tile down. On Intel it splits vpdpwssd in two, at half the speed, and it keeps vpmaddwd's products until they
# spill. x86 has no int8 entry without VNNI, because its older product of bytes saturates.
INSTRUCTIONS = (
    FMA,
    Instruction(
        name="vpdpwssd",
        data_type=INT16,
        speed=2,
        is_available=_has_avx512_vnni,
        code=InlineAssembly("vpdpwssd $4, $3, $0"),
    ),
    Instruction(
        name="vpdpbusd",
        data_type=UINT8,
        speed=4,
        is_available=_has_avx512_vnni,
        code=InlineAssembly("vpdpbusd $4, $3, $0"),
    ),
    Instruction(
        name="vex vpdpwssd",
        data_type=INT16,
        speed=2,
        is_available=_has_avx_vnni,
        code=InlineAssembly("{vex} vpdpwssd $4, $3, $0"),
    ),
    Instruction(
        name="vex vpdpbusd",
        data_type=UINT8,
        speed=4,
        is_available=_has_avx_vnni,
        code=InlineAssembly("{vex} vpdpbusd $4, $3, $0"),
    ),
    Instruction(
        name="vpmaddwd",
        data_type=INT16,
        speed=1.55,
        is_available=lambda bits: has("avx512bw" if bits == 512 else "avx2") and not _has_one_integer_multiplier(),
        code=_MULTIPLY_THEN_ADD,
    ),
    Instruction(
        name="paired vpmaddwd",
        data_type=PAIRED_INT16,
        speed=1.15,
        is_available=lambda bits: _has_one_integer_multiplier(),
        code=_MULTIPLY_THEN_ADD,
    ),
    Instruction(
        name="sdot",
        data_type=INT8,
        speed=4,
        is_available=lambda bits: has("dotprod") and bits == 128,
        code=LlvmIntrinsic("aarch64.neon.sdot.v4i32.v16i8"),
    ),
)


def best_instructions(lanes: int) -> dict[DataType, Instruction]:
    """Return this processor's fastest instruction for each data type that it can multiply in vectors of `lanes`.

    If two are equally fast, the one that is earlier in the table is chosen.
    """
    best: dict[DataType, Instruction] = {}
    for instruction in INSTRUCTIONS:
        known = best.get(instruction.data_type)
        if instruction.is_available(32 * lanes) and (known is None or instruction.speed > known.speed):
            best[instruction.data_type] = instruction
    return best
