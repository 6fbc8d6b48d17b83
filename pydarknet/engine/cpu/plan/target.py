"""The vector unit to generate code for, and the tile shapes that follow from it."""

import platform
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from pydarknet.engine.cpu.jit import processor
from pydarknet.engine.cpu.jit.datatypes import FLOAT32, DataType
from pydarknet.engine.cpu.jit.instructions import FMA, Instruction, best_instructions
from pydarknet.support.arrays import ceil_div, round_up

_MOST_ROWS = 8  # each row of a tile takes an address register


class Panel(NamedTuple):
    """The filters that one register tile covers."""

    first: int
    rows: int
    columns: int
    lanes: int

    @property
    def width(self) -> int:
        return self.columns * self.lanes

    @property
    def stop(self) -> int:
        return self.first + self.width


@dataclass(frozen=True)
class Target:
    lanes: int
    registers: int
    columns: int
    """The width of the widest tile, in vectors."""
    cache: int
    """The number of floats that a core's second-level cache is assumed to hold."""
    fetch_time: int = 12
    """The number of multiplications that a core can do while one float streams in from main memory."""
    instructions: tuple[Instruction, ...] = (FMA,)
    """One instruction for each data type that the processor can multiply. The first is for float32."""

    @property
    def granule(self) -> int:
        """The number of lanes in the narrowest vector that is worth using."""
        return min(self.lanes, 8)

    def padded(self, channels: int) -> int:
        """Round a channel count up to whole vectors. The widest vectors are used if that wastes little."""
        narrow = round_up(channels, self.granule)
        wide = round_up(channels, self.lanes)
        return wide if 4 * wide <= 5 * narrow else narrow

    def lanes_for(self, floats: int) -> int:
        """Return the lanes of the widest vector that divides `floats` exactly."""
        return next(lanes for lanes in (self.lanes, self.granule, 1) if floats % lanes == 0)

    def panels(self, filters: int, data_type: DataType = FLOAT32) -> list[Panel]:
        """Split a padded count of filters as evenly as whole vectors allow."""
        return _panels(filters, self.lanes_for(filters), self.columns, self.registers, data_type.is_paired)


@cache
def _panels(filters: int, lanes: int, most_columns: int, registers: int, is_paired: bool) -> list[Panel]:
    vectors = filters // lanes
    count = ceil_div(vectors, most_columns)
    panels = []
    first = 0
    for index in range(count):
        columns = vectors // count
        if index < vectors % count:
            columns += 1
        # Besides its sums, a tile needs one row of weights and one broadcast input. A paired product needs two of each,
        # and two more registers for its factors.
        operands = 2 * (columns + 2) if is_paired else columns + 1
        panels.append(Panel(first, min((registers - operands) // columns, _MOST_ROWS), columns, lanes))
        first += columns * lanes
    return panels


TARGETS = {
    "avx512": Target(lanes=16, registers=32, columns=4, cache=256 << 10, fetch_time=24),
    "avx2": Target(lanes=8, registers=16, columns=2, cache=128 << 10),
    "neon": Target(lanes=4, registers=32, columns=4, cache=256 << 10),
    "plain": Target(lanes=4, registers=16, columns=2, cache=64 << 10),
}


def host_target() -> Target:
    target = _vector_unit()
    return replace(target, instructions=tuple(best_instructions(target.lanes).values()))


def _vector_unit() -> Target:
    if processor.has("avx512vl"):
        # An AMD core has far more memory bandwidth than an Intel core.
        return replace(TARGETS["avx512"], fetch_time=12) if processor.is_amd() else TARGETS["avx512"]
    if processor.has("avx"):
        return TARGETS["avx2"]
    return TARGETS["neon" if platform.machine().lower() in ("aarch64", "arm64") else "plain"]
