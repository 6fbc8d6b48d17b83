"""Converts 8-bit images to the colour space of video."""

from collections.abc import Callable

import numpy as np

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import Bytes, inline


@inline
def _mix(pixel: Bytes, blue: int, green: int, red: int, offset: int) -> np.uint16:
    """The weights are in 256ths. The sum has only 16 bits, so that LLVM fits many pixels in a vector."""
    return np.uint16(blue * pixel[0] + green * pixel[1] + red * pixel[2] + 256 * offset + 128) >> 8


@kernel
def bgr_to_yuv420() -> Callable[[Bytes, Bytes, int, Bytes], None]:
    """Fill the three planes of BT.601. The two colour planes come from `halved`, which has `blocks` pixels."""

    def run(image: Bytes, halved: Bytes, blocks: int, planes: Bytes) -> None:
        for index in range(4 * blocks):
            planes[index] = _mix(image + 3 * index, 25, 129, 66, 16)
        for index in range(blocks):
            planes[4 * blocks + index] = _mix(halved + 3 * index, 112, -74, -38, 128)
        for index in range(blocks):
            planes[5 * blocks + index] = _mix(halved + 3 * index, -18, -94, 112, 128)

    return run
