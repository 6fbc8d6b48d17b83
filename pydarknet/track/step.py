"""Tracking as a step of the pipeline."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from pydarknet.detections import Detections
from pydarknet.errors import DarknetError, DarknetWarning
from pydarknet.pipeline.detecting import Result
from pydarknet.pipeline.records import CORNERS, Record, describe, detections_in
from pydarknet.track.events import Watcher
from pydarknet.track.overlay import Overlay
from pydarknet.track.places import Places
from pydarknet.track.sequences import sequence_of
from pydarknet.track.totals import Totals
from pydarknet.track.tracker import Tracker

_COLUMNS = ("class_id", "confidence", *CORNERS)
_GRACE_SECONDS = 0.5  # so that a track is forgotten only after the tracker has given it up


@dataclass(frozen=True)
class TrackOptions:
    places: Places
    start_conf: float
    lost_seconds: float
    frame_rate: float
    """Of images that stand for frames."""


class TrackingStep:
    """Keeps a tracker for each sequence. A resumed one is brought back by giving it the earlier records again."""

    def __init__(self, options: TrackOptions, totals_of: Callable[[str], Totals]) -> None:
        """`totals_of` gives what earlier runs counted for a sequence."""
        self._options = options
        self._totals_of = totals_of
        self._sequences: dict[str, _Sequence] = {}

    def __call__(self, result: Result) -> Result:
        is_finished_video = result.item.kind == "video" and result.frame is None
        if result.found is None or is_finished_video:
            return result
        name = sequence_of(result.item.source)
        if name not in self._sequences:
            is_live = result.frame and result.frame.clock
            totals = deepcopy(self._totals_of(name)) if is_live else Totals(self._options.places)
            rate = result.frame.rate if result.frame else self._options.frame_rate
            self._sequences[name] = _Sequence(self._options, rate, totals)
            _check_places(name, self._options.places, result.found)
        return self._sequences[name].advance(result, result.found)


class _Sequence:
    def __init__(self, options: TrackOptions, rate: float, totals: Totals) -> None:
        self._tracker = Tracker(rate, start_conf=options.start_conf, lost_seconds=options.lost_seconds)
        self._watcher = Watcher(options.places, options.lost_seconds + _GRACE_SECONDS)
        self._totals = totals
        # A live source that is resumed has a gap that no track outlasts.
        self._ids_used = totals.last_id
        self._pending = totals.exits()

    def advance(self, result: Result, found: Detections) -> Result:
        time = found.time
        assert time is not None
        rows = _rows(result.earlier or describe(found))
        boxes = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
        exact = detections_in({"detections": boxes, "width": found.width, "height": found.height}, found.names)
        found = replace(exact, source=found.source, frame=found.frame, time=time)
        ids = self._tracker.identify(found)
        tracked = replace(found, track_id=ids + self._ids_used)[ids > 0]
        if result.earlier and describe(tracked)["detections"] != result.earlier["detections"]:
            cause = "its frames or the version of `trackers` have changed. Leave out --resume to start again"
            raise DarknetError(f"{sequence_of(result.item.source)}: cannot be resumed, because {cause}.")
        events = self._pending + self._watcher.events(tracked, found.xyxy[ids == 0], time)
        self._pending = []
        self._totals.add(events, time)
        trails = {int(number): self._watcher.trail(number) for number in ids[ids > 0] + self._ids_used}
        notes = {"events": events, "untracked": [rows[index] for index in np.flatnonzero(ids == 0)]}
        overlay = Overlay(self._totals.places, trails, self._totals.report())
        return replace(result, found=tracked, notes=notes, overlay=overlay.draw)


def _rows(record: Record) -> list[list[float]]:
    """Every box, rounded as its record has it and in a fixed order, so that a replay is exact."""
    rows = [[box[column] for column in _COLUMNS] for box in record["detections"]] + record.get("untracked", [])
    return sorted(rows, key=lambda row: (-row[1], row))


def _check_places(name: str, places: Places, found: Detections) -> None:
    for place in places.out_of_sight(found.width, found.height):
        message = f"{name}: {place} lies outside its {found.width}x{found.height} pixels, so it will count nothing."
        warnings.warn(message, DarknetWarning, stacklevel=1)
