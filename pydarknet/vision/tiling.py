"""Finding small objects in a large image, by looking at overlapping tiles as well as the whole.

One object may then be seen several times, whole or in pieces. Two boxes from different views are taken for the same
object if they agree within the part of the image that both views cover.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pydarknet.errors import ImageError
from pydarknet.support.arrays import BoolArray, FloatArray, Image, IntArray, Size
from pydarknet.support.stopping import check_stop
from pydarknet.vision.boxes import ScoredBoxes, area, intersection, iou
from pydarknet.vision.grid import Grid
from pydarknet.vision.nms import survivors

MAX_TILES = 20_000

_AGREEMENT = 0.3
"""The least IoU between two sightings of one object. The whole view's box for a small object is rough."""
_NEAR_SEAM = 0.02
"""A box that ends within this share of a tile from a seam may go on beyond it."""
_MOSTLY = 0.6
_PARTLY = 0.3
_OUTWARDS = np.array([-1, -1, 1, 1], np.float32)


class TooManyTiles(ImageError):
    """An image is too large for its tiles."""


@dataclass(frozen=True)
class Tiling:
    size: Size
    overlap: float = 0.2
    max_tiles: int = MAX_TILES

    def windows(self, width: int, height: int) -> list[tuple[int, int, int, int]]:
        """Left, top, right and bottom of the whole image, then of each tile, if it needs more than one."""
        columns = self._spans(width, self.size[0])
        rows = self._spans(height, self.size[1])
        if (count := len(columns) * len(rows)) > self.max_tiles:
            problem = f"at {width}x{height} it needs {count:,} tiles, past the limit of {self.max_tiles:,}"
            raise TooManyTiles(f"{problem}. Use a larger --tile-size or a smaller --tile-overlap.")
        tiles = [(left, top, right, bottom) for top, bottom in rows for left, right in columns]
        return [(0, 0, width, height), *(tiles if len(tiles) > 1 else [])]

    def detect(self, detect: Callable[[Image], ScoredBoxes], image: Image, nms: float, agnostic: bool) -> ScoredBoxes:
        """Call `detect` on every view, and report each object once."""
        windows = self.windows(image.shape[1], image.shape[0])
        views = []
        for left, top, right, bottom in windows:
            check_stop()
            views.append(detect(image[top:bottom, left:right]))
        if len(views) == 1 or not any(len(view.xyxy) for view in views):
            return views[0]
        frames = np.array(windows, np.float32)
        seen = _Sightings.of(views, frames, _NEAR_SEAM * min(self.size), agnostic)
        side = max(self.size)
        tiles = frames[1:]
        grid = Grid(tiles, side)
        objects = [_resolve(seen, members, tiles, grid) for members in _group(seen, side)]
        xyxy, best, is_fragment, is_unconfirmed = map(np.array, zip(*objects, strict=True))
        confidence = seen.confidence[best]
        kind = seen.kind[best]
        grid = Grid(xyxy, side)
        is_part = _covered(xyxy, grid, is_fragment | is_unconfirmed, kind, _PARTLY)
        is_part |= _covered(xyxy, grid, is_fragment, kind * 0, _MOSTLY)  # of any class: half a dog may pass for a cat
        kept = np.flatnonzero(~is_part)
        kept = kept[_survivors(xyxy[kept], confidence[kept], kind[kept], nms, side)]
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


def _group(seen: _Sightings, side: int) -> list[list[int]]:
    """The sightings of each object. The best matches join first, and no view sees one object twice."""
    views = seen.view.tolist()
    groups = [{view: index} for index, view in enumerate(views)]
    for _, first, second in sorted(_matches(seen, side), reverse=True):
        kept = groups[first]
        joining = groups[second]
        if kept.keys().isdisjoint(joining):
            kept |= joining
            for index in joining.values():
                groups[index] = kept
    return [[*group.values()] for group in {id(group): group for group in groups}.values()]


def _matches(seen: _Sightings, side: int) -> Iterator[tuple[float, int, int]]:
    """Pairs of sightings that may be one object, each after its IoU on the ground that the two views share."""
    reach = np.where(seen.cut, seen.window, seen.xyxy)
    grid = Grid(reach, side)
    for own in np.split(np.arange(len(reach)), np.flatnonzero(np.diff(seen.view)) + 1)[1:]:  # each later view's
        check_stop()
        window = seen.window[own[0]]
        near = grid.near(window)
        others = near[(near < own[0]) & (area(intersection(reach[near], window)) > 0)]
        ours = intersection(reach[own, None], seen.window[others])
        theirs = intersection(reach[others], window)
        agreement = iou(ours, theirs)
        rows, columns = np.nonzero((agreement > _AGREEMENT) & (seen.kind[own, None] == seen.kind[others]))
        yield from zip(agreement[rows, columns].tolist(), others[columns].tolist(), own[rows].tolist(), strict=True)


def _resolve(seen: _Sightings, members: list[int], tiles: FloatArray, grid: Grid) -> _Object:
    """The best sighting from a view that holds the whole object, or else all the pieces together."""
    members = sorted(members, key=lambda index: -seen.confidence[index])
    boxes = seen.xyxy[members]
    cut = seen.cut[members]
    extent = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    is_unconfirmed = len(members) == 1 and _contain(tiles[grid.near(extent)], extent).sum() > 1
    is_whole = ~cut.any(axis=1) & _contain(seen.window[members], extent)
    if is_whole.any():
        return _Object(boxes[is_whole.argmax()], members[is_whole.argmax()], False, is_unconfirmed)
    return _Object(extent, members[0], bool((cut & (boxes == extent)).any()), is_unconfirmed)


def _covered(xyxy: FloatArray, grid: Grid, suspects: BoolArray, kind: IntArray, share: float) -> BoolArray:
    """The suspects of which a larger box of their kind covers at least `share`."""
    areas = area(xyxy)
    covered = np.zeros(len(xyxy), bool)
    for index in np.flatnonzero(suspects):
        near = grid.near(xyxy[index])
        larger = xyxy[near[(areas[near] > areas[index]) & (kind[near] == kind[index])]]
        covered[index] = (area(intersection(larger, xyxy[index])) >= share * areas[index]).any()
    return covered


def _survivors(xyxy: FloatArray, confidence: FloatArray, kind: IntArray, nms: float, side: int) -> IntArray:
    """NMS compares every pair, so it is given only the boxes that have a rival."""
    grid = Grid(xyxy, side)
    has_rival = np.array([(iou(xyxy[grid.near(box)], box) > 0.99 * nms).sum() > 1 for box in xyxy], bool)
    rivals = np.flatnonzero(has_rival)
    is_kept = ~has_rival
    is_kept[rivals[survivors(xyxy[rivals], confidence[rivals], kind[rivals], nms, None)]] = True
    kept = np.flatnonzero(is_kept)
    return kept[np.argsort(-confidence[kept], kind="stable")]


def _contain(windows: FloatArray, box: FloatArray) -> BoolArray:
    return np.asarray(((windows - box) * _OUTWARDS >= 0).all(axis=1))
