"""Tracking as an ordered step of the pipeline."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from pydarknet.detections import Detections
from pydarknet.errors import DarknetError, DarknetWarning
from pydarknet.pipeline.records import as_stored
from pydarknet.pipeline.result import Result, Tracking
from pydarknet.track.counting import EventDetector
from pydarknet.track.geometry import Places
from pydarknet.track.overlay import Overlay
from pydarknet.track.totals import Totals
from pydarknet.track.tracker import Tracker

_GRACE_SECONDS = 0.5  # so that a track is forgotten only after the tracker has dropped it


@dataclass(frozen=True)
class TrackOptions:
    places: Places
    start_conf: float
    lost_seconds: float
    frame_rate: float
    """Frames per second, when the source is a folder of images."""


class TrackingStep:
    """Keeps a tracker for each sequence. A resumed tracker gets its state back by seeing the stored boxes again."""

    def __init__(self, options: TrackOptions, every: int, totals_of: Callable[[str], Totals]) -> None:
        """`totals_of` returns what earlier runs counted for a sequence."""
        self._options = options
        self._folder_rate = options.frame_rate / every
        self._totals_of = totals_of
        self._sequences: dict[str, _SequenceTracker] = {}

    def __call__(self, result: Result) -> Result:
        is_finished_video = result.item.kind == "video" and result.image is None
        if result.detections is None or is_finished_video:
            return result
        name = result.item.sequence
        if name not in self._sequences:
            totals = deepcopy(self._totals_of(name)) if result.is_live else Totals(self._options.places)
            self._sequences[name] = _SequenceTracker(self._options, self._folder_rate, totals)
            _warn_of_places_outside(name, self._options.places, result.found)
        return self._sequences[name].update(result)


class _SequenceTracker:
    def __init__(self, options: TrackOptions, rate: float, totals: Totals) -> None:
        self._tracker = Tracker(rate, start_conf=options.start_conf, lost_seconds=options.lost_seconds)
        self._events = EventDetector(options.places, options.lost_seconds + _GRACE_SECONDS)
        self._totals = totals
        # No track survives the gap in a resumed live source. Its open visits end, and new ids follow the old ones.
        self._ids_used = totals.last_id
        self._pending = totals.exits()

    def update(self, result: Result) -> Result:
        found = _all_boxes(result)
        assert found.time is not None
        ids = self._tracker.identify(found)
        tracked = replace(found, track_id=ids + self._ids_used)[ids > 0]
        untracked = found[ids == 0]
        if result.is_resumed and not _have_same_tracks(tracked, result.found):
            problem = "This run cannot be resumed, because its frames or the version of `trackers` have changed."
            raise DarknetError(f"{result.item.sequence}: {problem} Leave out --resume to start again.")
        events = self._pending + self._events.update(tracked, untracked.xyxy, found.time)
        self._pending = []
        self._totals.add(events, found.time)
        trails = {int(track_id): self._events.trail(track_id) for track_id in ids[ids > 0] + self._ids_used}
        overlay = Overlay(self._totals.places, trails, self._totals.report())
        tracking = result.tracking or Tracking(events, untracked)
        return replace(result, detections=tracked, tracking=tracking, overlay=overlay.draw)


def _all_boxes(result: Result) -> Detections:
    """Return a frame's boxes rounded as in a record and in a fixed order, so that a resumed run sees the same input."""
    parts = [result.found, result.tracking.untracked] if result.tracking else [as_stored(result.found)]
    found = replace(
        result.found,
        xyxy=np.concatenate([part.xyxy for part in parts]),
        confidence=np.concatenate([part.confidence for part in parts]),
        class_id=np.concatenate([part.class_id for part in parts]),
        track_id=None,
    )
    return found[np.lexsort((*found.xyxy.T[::-1], found.class_id, -found.confidence))]


def _have_same_tracks(first: Detections, second: Detections) -> bool:
    assert first.track_id is not None and second.track_id is not None
    return [*first] == [*second] and np.array_equal(first.track_id, second.track_id)


def _warn_of_places_outside(sequence: str, places: Places, found: Detections) -> None:
    for name in places.outside(found.width, found.height):
        problem = f"{name} lies outside the {found.width}x{found.height} frame, so it will count nothing."
        warnings.warn(f"{sequence}: The line or zone {problem}", DarknetWarning, stacklevel=1)
