"""Chooses where each box's label goes, so that in a crowd it covers neither other boxes nor their labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pydarknet.media.text_rendering import render
from pydarknet.support.arrays import Image

_SMALLER = 0.8
_LEAST_HEIGHT = 12
_ACCEPTABLE_COVER = 0.03
_MOST_COVER = 0.25
# Each label is compared with every box, which is slow, and nobody could read more labels than this.
_MOST_LABELS = 500
_TRIES_WHEN_FULL = 30


_Rectangle: TypeAlias = tuple[int, int, int, int]


class _Obstacle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    cost: float
    """The cost of covering one of its pixels."""


class Label(NamedTuple):
    text: str
    brief: str
    """A shorter text, used when there is little room."""


class PlacedLabel(NamedTuple):
    box: int
    strip: Image
    left: int
    top: int


def place_labels(
    boxes: NDArray[np.int_], labels: Sequence[Label], height: int, canvas: tuple[int, int], line_width: int
) -> Iterator[PlacedLabel]:
    """A label that does not fit is moved, then shrunk, then shortened, then omitted. `canvas` is (height, width)."""
    smaller = max(round(_SMALLER * height), _LEAST_HEIGHT)
    corners = boxes[:_MOST_LABELS].tolist()
    # The obstacles are the boxes, and then the labels as they are placed.
    obstacles = [_Obstacle(x1, y1, x2, y2, 1 / ((x2 - x1 + 1) * (y2 - y1 + 1) or 1)) for x1, y1, x2, y2 in corners]
    last_placed = 0
    for index, label in enumerate(labels[:_MOST_LABELS]):
        if index - last_placed > _TRIES_WHEN_FULL:
            return
        least_cover = _MOST_COVER
        best = None
        for text, size in ((label.text, height), (label.text, smaller), (label.brief, smaller)):
            strip = render(text, size)[: canvas[0], : canvas[1]]
            places = _places(corners[index], strip.shape, canvas, line_width)
            near = _near(places, obstacles)
            for place in places:
                if (cover := _covered_fraction(place, near, least_cover)) < least_cover:
                    least_cover = cover
                    best = PlacedLabel(index, strip, *place[:2])
                if least_cover <= _ACCEPTABLE_COVER:
                    break
            if least_cover <= _ACCEPTABLE_COVER:
                break
        if best:
            rows, columns = best.strip.shape
            obstacles.append(_Obstacle(best.left, best.top, best.left + columns, best.top + rows, cost=1))
            last_placed = index
            yield best


def _places(box: Sequence[int], shape: tuple[int, ...], canvas: tuple[int, int], line_width: int) -> list[_Rectangle]:
    """Return the candidate places: above the box, below it and just inside it, each aligned left and right."""
    left, top, right, bottom = box
    height, width = shape
    lefts = [min(max(x, 0), canvas[1] - width) for x in (left - line_width // 2, right + line_width // 2 + 1 - width)]
    tops = [min(max(y, 0), canvas[0] - height) for y in (top - height, bottom + 1, top)]
    return [(x, y, x + width, y + height) for y in tops for x in lefts]


def _near(places: Sequence[_Rectangle], obstacles: Sequence[_Obstacle]) -> list[_Obstacle]:
    lefts, tops, rights, bottoms = zip(*places, strict=True)
    left, top = min(lefts), min(tops)
    right, bottom = max(rights), max(bottoms)
    return [o for o in obstacles if o.right > left and o.left < right and o.bottom > top and o.top < bottom]


def _covered_fraction(place: _Rectangle, obstacles: Sequence[_Obstacle], enough: float) -> float:
    """Return the largest fraction of any one obstacle that a label in this place would cover, or stop at `enough`.

    There are few obstacles nearby, so plain Python is several times as fast as NumPy here.
    """
    left, top, right, bottom = place
    most = 0.0
    for x1, y1, x2, y2, cost in obstacles:
        if x2 > left and x1 < right and y2 > top and y1 < bottom:
            width = min(right, x2) - max(left, x1)
            height = min(bottom, y2) - max(top, y1)
            most = max(most, width * height * cost)
            if most >= enough:
                break
    return most
