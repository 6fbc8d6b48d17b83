"""Finding small objects in a large image, by looking at overlapping tiles as well as the whole.

One object may then be seen several times, whole or in pieces. Two boxes from different views are taken for the same
object if they agree within the part of the image that both views cover.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pydarknet.support.arrays import BoolArray, FloatArray, Image, IntArray, Size
from pydarknet.vision.boxes import ScoredBoxes, area, intersection, iou
from pydarknet.vision.nms import survivors

_AGREEMENT = 0.3
"""The least IoU between two sightings of one object. The whole view's box for a small object is rough."""
_NEAR_SEAM = 0.02
"""A box that ends within this share of a tile from a seam may go on beyond it."""
_MOSTLY = 0.6
_PARTLY = 0.3
_OUTWARDS = np.array([-1, -1, 1, 1], np.float32)


@dataclass(frozen=True)
class Tiling:
    size: Size
    overlap: float

    def windows(self, width: int, height: int) -> list[tuple[int, int, int, int]]:
        """Left, top, right and bottom of the whole image, then of each tile, if it needs more than one."""
        columns, rows = self._spans(width, self.size[0]), self._spans(height, self.size[1])
        tiles = [(left, top, right, bottom) for top, bottom in rows for left, right in columns]
        return [(0, 0, width, height), *(tiles if len(tiles) > 1 else [])]

    def detect(self, detect: Callable[[Image], ScoredBoxes], image: Image, nms: float, agnostic: bool) -> ScoredBoxes:
        """Call `detect` on every view, and report each object once."""
        windows = self.windows(image.shape[1], image.shape[0])
        views = [detect(image[top:bottom, left:right]) for left, top, right, bottom in windows]
        if len(views) == 1 or not any(len(view.xyxy) for view in views):
            return views[0]
        frames = np.array(windows, np.float32)
        seen = _Sightings.of(views, frames, _NEAR_SEAM * min(self.size), agnostic)
        objects = [_resolve(seen, members, frames[1:]) for members in _group(seen)]
        xyxy, best, is_fragment, is_unconfirmed = map(np.array, zip(*objects, strict=True))
        confidence = seen.confidence[best]
        kind = seen.kind[best]
        is_part = _covered(xyxy, is_fragment | is_unconfirmed, kind, _PARTLY)
        is_part |= _covered(xyxy, is_fragment, kind * 0, _MOSTLY)  # of any class: half a dog may pass for a cat
        kept = np.flatnonzero(~is_part)
        kept = kept[survivors(xyxy[kept], confidence[kept], kind[kept], nms, None)]
        return ScoredBoxes(xyxy[kept], confidence[kept], seen.class_id[best[kept]])

    def _spans(self, length: int, tile: int) -> list[tuple[int, int]]:
        """Evenly spread, so that the last tile is as large as the rest."""
        if length <= tile:
            return [(0, length)]
        steps = math.ceil((length - tile) / max(tile * (1 - self.overlap), 1))
        starts = (step * (length - tile) // steps for step in range(steps + 1))
        return [(start, start + tile) for start in starts]


class _Sightings(NamedTuple):
    """The boxes of all views, as parallel arrays in the image's pixels."""

    xyxy: FloatArray
    confidence: FloatArray
    class_id: IntArray
    kind: IntArray
    """Only boxes of one kind can be the same object."""
    view: IntArray
    window: FloatArray
    """What the view covers, and a little more, so that even tiles that merely touch have ground in common."""
    cut: BoolArray
    """(N, 4): the sides of a box that lie on a seam."""

    @classmethod
    def of(cls, views: Sequence[ScoredBoxes], windows: FloatArray, margin: float, agnostic: bool) -> "_Sightings":
        view = np.repeat(np.arange(len(views)), [len(found.xyxy) for found in views])
        window = windows[view]
        xyxy = np.concatenate([found.xyxy for found in views]) + window[:, [0, 1, 0, 1]]
        confidence = np.concatenate([found.confidence for found in views])
        class_id = np.concatenate([found.class_id for found in views])
        cut = (np.abs(xyxy - window) <= margin) & (window != windows[0])
        return cls(xyxy, confidence, class_id, class_id * (not agnostic), view, window + margin * _OUTWARDS, cut)


class _Object(NamedTuple):
    xyxy: FloatArray
    best: int
    """The sighting that gives it its class and score."""
    is_fragment: bool
    """It ends at a seam, and no view shows the rest."""
    is_unconfirmed: bool
    """Only one view found it, though another tile covers the same ground."""


def _group(seen: _Sightings) -> list[list[int]]:
    """The sightings of each object. The best matches join first, and no view sees one object twice."""
    views = seen.view.tolist()
    groups = [{view: index} for index, view in enumerate(views)]
    for _, first, second in sorted(_matches(seen), reverse=True):
        kept = groups[first]
        joining = groups[second]
        if kept.keys().isdisjoint(joining):
            kept |= joining
            for index in joining.values():
                groups[index] = kept
    return [[*group.values()] for group in {id(group): group for group in groups}.values()]


def _matches(seen: _Sightings) -> Iterator[tuple[float, int, int]]:
    """Pairs of sightings that may be one object, each after its IoU on the ground that the two views share."""
    reach = np.where(seen.cut, seen.window, seen.xyxy)
    for view in np.unique(seen.view)[1:]:
        own = np.flatnonzero(seen.view == view)
        window = seen.window[own[0]]
        others = np.flatnonzero((seen.view < view) & (area(intersection(reach, window)) > 0))
        ours = intersection(reach[own, None], seen.window[others])
        theirs = intersection(reach[others], window)
        agreement = iou(ours, theirs)
        rows, columns = np.nonzero((agreement > _AGREEMENT) & (seen.kind[own, None] == seen.kind[others]))
        yield from zip(agreement[rows, columns].tolist(), others[columns].tolist(), own[rows].tolist(), strict=True)


def _resolve(seen: _Sightings, members: list[int], tiles: FloatArray) -> _Object:
    """The best sighting from a view that holds the whole object, or else all the pieces together."""
    members = sorted(members, key=lambda index: -seen.confidence[index])
    boxes = seen.xyxy[members]
    cut = seen.cut[members]
    extent = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    is_unconfirmed = len(members) == 1 and _contain(tiles, extent).sum() > 1
    is_whole = ~cut.any(axis=1) & _contain(seen.window[members], extent)
    if is_whole.any():
        return _Object(boxes[is_whole.argmax()], members[is_whole.argmax()], False, is_unconfirmed)
    return _Object(extent, members[0], bool((cut & (boxes == extent)).any()), is_unconfirmed)


def _covered(xyxy: FloatArray, suspects: BoolArray, kind: IntArray, share: float) -> BoolArray:
    """The suspects of which a larger box of their kind covers at least `share`."""
    areas = area(xyxy)
    covered = np.zeros(len(xyxy), bool)
    for index in np.flatnonzero(suspects):
        larger = xyxy[(areas > areas[index]) & (kind == kind[index])]
        covered[index] = (area(intersection(larger, xyxy[index])) >= share * areas[index]).any()
    return covered


def _contain(windows: FloatArray, box: FloatArray) -> BoolArray:
    return np.asarray(((windows - box) * _OUTWARDS >= 0).all(axis=1))
