"""The sum of a video's events."""

from collections import Counter
from dataclasses import dataclass, field

from pydarknet.pipeline.records import Record
from pydarknet.track.places import Places


@dataclass
class Totals:
    places: Places
    tracks: Counter[str] = field(default_factory=Counter)
    last_id: int = 0
    _time: float = 0
    _counts: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """By event, place and class."""
    _milliseconds: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Of finished visits, by zone and class."""
    _inside: dict[tuple[str, int], tuple[str, float]] = field(default_factory=dict)
    """The class and the time of entry, by zone and track."""

    def add(self, events: list[Record], time: float) -> None:
        self._time = time
        for event in events:
            kind = event["event"]
            name = event["name"]
            self.last_id = max(self.last_id, event["track_id"])
            if "place" in event:
                self._counts[kind, event["place"], name] += 1
            else:
                self.tracks[name] += 1
            if kind == "rename":
                self.tracks[event["was"]] -= 1
            elif kind == "enter":
                self._inside[event["place"], event["track_id"]] = name, time
            elif kind == "exit":
                self._inside.pop((event["place"], event["track_id"]), None)
                self._milliseconds[event["place"], name] += round(1000 * event["seconds"])

    def exits(self) -> list[Record]:
        """The events that would end every visit now."""
        return [
            {"event": "exit", "track_id": number, "name": name, "place": zone, "seconds": round(self._time - since, 3)}
            for (zone, number), (name, since) in self._inside.items()
        ]

    def report(self) -> Record:
        """As counts.json has it."""
        return {
            "tracks": dict(sorted((+self.tracks).items())),
            "lines": {line.name: self._crossings(line.name) for line in self.places.lines},
            "zones": {zone.name: self._visits(zone.name) for zone in self.places.zones},
        }

    def _names(self, place: str, *kinds: str) -> list[str]:
        return sorted({name for kind, where, name in self._counts if where == place and kind in kinds})

    def _crossings(self, line: str) -> Record:
        return {
            name: {way: self._counts[way, line, name] for way in ("in", "out")}
            for name in self._names(line, "in", "out")
        }

    def _visits(self, zone: str) -> Record:
        visits = {}
        for name in self._names(zone, "enter"):
            entered = self._counts["enter", zone, name]
            stays = [event["seconds"] for event in self.exits() if (event["place"], event["name"]) == (zone, name)]
            seconds = self._milliseconds[zone, name] / 1000 + sum(stays)
            visits[name] = {
                "entered": entered,
                "exited": self._counts["exit", zone, name],
                "inside": len(stays),
                "dwell_seconds": round(seconds, 3),
                "mean_dwell_seconds": round(seconds / entered, 3),
            }
        return visits
