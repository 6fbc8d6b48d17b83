"""Darknet's data augmentation: a random crop, zoom and flip, changes of colour, and mosaics."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import FloatArray, Image, Size
from pydarknet.vision.boxes import Labels, area, xywh_to_xyxy, xyxy_to_xywh

_GREY = (128,) * 4
_MIN_VISIBLE = 0.25  # a box is dropped if cropping leaves less than this share of its area
_MIN_EXTENT = 0.1
_MIN_SHARE = 0.2  # each part of a mosaic covers at least this share of the width and of the height
_HUES = 180  # the number of hues in OpenCV's 8-bit HSV images


@dataclass(frozen=True)
class Augmentation:
    flip: bool
    jitter: float
    hue: float
    saturation: float
    exposure: float
    letterbox: bool
    resize: float = 1
    """The largest factor by which an image is zoomed in or out."""
    mosaic: bool = False
    scale: float = 1
    """The largest factor by which the network's input grows or shrinks. It comes from the key `random`."""


def augment(
    image: Image, truth: Labels, size: Size, settings: Augmentation, random: np.random.Generator
) -> tuple[Image, Labels]:
    """Return a randomly changed image at the network's size, and its labels moved to match."""
    source = np.array(image.shape[1::-1])
    canvas = np.array(size)
    low, high = random.uniform(-settings.jitter, settings.jitter, (2, 2)) + [[0], [1]]  # noqa: RUF005
    if settings.resize != 1:  # both axes change by the same amount, so the image is zoomed
        inward = random.uniform((1 - settings.resize) / 2, (1 - 1 / settings.resize) / 2, 2)
        low = low + inward[0]
        high = high - inward[1]
    extent = np.maximum(high - low, _MIN_EXTENT)
    if settings.letterbox:  # widen the view to the network's shape, so that nothing is distorted
        extent = canvas / source * np.max(extent * source / canvas)
    is_flipped = settings.flip and random.random() < 0.5
    scale = 1 / extent * (-1 if is_flipped else 1, 1)
    shift = 0.5 - (low + high) / 2 * scale  # relative positions map as x * scale + shift

    gain = scale * canvas / source
    matrix = np.column_stack([np.diag(gain), shift * canvas + (gain - 1) / 2])
    view = cv2.warpAffine(_recolour(image, settings, random), matrix, size, flags=cv2.INTER_LINEAR, borderValue=_GREY)

    centres, sides = np.hsplit(truth.xywh, 2)
    moved = xywh_to_xyxy(np.hstack([centres * scale + shift, sides * np.abs(scale)]))
    kept = _within(truth, moved, 0, 1)
    # As in Darknet, a box under one pixel wide is dropped, because its huge error would dominate the batch.
    return view.reshape(size[1], size[0], -1), kept[(kept.xywh[:, 2:] * canvas >= 1).all(axis=1)]


def mosaic(samples: Sequence[tuple[Image, Labels]], random: np.random.Generator) -> tuple[Image, Labels]:
    """Combine parts of four augmented images, which meet at a random point."""
    combined = np.empty_like(samples[0][0])
    canvas = np.array(combined.shape[1::-1])
    cut = np.rint(random.uniform(_MIN_SHARE, 1 - _MIN_SHARE, 2) * canvas).astype(int)
    parts = []
    for (view, truth), is_beyond in zip(samples, product((False, True), repeat=2), strict=True):
        start = np.where(is_beyond, cut, 0)
        sides = np.where(is_beyond, canvas - cut, cut)
        corner = random.integers(canvas - sides + 1)
        width, height = sides
        left, top = corner
        combined[start[1] :, start[0] :][:height, :width] = view[top : top + height, left : left + width]
        moved = xywh_to_xyxy(truth.xywh) + np.tile((start - corner) / canvas, 2)
        parts.append(_within(truth, moved, np.tile(start / canvas, 2), np.tile((start + sides) / canvas, 2)))
    return combined, Labels.join(parts)


def _within(truth: Labels, moved: FloatArray, low: ArrayLike, high: ArrayLike) -> Labels:
    clipped = np.clip(moved, np.asarray(low), np.asarray(high))
    return Labels.of(truth.class_id, xyxy_to_xywh(clipped))[area(clipped) > _MIN_VISIBLE * area(moved)]


def _random_factor(largest: float, random: np.random.Generator) -> float:
    """Return a factor from 1 to `largest`, or its reciprocal."""
    return (1 + random.random() * (largest - 1)) ** random.choice((-1, 1))


def _recolour(image: Image, settings: Augmentation, random: np.random.Generator) -> Image:
    saturation = _random_factor(settings.saturation, random)
    exposure = _random_factor(settings.exposure, random)
    hue = random.uniform(-settings.hue, settings.hue)
    levels = np.arange(256)
    table = np.stack([np.rint(levels + hue * _HUES) % _HUES, levels * saturation, levels * exposure], axis=-1)
    table = table.clip(0, 255).astype(np.uint8)
    if image.shape[2] != 3 or (hue == 0 and saturation == 1):
        return cv2.LUT(image, np.ascontiguousarray(table[:, 2]))
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table[None]), cv2.COLOR_HSV2BGR)
