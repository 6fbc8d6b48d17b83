"""An image together with its resizing plan, so that each back end can resize it in its own fastest way."""

from dataclasses import dataclass
from typing import NamedTuple

from pydarknet.support.arrays import FloatArray, Image, IntArray, Size


class Axis(NamedTuple):
    """The input rows or columns that an image covers.

    Each one blends two rows or columns of the image, which are given by their byte offsets and their weights.
    """

    start: int
    offsets: IntArray
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class Sampling:
    """The plan for resizing images of one size into a network's input."""

    canvas: Size
    rows: Axis
    columns: Axis


class ImageInput(NamedTuple):
    pixels: Image
    sampling: Sampling
