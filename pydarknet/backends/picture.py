"""An image's bytes and how to resize them, so that a back end can do that where it is fastest."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pydarknet.arrays import FloatArray, Image, IntArray
from pydarknet.darknet.architecture import Size
from pydarknet.kernels.resize import Job, Taps, resample
from pydarknet.kernels.simd import Bytes, Floats, Ints, Map, Span


class Axis(NamedTuple):
    """The rows or columns that a picture covers: for each, the byte offsets of two to blend, and their weights."""

    start: int
    offsets: IntArray
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class Sampling:
    """How pictures of one size become a network's input."""

    canvas: Size
    rows: Axis
    columns: Axis

    @cached_property
    def words(self) -> list[int]:
        return [
            word
            for start, offsets, weights in (self.rows, self.columns)
            for word in Taps(start, start + len(offsets), Ints.to(offsets), Floats.to(weights))
        ]


class Picture(NamedTuple):
    pixels: Image
    sampling: Sampling

    def job(self, shares: int) -> tuple[IntArray, object]:
        """What `resample` reads through its slot, and what must stay alive until it is done."""
        length = self.pixels[0].size
        spare = np.empty(shares * (length + 1), np.float32)
        words = np.array([*Job(Bytes.to(self.pixels), length, Floats.to(spare)), *self.sampling.words], np.int64)
        return words, (self, spare, words)

    def planes(self) -> FloatArray:
        """The network's input: (channels, height, width), RGB, 0 to 1."""
        (width, height), channels = self.sampling.canvas, self.pixels.shape[2]
        (words, _alive), resized = self.job(1), np.empty((height, width, channels), np.float32)
        slot, target = np.array([Ints.to(words)], np.int64), Map(Floats.to(resized), height, width, channels, channels)
        resample(channels)(Ints.to(slot), target, Span(0, height), 0)
        return np.ascontiguousarray(resized.transpose(2, 0, 1))
