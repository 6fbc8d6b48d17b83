"""Draws boxes and their labels, at a scale that suits the image."""

import colorsys
import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pydarknet.media.label_placement import Label, place_labels
from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import FloatArray, Image

_GOLDEN_RATIO = 0.6180339887
_LEAST_LABEL_HEIGHT = 15
_BLUR_CELLS = 4  # along a box's longer side


@lru_cache(maxsize=1024)
def class_colour(class_id: int) -> tuple[int, int, int]:
    """Return a BGR colour. The hue steps by the golden ratio, so that neighbouring ids get very different colours."""
    saturation = 0.6 if class_id // 5 % 2 else 0.85
    rgb = colorsys.hsv_to_rgb((0.58 + class_id * _GOLDEN_RATIO) % 1, saturation, 0.98)
    red, green, blue = (round(255 * level) for level in rgb)
    return blue, green, red


def draw_boxes(
    canvas: Image,
    xyxy: FloatArray,
    class_ids: Sequence[int],
    labels: Sequence[Label],
    line_width: int | None = None,
    colour_of: Callable[[int], tuple[int, int, int]] = class_colour,
) -> None:
    """Draw on a BGR image. Earlier boxes go on top, and their labels get the best places."""
    height, width = canvas.shape[:2]
    corners = np.rint(np.nan_to_num(xyxy).clip(0, [width - 1, height - 1] * 2)).astype(int)
    boxes = corners.tolist()
    label_height = _label_height(corners, (height * width) ** 0.5)
    line_width = line_width or max(round(label_height / 10), 1)
    for (left, top, right, bottom), class_id in zip(boxes[::-1], class_ids[::-1], strict=True):
        cv2.rectangle(canvas, (left, top), (right, bottom), colour_of(class_id), line_width)

    for label in place_labels(corners, labels, label_height, (height, width), line_width):
        paste_text(canvas, label.strip, label.left, label.top, colour_of(class_ids[label.box]))


def paste_text(canvas: Image, strip: Image, left: int, top: int, background: tuple[int, int, int]) -> None:
    """Draw rendered text on a coloured background. Any part beyond the right or bottom edge is cropped."""
    area = canvas[top : top + strip.shape[0], left : left + strip.shape[1]]
    if area.size:
        area[...] = cv2.applyColorMap(strip[: area.shape[0], : area.shape[1]], _tints(background))


def _label_height(corners: NDArray[np.int_], side: float) -> int:
    """Return a height that is readable when the whole image is on a screen, or less if the objects are small."""
    typical = np.median((corners[:, 2:] - corners[:, :2]).max(axis=1)) if len(corners) else side
    return max(round(np.clip(typical / 2, side / 90, side / 30)), _LEAST_LABEL_HEIGHT)


@lru_cache(maxsize=256)
def _tints(background: tuple[int, int, int]) -> Image:
    """Return a colour map from the background to a text colour that is readable on it."""
    ink = 0 if np.dot(background, (0.114, 0.587, 0.299)) > 135 else 255
    share = np.arange(256, dtype=np.float32)[:, None, None] / 255
    return (share * ink + (1 - share) * np.array(background, np.float32)).astype(np.uint8)


def blur_boxes(canvas: Image, xyxy: FloatArray) -> None:
    """Replace what is in each box with a blend of a few average colours. Unlike a Gaussian, this cannot be undone."""
    for left, top, right, bottom in np.nan_to_num(xyxy).clip(0, max(canvas.shape)).tolist():
        patch = canvas[math.floor(top) : math.ceil(bottom), math.floor(left) : math.ceil(right)]
        if patch.size:
            height, width = patch.shape[:2]
            cells = [math.ceil(min(_BLUR_CELLS * side / max(width, height), side / 4)) for side in (width, height)]
            colours = cv2.resize(patch, cells, interpolation=cv2.INTER_AREA)
            patch[...] = cv2.resize(colours, (width, height), interpolation=cv2.INTER_CUBIC)
