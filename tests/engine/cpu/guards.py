"""Unreadable pages beside every buffer, so that a stray read or write ends the tests with a segmentation fault."""

import ctypes
import mmap
from types import SimpleNamespace

import numpy as np

from pydarknet.engine.cpu import program
from pydarknet.engine.cpu.jit.simd import ARENA
from pydarknet.engine.cpu.plan import arena, buffers, workspace
from pydarknet.engine.cpu.plan.context import Context
from pydarknet.support.arrays import ceil_div, round_up

PAGE = mmap.PAGESIZE // 4


class Guards:
    """Puts an unreadable page against one end of every buffer, and of every tensor within the arena."""

    def __init__(self, at_end):
        self.at_end = at_end
        self.arena_gaps = []

    def _span(self, floats):
        room = round_up(floats, PAGE)
        return room, room - floats if self.at_end else 0

    def allocate(self, leases):
        offsets = {}
        self.arena_gaps = []
        size = 0
        for key, lease in leases.items():
            room, slack = self._span(lease.size)
            offsets[key] = size + slack
            self.arena_gaps.append(size + room)
            size += room + PAGE
        return offsets, size

    def shared(self, needs, floats):
        """Append memory to the arena, in the same way as a tensor."""
        room, slack = self._span(floats)
        start = needs.arena_floats
        self.arena_gaps.append(start + room)
        needs.arena_floats += room + PAGE
        return ARENA + (start + slack)

    def aligned_in_workspace(self, floats):
        """The arena is a workspace's first buffer."""
        gaps, self.arena_gaps = self.arena_gaps, []
        return self.aligned(floats, gaps)

    def aligned(self, floats, gaps=()):
        room, slack = self._span(floats)
        memory = np.frombuffer(mmap.mmap(-1, 4 * (room + 2 * PAGE)), np.float32)
        for gap in (-PAGE, room, *gaps):
            address = ctypes.c_void_p(memory.ctypes.data + 4 * (PAGE + gap))
            assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
        return memory[PAGE + slack :][:floats]

    def empty(self, shape, dtype=np.float32):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = self.aligned(ceil_div(size, 4)).view(np.uint8)
        return memory[(len(memory) - size) * self.at_end :][:size].view(dtype).reshape(shape)

    def copy(self, array):
        guarded = self.empty(array.shape, array.dtype)
        guarded[...] = array
        return guarded


def install_guards(monkeypatch, at_end):
    guards = Guards(at_end)
    monkeypatch.setattr(buffers, "aligned", guards.aligned)
    for module in (arena, buffers):
        monkeypatch.setattr(module, "LINE", 1)  # so that rounding up a size cannot hide an overrun
    monkeypatch.setattr(arena, "allocate", guards.allocate)
    monkeypatch.setattr(Context, "shared", lambda context, floats: guards.shared(context.needs, floats))
    monkeypatch.setattr(workspace, "buffers", SimpleNamespace(aligned=guards.aligned_in_workspace))
    monkeypatch.setattr(program, "np", SimpleNamespace(empty=guards.empty, require=np.require, float32=np.float32))
    return guards
