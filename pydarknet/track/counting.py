"""Finds events in tracked boxes: objects appear, cross lines, and enter and leave zones."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pydarknet.detections import Detection, Detections
from pydarknet.pipeline.result import Event
from pydarknet.support.arrays import FloatArray
from pydarknet.track.geometry import Line, Places, Point, Zone
from pydarknet.vision.boxes import iou

_MARGIN = 0.25
"""How far past a line or a zone's edge an object must be, as a fraction of its box's shorter side."""
_TRAIL_SECONDS = 2
_FRAMES_TRACED = 8
_SAME_OBJECT_IOU = 0.3


@dataclass
class _LineState:
    """Where one track is in relation to one line."""

    was_in: bool
    """The side that the object was last clearly on."""
    is_in: bool
    went_through: bool = False
    """Whether its last change of side was between the line's two ends."""


class _Visit(NamedTuple):
    name: str
    first_seen: float
    last_seen: float


@dataclass
class _Track:
    track_id: int
    name: str = ""
    """The class with the highest total confidence so far. The class in a single frame may flicker."""
    votes: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    trail: deque[tuple[float, Point]] = field(default_factory=deque)
    lines: dict[str, _LineState] = field(default_factory=dict)
    visits: dict[str, _Visit] = field(default_factory=dict)

    def crossing(self, line: str) -> Iterator[Event]:
        state = self.lines[line]
        if state.is_in != state.was_in and state.went_through:
            yield Event("in" if state.is_in else "out", self.track_id, self.name, line)
        state.was_in = state.is_in

    def exit(self, zone: str) -> Event:
        visit = self.visits.pop(zone)
        return Event("exit", self.track_id, visit.name, zone, round(visit.last_seen - visit.first_seen, 3))


class EventDetector:
    """Follows the tracks of one video. An object's position is the middle of its box's bottom edge, on the ground."""

    def __init__(self, places: Places, lost_seconds: float) -> None:
        self._places = places
        self._lost_seconds = lost_seconds
        self._tracks: dict[int, _Track] = {}
        self._untracked: deque[FloatArray] = deque(maxlen=_FRAMES_TRACED)

    def update(self, tracked: Detections, untracked: FloatArray, time: float) -> list[Event]:
        """Return the events of one frame. `untracked` holds the corners of the frame's other boxes."""
        assert tracked.track_id is not None
        events: list[Event] = []
        for box, track_id in zip(tracked, tracked.track_id.tolist(), strict=True):
            if track_id not in self._tracks:
                origin = _foot(self._first_box(box), tracked.height)
                self._tracks[track_id] = self._start_track(track_id, origin, time)
            events += self._follow(self._tracks[track_id], box, _foot(box.xyxy, tracked.height), time)
        self._untracked.appendleft(untracked)
        for track in [*self._tracks.values()]:
            if time - track.trail[-1][0] > self._lost_seconds:
                events += self._forget(track)
        return events

    def trail(self, track_id: int) -> list[Point]:
        return [point for _, point in self._tracks[track_id].trail]

    def _first_box(self, box: Detection) -> Sequence[float]:
        """Trace a new track back through the untracked boxes, since it may have crossed a line before confirmation."""
        earliest = np.array(box.xyxy, np.float32)
        for boxes in self._untracked:
            overlaps = iou(earliest, boxes)
            if overlaps.max(initial=0) < _SAME_OBJECT_IOU:
                break
            earliest = boxes[overlaps.argmax()]
        return earliest.tolist()

    def _start_track(self, track_id: int, origin: Point, time: float) -> _Track:
        sides = {line.name: line.offset(origin) >= 0 for line in self._places.lines}
        lines = {name: _LineState(is_in, is_in) for name, is_in in sides.items()}
        return _Track(track_id, trail=deque([(time, origin)]), lines=lines)

    def _follow(self, track: _Track, box: Detection, point: Point, time: float) -> Iterator[Event]:
        yield from _vote(track, box)
        margin = _MARGIN * min(box.x2 - box.x1, box.y2 - box.y1)
        for line in self._places.lines:
            yield from _cross(track, line, point, margin)
        for zone in self._places.zones:
            yield from _visit(track, zone, point, margin, time)
        track.trail.append((time, point))
        while time - track.trail[0][0] > _TRAIL_SECONDS:
            track.trail.popleft()

    def _forget(self, track: _Track) -> Iterator[Event]:
        """End a lost track. At a door or the frame's edge, an object disappears before it is clearly past a line."""
        del self._tracks[track.track_id]
        for line in track.lines:
            yield from track.crossing(line)
        yield from [track.exit(zone) for zone in [*track.visits]]


def _foot(xyxy: Sequence[float], height: int) -> Point:
    left, _, right, bottom = xyxy
    return (left + right) / 2, min(bottom, height - 1)


def _vote(track: _Track, box: Detection) -> Iterator[Event]:
    is_new = not track.votes
    track.votes[box.name] += box.confidence
    former = track.name
    track.name = max(track.votes, key=track.votes.__getitem__)
    if is_new:
        yield Event("appear", track.track_id, track.name)
    elif track.name != former:
        yield Event("rename", track.track_id, track.name, was=former)


def _cross(track: _Track, line: Line, point: Point, margin: float) -> Iterator[Event]:
    offset = line.offset(point)
    is_in = offset >= 0
    state = track.lines[line.name]
    if is_in != state.is_in:
        state.is_in = is_in
        state.went_through = line.is_met_by(track.trail[-1][1], point)
    if abs(offset) > margin:
        yield from track.crossing(line.name)


def _visit(track: _Track, zone: Zone, point: Point, margin: float, time: float) -> Iterator[Event]:
    depth = zone.depth(point)
    visit = track.visits.get(zone.name)
    if depth >= 0:
        track.visits[zone.name] = visit._replace(last_seen=time) if visit else _Visit(track.name, time, time)
        if not visit:
            yield Event("enter", track.track_id, track.name, zone.name)
    elif visit and depth < -margin:
        yield track.exit(zone.name)
