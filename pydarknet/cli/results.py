"""Printing a run's outcomes as they come, and a summary at the end."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pydarknet.batch.formats import Format
from pydarknet.batch.records import Outcome
from pydarknet.batch.run import Outcomes, count_pictures
from pydarknet.batch.sources import Sources
from pydarknet.cli.console import complain, log
from pydarknet.cli.tables import table
from pydarknet.diagnostics import printable
from pydarknet.media.window import Window

_INTERRUPTED = 130
_SECONDS_BEFORE_A_BAR = 1


class Printer:
    def __init__(self, style: Format, sources: Sources, folder: Path | None = None) -> None:
        self._style, self._sources, self._folder = style, sources, folder
        self._stdout = sys.stdout  # as it is now: a cluster diverts it

    def print(self, outcomes: Iterable[Outcome]) -> int:
        """Print each record and each problem, then the totals. Returns the exit code."""
        tally, interrupted = _Tally(), False
        self._write(self._style.opening)
        with _progress_bar(self._sources) as bar:
            try:
                for outcome in outcomes:
                    with _hidden(bar) if outcome.problem or self._stdout.isatty() else nullcontext():
                        self._write(self._style.text(outcome.record))
                        if outcome.problem:
                            complain(printable(outcome.problem))
                    tally.add(outcome)
                    bar.update()
            except KeyboardInterrupt:
                interrupted = True
        self._write(self._style.closing)
        for line in tally.summary(self._folder):
            log.info("%s", line)
        if interrupted:
            log.warning(
                "Stopped.%s", " Add --resume to carry on." * bool(self._folder and not self._sources.are_endless)
            )
        return _INTERRUPTED if interrupted else int(tally.pictures["failure"] > 0)

    def _write(self, text: str) -> None:
        self._stdout.write(text)
        self._stdout.flush()


def shown(outcomes: Iterable[Outcome]) -> Outcomes:
    """Pass outcomes on, showing their pictures, until the user closes the window."""
    with closing(Window()) as window:
        for outcome in outcomes:
            yield outcome
            if outcome.picture is not None and not window.show(outcome.picture, outcome.record.get("time")):
                return


def _progress_bar(sources: Sources) -> "tqdm[Any]":
    wanted = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    total = count_pictures(sources) if wanted else None
    return tqdm(total=total, unit=" images", disable=not wanted, leave=False, delay=_SECONDS_BEFORE_A_BAR)


def _hidden(bar: "tqdm[Any]") -> AbstractContextManager[None]:
    """Take the bar off the screen while something else is printed."""
    is_drawn = not bar.disable and bar.format_dict["elapsed"] >= _SECONDS_BEFORE_A_BAR
    return bar.external_write_mode() if is_drawn else nullcontext()


@dataclass
class _Tally:
    pictures: Counter[str] = field(default_factory=Counter)
    objects: Counter[str] = field(default_factory=Counter)
    files: Counter[str] = field(default_factory=Counter)
    recalled: int = 0
    last_file: str = ""

    def add(self, outcome: Outcome) -> None:
        if "error" not in outcome.record:
            self.pictures["frame" if "frame" in outcome.record else "image"] += 1
        self.pictures["failure"] += bool(outcome.problem)
        self.recalled += outcome.recalled
        self.objects.update(box["name"] for box in outcome.record.get("detections", ()))
        for kind, path in outcome.saved:
            self.files[kind] += 1
            self.last_file = path

    def summary(self, folder: Path | None) -> Iterator[str]:
        if self.pictures.total() > 1:
            yield _amounts(self.pictures) + f" ({self.recalled} from the earlier run)" * bool(self.recalled)
            if self.objects:
                rows = [[printable(name), str(number)] for name, number in self.objects.most_common()]
                yield table(("class", ">objects"), rows)
        if self.files.total() == 1:
            yield f"Saved {printable(self.last_file)}"
        elif self.files:
            yield f"Saved {_amounts(self.files)} in {folder}"


def _amounts(counts: Counter[str]) -> str:
    kinds = sorted(+counts, key=lambda kind: kind == "failure")
    return ", ".join(f"{counts[kind]} {kind}{'s' * (counts[kind] != 1)}" for kind in kinds)
