"""The arguments that change with each image, packed as 64-bit words for a program's first and last kernels."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pydarknet.engine.cpu.jit.simd import Bytes, Floats, Ints
from pydarknet.engine.cpu.kernels.resize import ResizeJob, Taps
from pydarknet.engine.cpu.kernels.yolo import DecodeJob
from pydarknet.engine.image_input import ImageInput, Sampling
from pydarknet.graph.detection import CANDIDATE_COLUMNS
from pydarknet.support.arrays import FloatArray, IntArray


class Job(NamedTuple):
    words: IntArray
    in_use: object
    """The objects that the words point into. They must stay alive until the kernel has finished."""


def resize_job(image: ImageInput) -> Job:
    """Return the job for the `resample` kernel."""
    words = [*ResizeJob(Bytes.to(image.pixels), image.pixels[0].size), *_taps_words(image.sampling)]
    return Job(np.array(words, np.int64), image)


@lru_cache(maxsize=64)
def _taps_words(sampling: Sampling) -> list[int]:
    return [
        word
        for start, offsets, weights in (sampling.rows, sampling.columns)
        for word in Taps(start, start + len(offsets), Ints.to(offsets), Floats.to(weights))
    ]


def collect_candidates(decode: Callable[[Job], None], threshold: float, room: int) -> FloatArray:
    """Call `decode` with a job for `decode_head`, and return the rows that it finds.

    If it finds more than `room` rows, it is called again with enough room.
    """
    memory = np.empty(1 + room * CANDIDATE_COLUMNS, np.float32)
    memory[0] = threshold
    start = Floats.to(memory)
    words = np.array(DecodeJob(found=0, room=room, threshold=start, rows=start + 1), np.int64)
    decode(Job(words, memory))
    found = int(words[0])
    if found > room:
        return collect_candidates(decode, threshold, found)
    return memory[1 : 1 + found * CANDIDATE_COLUMNS].reshape(found, CANDIDATE_COLUMNS)
