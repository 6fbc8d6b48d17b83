"""From tracked boxes to what happened: objects appear, cross lines, and enter and leave zones."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydarknet.detections import Detection, Detections
from pydarknet.pipeline.records import Record
from pydarknet.track.places import Line, Places, Point, Zone

_MARGIN = 0.25
"""Of a box's shorter side. A box that jitters stays this near a line, so it has crossed only once it is further."""
_TRAIL_SECONDS = 2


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

    def events(self, tracked: Detections, time: float) -> list[Record]:
        assert tracked.track_id is not None
        events: list[Record] = []
        for box, number in zip(tracked, tracked.track_id.tolist(), strict=True):
            track = self._tracks.setdefault(number, _Track(number))
            point = (box.x1 + box.x2) / 2, min(box.y2, tracked.height - 1)
            events += self._follow(track, box, point, time)
        for track in [*self._tracks.values()]:
            if time - track.trail[-1][0] > self._lost_seconds:
                events += self._forget(track)
        return events

    def trail(self, number: int) -> list[Point]:
        return [point for _, point in self._tracks[number].trail]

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


def _vote(track: _Track, box: Detection) -> Iterator[Record]:
    track.votes[box.name] += box.confidence
    former = track.name
    track.name = max(track.votes, key=track.votes.__getitem__)
    if not track.trail:
        yield track.event("appear")
    elif track.name != former:
        yield track.event("rename", was=former)


def _cross(track: _Track, line: Line, point: Point, margin: float) -> Iterator[Record]:
    offset = line.offset(point)
    is_in = offset >= 0
    passage = track.passages.setdefault(line.name, _Passage(is_in, is_in))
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
