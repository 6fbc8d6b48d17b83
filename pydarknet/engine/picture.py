"""An image's bytes and how to resize them, so that a back end can do that where it is fastest."""

from dataclasses import dataclass
from typing import NamedTuple

from pydarknet.support.arrays import FloatArray, Image, IntArray, Size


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


class Picture(NamedTuple):
    pixels: Image
    sampling: Sampling
