"""A plain line chart, so that a loss curve needs no plotting package."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pydarknet.arrays import FloatArray, Image
from pydarknet.media.opencv import cv2
from pydarknet.media.text import render

_PLOT = np.array([640, 440])
_LEFT, _TOP, _RIGHT, _BOTTOM = 70, 40, 190, 60
_TEXT_HEIGHT = 20
_TICKS = 5


class Series(NamedTuple):
    label: str
    x: FloatArray
    y: FloatArray
    colour: tuple[int, int, int]


def line_chart(series: Sequence[Series], x_title: str, y_title: str, limits: tuple[float, float]) -> Image:
    """Both axes run from 0 to their limit."""
    canvas = np.full((_TOP + _PLOT[1] + _BOTTOM, _LEFT + _PLOT[0] + _RIGHT, 3), 255, np.uint8)
    right, bottom = (_PLOT + (_LEFT, _TOP)).tolist()  # noqa: RUF005
    for share in np.linspace(0, 1, _TICKS + 1).tolist():
        x, y = round(_LEFT + share * _PLOT[0]), round(bottom - share * _PLOT[1])
        canvas[_TOP:bottom, x] = canvas[y, _LEFT:right] = 225
        _write(canvas, f"{share * limits[0]:.6g}", x, bottom + 4, 0.5)
        _write(canvas, f"{share * limits[1]:.3g}", _LEFT - 2, y - _TEXT_HEIGHT // 2, 1)
    _write(canvas, x_title, (_LEFT + right) // 2, bottom + 30, 0.5)
    _write(canvas, y_title, _LEFT, 8, 0.5)
    for index, line in enumerate(series):
        shares = (np.column_stack([line.x, line.y]) / limits).clip(0, 1)
        points = np.rint(shares * _PLOT * (1, -1) + (_LEFT, bottom)).astype(np.int32)
        cv2.polylines(canvas, [points], False, line.colour, 2, cv2.LINE_AA)
        y = _TOP + index * (_TEXT_HEIGHT + 4)
        canvas[y + 8 : y + 12, right + 14 : right + 38] = line.colour
        _write(canvas, line.label, right + 42, y, 0)
    return canvas


def _write(canvas: Image, text: str, x: int, top: int, alignment: float) -> None:
    """`alignment` is the share of the text that lies left of x."""
    strip = render(text, _TEXT_HEIGHT)
    left = max(round(x - alignment * strip.shape[1]), 0)
    area = canvas[top : top + _TEXT_HEIGHT, left : left + strip.shape[1]]
    np.minimum(area, 255 - strip[:, : area.shape[1], None], out=area)
