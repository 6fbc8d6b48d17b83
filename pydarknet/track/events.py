"""From tracked boxes to what happened: objects appear, cross lines, and enter and leave zones."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pydarknet.detections import Detection, Detections
from pydarknet.pipeline.records import Record
from pydarknet.support.arrays import FloatArray
from pydarknet.track.places import Line, Places, Point, Zone
from pydarknet.vision.boxes import iou

_MARGIN = 0.25
"""Of a box's shorter side. A box that jitters stays this near a line, so it has crossed only once it is further."""
_TRAIL_SECONDS = 2
_FRAMES_TRACED = 8
_SAME_OBJECT = 0.3


@dataclass
class _Passage:
    """A track and a line."""

    was_in: bool
    """The side that it was last clearly on."""
    is_in: bool
    went_through: bool = False
    """Whether it last changed sides between the line's ends."""


class _Visit(NamedTuple):
    name: str
    first_seen: float
    last_seen: float


@dataclass
class _Track:
    number: int
    name: str = ""
    """The class that has scored most so far. A frame's own may flicker."""
    votes: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    trail: deque[tuple[float, Point]] = field(default_factory=deque)
    passages: dict[str, _Passage] = field(default_factory=dict)
    visits: dict[str, _Visit] = field(default_factory=dict)

    def event(self, kind: str, **details: object) -> Record:
        return {"event": kind, "track_id": self.number, "name": self.name} | details

    def crossing(self, line: str) -> Iterator[Record]:
        passage = self.passages[line]
        if passage.is_in != passage.was_in and passage.went_through:
            yield self.event("in" if passage.is_in else "out", place=line)
        passage.was_in = passage.is_in

    def exit(self, zone: str) -> Record:
        visit = self.visits.pop(zone)
        return self.event("exit", name=visit.name, place=zone, seconds=round(visit.last_seen - visit.first_seen, 3))


class Watcher:
    """Follows the tracks of one video. An object is where it touches the ground: the middle of its box's bottom."""

    def __init__(self, places: Places, lost_seconds: float) -> None:
        self._places = places
        self._lost_seconds = lost_seconds
        self._tracks: dict[int, _Track] = {}
        self._untracked: deque[FloatArray] = deque(maxlen=_FRAMES_TRACED)

    def events(self, tracked: Detections, untracked: FloatArray, time: float) -> list[Record]:
        """`untracked` is the frame's other boxes."""
        assert tracked.track_id is not None
        events: list[Record] = []
        for box, number in zip(tracked, tracked.track_id.tolist(), strict=True):
            if number not in self._tracks:
                self._tracks[number] = self._begin(number, _foot(self._first_sight(box), tracked.height), time)
            events += self._follow(self._tracks[number], box, _foot(box.xyxy, tracked.height), time)
        self._untracked.appendleft(untracked)
        for track in [*self._tracks.values()]:
            if time - track.trail[-1][0] > self._lost_seconds:
                events += self._forget(track)
        return events

    def trail(self, number: int) -> list[Point]:
        return [point for _, point in self._tracks[number].trail]

    def _first_sight(self, box: Detection) -> Sequence[float]:
        """A track is confirmed some frames after its object comes into view, by when that may have crossed a line."""
        earliest = np.array(box.xyxy, np.float32)
        for boxes in self._untracked:
            overlaps = iou(earliest, boxes)
            if overlaps.max(initial=0) < _SAME_OBJECT:
                break
            earliest = boxes[overlaps.argmax()]
        return earliest.tolist()

    def _begin(self, number: int, origin: Point, time: float) -> _Track:
        sides = {line.name: line.offset(origin) >= 0 for line in self._places.lines}
        passages = {name: _Passage(is_in, is_in) for name, is_in in sides.items()}
        return _Track(number, trail=deque([(time, origin)]), passages=passages)

    def _follow(self, track: _Track, box: Detection, point: Point, time: float) -> Iterator[Record]:
        yield from _vote(track, box)
        margin = _MARGIN * min(box.x2 - box.x1, box.y2 - box.y1)
        for line in self._places.lines:
            yield from _cross(track, line, point, margin)
        for zone in self._places.zones:
            yield from _visit(track, zone, point, margin, time)
        track.trail.append((time, point))
        while time - track.trail[0][0] > _TRAIL_SECONDS:
            track.trail.popleft()

    def _forget(self, track: _Track) -> Iterator[Record]:
        """At a door or the picture's edge, an object vanishes before it is well past the line."""
        del self._tracks[track.number]
        for line in track.passages:
            yield from track.crossing(line)
        yield from [track.exit(zone) for zone in [*track.visits]]


def _foot(xyxy: Sequence[float], height: int) -> Point:
    left, _, right, bottom = xyxy
    return (left + right) / 2, min(bottom, height - 1)


def _vote(track: _Track, box: Detection) -> Iterator[Record]:
    is_new = not track.votes
    track.votes[box.name] += box.confidence
    former = track.name
    track.name = max(track.votes, key=track.votes.__getitem__)
    if is_new:
        yield track.event("appear")
    elif track.name != former:
        yield track.event("rename", was=former)


def _cross(track: _Track, line: Line, point: Point, margin: float) -> Iterator[Record]:
    offset = line.offset(point)
    is_in = offset >= 0
    passage = track.passages[line.name]
    if is_in != passage.is_in:
        passage.is_in = is_in
        passage.went_through = line.is_met_by(track.trail[-1][1], point)
    if abs(offset) > margin:
        yield from track.crossing(line.name)


def _visit(track: _Track, zone: Zone, point: Point, margin: float, time: float) -> Iterator[Record]:
    depth = zone.depth(point)
    visit = track.visits.get(zone.name)
    if depth >= 0:
        track.visits[zone.name] = visit._replace(last_seen=time) if visit else _Visit(track.name, time, time)
        if not visit:
            yield track.event("enter", place=zone.name)
    elif visit and depth < -margin:
        yield track.exit(zone.name)
