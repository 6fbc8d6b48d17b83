"""events.csv and counts.json. Both follow from the records, so a resumed run writes them anew."""

import json
import re
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydarknet.errors import DarknetError, DarknetWarning
from pydarknet.pipeline.journal import identity
from pydarknet.pipeline.records import Outcome, Outcomes, Record
from pydarknet.support.ownership import OwnFile, starts_with
from pydarknet.support.text import csv_line
from pydarknet.support.writing import StorageError, write_errors
from pydarknet.track.places import Places
from pydarknet.track.sequences import sequence_of
from pydarknet.track.totals import Totals

_COLUMNS = ("source", "frame", "time", "clock", "event", "place", "track_id", "name", "seconds")
_HEADER = csv_line(_COLUMNS).encode()
_SECONDS_BETWEEN_COUNTS = 2


class Ledger:
    """The totals of every sequence. With a `folder`, it keeps the two files there up to date."""

    def __init__(self, places: Places, folder: Path | None) -> None:
        """It writes nothing yet, but makes sure that it may."""
        self._places = places
        self._totals: dict[str, tuple[str, Totals]] = {}
        self._files = _LedgerFiles(folder) if folder else None

    def totals_of(self, sequence: str) -> Totals:
        return self._totals.setdefault(identity(sequence), (sequence, Totals(self._places)))[1]

    def report(self) -> Record:
        return {name: totals.report() for name, totals in [*self._totals.values()]}

    @contextmanager
    def opened(self, earlier: Iterable[Record]) -> Iterator[None]:
        rows = map(self._enter, earlier)
        if not self._files:
            yield
            return
        self._files.begin(rows)
        try:
            yield
        finally:
            self._files.close(self.report())

    def entered(self, outcomes: Iterable[Outcome]) -> Outcomes:
        """Pass outcomes on, adding up the new ones."""
        counted = 0.0
        for outcome in outcomes:
            rows = b"" if outcome.recalled else self._enter(outcome.record)
            if self._files and rows:
                self._files.add_events(rows)
            if self._files and time.monotonic() - counted > _SECONDS_BETWEEN_COUNTS:
                counted = time.monotonic()
                self._files.save_counts(self.report())
            yield outcome

    def _enter(self, record: Record) -> bytes:
        """Returns its rows of events.csv."""
        if "events" not in record:
            return b""
        sequence = sequence_of(record["source"])
        self.totals_of(sequence).add(record["events"], record["time"])
        rows = (record | event | {"source": sequence} for event in record["events"] if "place" in event)
        return "".join(csv_line(map(row.get, _COLUMNS)) for row in rows).encode(errors="backslashreplace")


class _LedgerFiles:
    def __init__(self, folder: Path) -> None:
        self._events = OwnFile(folder / "events.csv", looks_ours=starts_with(re.escape(_HEADER)))
        self._counts = OwnFile(folder / "counts.json")
        self._events.claim()
        self._counts.claim()

    def begin(self, rows: Iterable[bytes]) -> None:
        with self._events.writing() as file:
            file.write(_HEADER)
            file.writelines(rows)
        with write_errors(self._events.path):
            self._events.receipt.unlink()  # a killed run could not renew it
            self._appender = self._events.path.open("ab")

    def add_events(self, rows: bytes) -> None:
        with write_errors(self._events.path):
            self._appender.write(rows)
            self._appender.flush()

    def save_counts(self, report: Record) -> None:
        try:
            self._counts.write(
                json.dumps(report, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
            )
        except StorageError:
            raise
        except DarknetError as error:  # a program that has it open must not end weeks of counting
            warnings.warn(str(error), DarknetWarning, stacklevel=1)

    def close(self, report: Record) -> None:
        with suppress(OSError):  # a failed write has been reported
            self._appender.close()
        self._events.vouch_for(self._events.path)
        self.save_counts(report)
