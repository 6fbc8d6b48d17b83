"""The structures that darknet.py's callers build and read, as Python objects that free themselves."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pydarknet.errors import ImageError
from pydarknet.support.arrays import FloatArray, Image


@dataclass
class BOX:
    """Centre and size."""

    x: float
    y: float
    w: float
    h: float


@dataclass
class DETECTION:
    bbox: BOX
    classes: int
    best_class_idx: int
    """-1 if no class is above the threshold."""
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
    """A ctypes pointer to planes of floats from 0 to 1: red, green and blue."""


def pointer_to(array: FloatArray) -> Any:
    """A `float *` that keeps its array alive."""
    return array.ctypes.data_as(ctypes.POINTER(ctypes.c_float))


def image_of(planes: FloatArray) -> IMAGE:
    channels, height, width = planes.shape
    return IMAGE(width, height, channels, pointer_to(planes))


def planes_of(image: IMAGE, *batch: int) -> FloatArray:
    """A view of an image's floats, or of those of a `batch` of images that start there."""
    if not isinstance(image, IMAGE):
        advice = "Use load_image, or make_image and copy_image_from_bytes."
        raise ImageError(f"expected a darknet IMAGE, not {type(image).__name__}. {advice}")
    return np.ctypeslib.as_array(image.data, (*batch, image.c, image.h, image.w))


def pixels_of(planes: FloatArray) -> Image:
    """The bytes that the planes were made from, in the order that resizing expects."""
    order = [2, 1, 0, *range(3, len(planes))] if len(planes) >= 3 else slice(None)
    return np.ascontiguousarray(np.rint(planes[order].clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0))
