"""Darknet's augmentation: a jittered crop, a flip, and shifts of hue, saturation and exposure."""

import numpy as np

from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import Image, Size
from pydarknet.train.recipe import Augmentation
from pydarknet.vision.boxes import Labels, area, xywh_to_xyxy, xyxy_to_xywh

_GREY = (128,) * 4
_LEAST_VISIBLE = 0.25  # of a box's area; a smaller remnant is not taught as the object
_HUES = 180  # OpenCV's full circle in eight bits


def augment(
    image: Image, truth: Labels, size: Size, settings: Augmentation, random: np.random.Generator
) -> tuple[Image, Labels]:
    """The image at the network's size, and its labels moved to match."""
    source = np.array(image.shape[1::-1])
    canvas = np.array(size)
    low, high = random.uniform(-settings.jitter, settings.jitter, (2, 2)) + [[0], [1]]  # noqa: RUF005
    extent = high - low
    if settings.letterbox:  # widen the view to the network's shape, so that nothing is distorted
        extent = canvas / source * np.max(extent * source / canvas)
    scale = 1 / extent * (-1 if settings.flip and random.random() < 0.5 else 1, 1)
    shift = 0.5 - (low + high) / 2 * scale  # relative positions map as x * scale + shift

    gain = scale * canvas / source
    matrix = np.column_stack([np.diag(gain), shift * canvas + (gain - 1) / 2])
    view = cv2.warpAffine(_recolour(image, settings, random), matrix, size, flags=cv2.INTER_LINEAR, borderValue=_GREY)

    centres, sides = np.hsplit(truth.xywh, 2)
    moved = xywh_to_xyxy(np.hstack([centres * scale + shift, sides * np.abs(scale)]))
    clipped = moved.clip(0, 1)
    visible = area(clipped) > _LEAST_VISIBLE * area(moved)
    return view.reshape(size[1], size[0], -1), Labels.of(truth.class_id, xyxy_to_xywh(clipped))[visible]


def _recolour(image: Image, settings: Augmentation, random: np.random.Generator) -> Image:
    saturation, exposure = (
        (1 + random.random() * (most - 1)) ** random.choice((-1, 1))
        for most in (settings.saturation, settings.exposure)
    )
    hue = random.uniform(-settings.hue, settings.hue)
    levels = np.arange(256)
    table = np.stack([np.rint(levels + hue * _HUES) % _HUES, levels * saturation, levels * exposure], axis=-1)
    table = table.clip(0, 255).astype(np.uint8)
    if image.shape[2] != 3 or (hue, saturation) == (0, 1):
        return cv2.LUT(image, np.ascontiguousarray(table[:, 2]))
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table[None]), cv2.COLOR_HSV2BGR)
