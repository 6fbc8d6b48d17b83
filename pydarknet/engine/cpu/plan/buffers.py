"""Memory for kernels."""

import numpy as np

from pydarknet.engine.cpu.jit.simd import LINE
from pydarknet.support.arrays import FloatArray


def aligned(floats: int) -> FloatArray:
    """Zeros that start on a cache line."""
    memory = np.zeros(floats + LINE, np.float32)
    start = -memory.ctypes.data // 4 % LINE
    return memory[start : start + floats]


def skewed(floats: int) -> int:
    """A pitch of at least that many floats at which rows do not all fall in the same few cache sets."""
    return floats + LINE if floats % (8 * LINE) == 0 else floats
