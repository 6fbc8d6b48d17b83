"""What planning one op needs to know."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from pydarknet.arrays import IntArray, ceil_div
from pydarknet.backends.cpu.packing import Packs
from pydarknet.backends.cpu.target import Target
from pydarknet.graph.ops import Window
from pydarknet.kernels.simd import SCRATCH, Floats, Ints, Sweep

_LEAST_WORK = 4_000  # vector operations; less is not worth handing to another thread
_TASKS_PER_THREAD = 4  # so that a thread that was held up can be helped out


@dataclass
class Context:
    target: Target
    threads: int
    packs: Packs
    scratch_floats: int = 0
    """How much private memory each thread needs."""
    tables: list[IntArray] = field(default_factory=list)

    def keep(self, numbers: ArrayLike) -> Ints:
        """A table for kernels to read, alive for as long as the plan."""
        self.tables.append(np.asarray(numbers, np.int64))
        return Ints.to(self.tables[-1])

    def reserve_scratch(self, end: Floats) -> None:
        self.scratch_floats = max(self.scratch_floats, (end - SCRATCH) // Floats.element.itemsize)

    def task_count(self, work: int, least: int = 1) -> int:
        """How many tasks to make of `work` scalar operations: an equal number for each thread, at least `least`."""
        worthwhile = work // (self.target.lanes * _LEAST_WORK)
        if self.threads == 1 or (worthwhile == 0 and least == 1):
            return least
        each = max(min(worthwhile // (8 * self.threads), _TASKS_PER_THREAD), ceil_div(least, self.threads))
        return each * self.threads


def sweep_of(window: Window) -> Sweep:
    return Sweep(*window.size, *window.stride, *window.before, window.dilation)
