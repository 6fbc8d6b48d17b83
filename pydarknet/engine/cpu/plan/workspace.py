"""The memory that one run of a plan writes to."""

import numpy as np

from pydarknet.engine.cpu.jit.simd import ARENA, SCRATCH, SLOTS, address
from pydarknet.engine.cpu.plan import buffers
from pydarknet.engine.cpu.plan.context import Needs


class Workspace:
    """A plan refers to this memory by offsets, so several callers can run one plan, each with its own workspace."""

    def __init__(self, needs: Needs, slots: int, threads: int) -> None:
        self.arena = buffers.aligned(needs.arena_floats + needs.shared_floats)
        self.slots = np.zeros(slots, np.int64)
        self._scratch = [buffers.aligned(needs.scratch_floats) for _ in range(threads)]
        self.bases = np.zeros((threads, 4), np.int64)
        """For each thread, what a kernel adds to each kind of pointer argument."""
        self.bases[:, SCRATCH] = [address(scratch) - SCRATCH for scratch in self._scratch]
        self.bases[:, ARENA] = address(self.arena) - ARENA
        self.bases[:, SLOTS] = address(self.slots) - SLOTS
