"""Events as the rows of events.csv, which are also what a webhook gets."""

from collections.abc import Iterator
from datetime import timedelta

from pydarknet.pipeline.records import Record
from pydarknet.pipeline.result import Result

COLUMNS = ("source", "frame", "time", "clock", "event", "place", "track_id", "name", "seconds")


def event_rows(result: Result) -> Iterator[Record]:
    """Yield a row for each event at a line or a zone. An event from release 0.2.0 has no time but its frame's."""
    for event in result.tracking.events if result.tracking else ():
        if event.place is None:
            continue
        found = result.found
        assert found.time is not None
        frame, time = (found.frame, found.time) if event.time is None else (event.frame, event.time)
        clock = result.clock and (result.clock - timedelta(seconds=found.time - time)).isoformat("T", "milliseconds")
        values = (result.item.sequence, frame, time, clock, event.kind, event.place, event.track_id, event.name)
        row = dict(zip(COLUMNS, (*values, event.seconds), strict=True))
        yield row | {"snapshot": event.snapshot} if event.snapshot else row
