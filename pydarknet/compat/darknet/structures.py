"""The C structures of darknet.py, as Python objects that do not need to be freed."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pydarknet.errors import ImageError
from pydarknet.support.arrays import FloatArray, Image


@dataclass
class BOX:
    """A box's centre and size."""

    x: float
    y: float
    w: float
    h: float


@dataclass
class DETECTION:
    bbox: BOX
    classes: int
    best_class_idx: int
    """The id of the class with the highest score, or -1 if no score is above the threshold."""
    prob: list[float]
    objectness: float


@dataclass
class DETNUMPAIR:
    num: int
    dets: list[DETECTION]


@dataclass
class METADATA:
    classes: int
    names: list[bytes]


@dataclass
class IMAGE:
    w: int
    h: int
    c: int
    data: Any = field(repr=False)
    """A ctypes pointer to the red, green and blue planes, which hold floats from 0 to 1."""


def pointer_to(array: FloatArray) -> Any:
    """Return a `float *` that holds a reference to the array, so that its memory is not freed."""
    return array.ctypes.data_as(ctypes.POINTER(ctypes.c_float))


def image_of(planes: FloatArray) -> IMAGE:
    channels, height, width = planes.shape
    return IMAGE(width, height, channels, pointer_to(planes))


def planes_of(image: IMAGE, *batch: int) -> FloatArray:
    """Return a view of an image's floats. With `batch`, the view covers that many consecutive images."""
    if not isinstance(image, IMAGE):
        advice = "Use load_image, or make_image and copy_image_from_bytes."
        raise ImageError(f"The image must be a darknet IMAGE, not {type(image).__name__}. {advice}")
    return np.ctypeslib.as_array(image.data, (*batch, image.c, image.h, image.w))


def pixels_of(planes: FloatArray) -> Image:
    """Convert float planes back to 8-bit pixels, in the BGR order that resizing expects."""
    order = [2, 1, 0, *range(3, len(planes))] if len(planes) >= 3 else slice(None)
    return np.ascontiguousarray(np.rint(planes[order].clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0))
