"""Aligned memory and cache-friendly pitches for kernels."""

import numpy as np

from pydarknet.engine.cpu.jit.simd import LINE
from pydarknet.support.arrays import FloatArray


def aligned(floats: int) -> FloatArray:
    """Return an array of zeros that starts on a cache line."""
    memory = np.zeros(floats + LINE, np.float32)
    start = -memory.ctypes.data // 4 % LINE
    return memory[start : start + floats]


def skewed(floats: int) -> int:
    """Return a pitch of at least `floats`, chosen so that rows do not all map to the same few cache sets."""
    return floats + LINE if floats % (8 * LINE) == 0 else floats
