"""Room for the boxes that `decode_head` finds, whose number is not known beforehand."""

from collections.abc import Callable

import numpy as np

from pydarknet.arrays import FloatArray, IntArray
from pydarknet.kernels.simd import Floats
from pydarknet.kernels.yolo import COLUMNS, Job

USUAL_CANDIDATES = 4096


def collect(threshold: float, search: Callable[[IntArray, FloatArray], None], room: int) -> FloatArray:
    """The rows that `search` finds, given a `Job`'s words and the memory that they point to.

    If there are more than `room`, it searches again.
    """
    memory = np.empty(1 + room * COLUMNS, np.float32)
    memory[0], start = threshold, Floats.to(memory)
    words = np.array(Job(found=0, room=room, threshold=start, rows=start + 1), np.int64)
    search(words, memory)
    found = int(words[0])
    if found > room:
        return collect(threshold, search, found)
    return memory[1 : 1 + found * COLUMNS].reshape(found, COLUMNS)
