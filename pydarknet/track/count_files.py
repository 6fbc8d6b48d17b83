"""events.csv and counts.json. Both can be computed from the results, so a resumed run writes them again."""

import json
import re
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydarknet.errors import DarknetError, DarknetWarning
from pydarknet.pipeline.journal import canonical_source
from pydarknet.pipeline.records import clock_text
from pydarknet.pipeline.result import Result, Results
from pydarknet.support.ownership import OutputFile, starts_with
from pydarknet.support.text import csv_line
from pydarknet.support.writing import StorageError, write_errors
from pydarknet.track.geometry import Places
from pydarknet.track.totals import Totals, TotalsReport

_HEADER = csv_line(("source", "frame", "time", "clock", "event", "place", "track_id", "name", "seconds")).encode()
_SECONDS_BETWEEN_SAVES = 2


class CountLog:
    """The totals of every sequence. If it has a `folder`, it keeps the two files there up to date."""

    def __init__(self, places: Places, folder: Path | None) -> None:
        """Check that the files may be written, but do not write them yet."""
        self._places = places
        self._totals: dict[str, tuple[str, Totals]] = {}
        self._files = _CountFiles(folder) if folder else None

    def totals_of(self, sequence: str) -> Totals:
        _, totals = self._totals.setdefault(canonical_source(sequence), (sequence, Totals(self._places)))
        return totals

    def report(self) -> dict[str, TotalsReport]:
        return {name: totals.report() for name, totals in [*self._totals.values()]}

    @contextmanager
    def opened(self, earlier: Iterable[Result]) -> Iterator[None]:
        """Start from the results of earlier runs, and save the final counts after the block."""
        if not self._files:
            yield
            return
        self._files.start(map(self._add, earlier))
        try:
            yield
        finally:
            self._files.close(self.report())

    def add_each(self, results: Iterable[Result]) -> Results:
        """Yield the results unchanged, and add the new ones to the totals."""
        saved_at = 0.0
        for result in results:
            rows = b"" if result.is_resumed else self._add(result)
            if self._files and rows:
                self._files.add_events(rows)
            if self._files and time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                saved_at = time.monotonic()
                self._files.save_counts(self.report())
            yield result

    def _add(self, result: Result) -> bytes:
        """Add a frame's events to the totals, and return its rows for events.csv."""
        if result.tracking is None:
            return b""
        sequence = result.item.sequence
        assert result.found.time is not None
        self.totals_of(sequence).add(result.tracking.events, result.found.time)
        origin = (sequence, result.found.frame, result.found.time, clock_text(result))
        rows = [
            csv_line((*origin, event.kind, event.place, event.track_id, event.name, event.seconds))
            for event in result.tracking.events
            if event.place is not None
        ]
        return "".join(rows).encode(errors="backslashreplace")


class _CountFiles:
    def __init__(self, folder: Path) -> None:
        self._events = OutputFile(folder / "events.csv", looks_ours=starts_with(re.escape(_HEADER)))
        self._counts = OutputFile(folder / "counts.json")
        self._events.check_writable()
        self._counts.check_writable()

    def start(self, rows: Iterable[bytes]) -> None:
        with self._events.writing() as file:
            file.write(_HEADER)
            file.writelines(rows)
        with write_errors(self._events.path):
            self._events.checksum_file.unlink()  # if the run is killed, the checksum would be out of date
            self._appender = self._events.path.open("ab")

    def add_events(self, rows: bytes) -> None:
        with write_errors(self._events.path):
            self._appender.write(rows)
            self._appender.flush()

    def save_counts(self, report: dict[str, TotalsReport]) -> None:
        text = json.dumps(report, indent=2, ensure_ascii=False) + "\n"
        try:
            self._counts.write(text.encode(errors="backslashreplace"))
        except StorageError:
            raise
        except DarknetError as error:  # another program may have the file open, and that must not end a long run
            warnings.warn(str(error), DarknetWarning, stacklevel=1)

    def close(self, report: dict[str, TotalsReport]) -> None:
        with suppress(OSError):  # a failed write has been reported
            self._appender.close()
        self._events.store_checksums(self._events.path)
        self.save_counts(report)
