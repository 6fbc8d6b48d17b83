"""Chooses where each box's label goes, so that in a crowd it covers neither other boxes nor their labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
    # The obstacles are the boxes, and then the labels as they are placed. Each has a cost for each covered pixel.
    boxes = boxes[:_MOST_LABELS]
    obstacles = np.concatenate([boxes, np.zeros_like(boxes)])
    areas = (boxes[:, 2:] - boxes[:, :2] + 1).prod(axis=1)
    costs = np.concatenate([1 / areas, np.ones(len(boxes))])
    last_placed = 0
    for index, label in enumerate(labels[:_MOST_LABELS]):
        if index - last_placed > _TRIES_WHEN_FULL:
            return
        least_cover = _MOST_COVER
        best = None
        for text, size in ((label.text, height), (label.text, smaller), (label.brief, smaller)):
            strip = render(text, size)[: canvas[0], : canvas[1]]
            places = _places(boxes[index], strip.shape, canvas, line_width)
            covered = _covered_fractions(places, obstacles, costs)
            choice = np.maximum(covered, _ACCEPTABLE_COVER).argmin()  # the first place that is good enough
            if covered[choice] < least_cover:
                least_cover = covered[choice]
                best = PlacedLabel(index, strip, *places[choice, :2].tolist())
            if least_cover <= _ACCEPTABLE_COVER:
                break
        if best:
            obstacles[len(boxes) + index] = best.left, best.top, *np.add((best.left, best.top), best.strip.shape[::-1])
            last_placed = index
            yield best


def _places(
    box: NDArray[np.int_], shape: tuple[int, ...], canvas: tuple[int, int], line_width: int
) -> NDArray[np.int_]:
    """Return the candidate places: above the box, below it and just inside it, each aligned left and right."""
    left, top, right, bottom = box.tolist()
    height, width = shape
    lefts = (left - line_width // 2, right + line_width // 2 + 1 - width)
    corners = np.array([(x, y) for y in (top - height, bottom + 1, top) for x in lefts])
    corners = corners.clip(0, (canvas[1] - width, canvas[0] - height))
    return np.hstack([corners, np.add(corners, (width, height))])


def _covered_fractions(
    places: NDArray[np.int_], obstacles: NDArray[np.int_], costs: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each place, return the largest fraction of any one obstacle that a label there would cover."""
    is_near = ((obstacles[:, 2:] > places[:, :2].min(axis=0)) & (obstacles[:, :2] < places[:, 2:].max(axis=0))).all(
        axis=1
    )
    near = obstacles[is_near]
    sides = np.minimum(places[:, None, 2:], near[:, 2:]) - np.maximum(places[:, None, :2], near[:, :2])
    return (sides.clip(0).prod(axis=2) * costs[is_near]).max(axis=1, initial=0)
