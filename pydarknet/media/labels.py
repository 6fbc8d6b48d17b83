"""Where a box's label goes, so that in a crowd it hides neither its neighbours nor their labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pydarknet.media.lettering import render
from pydarknet.support.arrays import Image

_SMALLER = 0.8
_LEAST_HEIGHT = 12
_HARMLESS_SHARE = 0.03
_WORST_SHARE = 0.25
# Each label is compared with every box, and nobody reads as many.
_MOST_LABELS = 500
_TRIES_WHEN_FULL = 30


class Label(NamedTuple):
    text: str
    brief: str
    """For where there is no room."""


class PlacedLabel(NamedTuple):
    box: int
    strip: Image
    left: int
    top: int


def place_labels(
    boxes: NDArray[np.int_], labels: Sequence[Label], height: int, canvas: tuple[int, int], line_width: int
) -> Iterator[PlacedLabel]:
    """Each is moved, then shrunk, then shortened, and at last left out. `canvas` is the picture's height and width."""
    smaller = max(round(_SMALLER * height), _LEAST_HEIGHT)
    # What may be hidden, and the cost of a pixel of it: the boxes, and then the labels as they are placed.
    boxes = boxes[:_MOST_LABELS]
    things = np.concatenate([boxes, np.zeros_like(boxes)])
    areas = (boxes[:, 2:] - boxes[:, :2] + 1).prod(axis=1)
    costs = np.concatenate([1 / areas, np.ones(len(boxes))])
    last_placed = 0
    for index, label in enumerate(labels[:_MOST_LABELS]):
        if index - last_placed > _TRIES_WHEN_FULL:
            return
        least_harm = _WORST_SHARE
        best = None
        for text, size in ((label.text, height), (label.text, smaller), (label.brief, smaller)):
            strip = render(text, size)[: canvas[0], : canvas[1]]
            places = _places(boxes[index], strip.shape, canvas, line_width)
            harms = _harms(places, things, costs)
            choice = np.maximum(harms, _HARMLESS_SHARE).argmin()  # the first of those that are good enough
            if harms[choice] < least_harm:
                least_harm = harms[choice]
                best = PlacedLabel(index, strip, *places[choice, :2].tolist())
            if least_harm <= _HARMLESS_SHARE:
                break
        if best:
            things[len(boxes) + index] = best.left, best.top, *np.add((best.left, best.top), best.strip.shape[::-1])
            last_placed = index
            yield best


def _places(
    box: NDArray[np.int_], shape: tuple[int, ...], canvas: tuple[int, int], line_width: int
) -> NDArray[np.int_]:
    """Above the box, below it, then just inside; flush with its left side or its right."""
    left, top, right, bottom = box.tolist()
    height, width = shape
    lefts = (left - line_width // 2, right + line_width // 2 + 1 - width)
    corners = np.array([(x, y) for y in (top - height, bottom + 1, top) for x in lefts])
    corners = corners.clip(0, (canvas[1] - width, canvas[0] - height))
    return np.hstack([corners, np.add(corners, (width, height))])


def _harms(places: NDArray[np.int_], things: NDArray[np.int_], costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each place, the largest share of any one thing that it would hide."""
    is_near = ((things[:, 2:] > places[:, :2].min(axis=0)) & (things[:, :2] < places[:, 2:].max(axis=0))).all(axis=1)
    near = things[is_near]
    sides = np.minimum(places[:, None, 2:], near[:, 2:]) - np.maximum(places[:, None, :2], near[:, :2])
    return (sides.clip(0).prod(axis=2) * costs[is_near]).max(axis=1, initial=0)
