"""Printing a run's outcomes as they come, and a summary at the end."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pydarknet.cli.console import INTERRUPTED, complain, log
from pydarknet.cli.tally import Tally
from pydarknet.data.sources import Sources
from pydarknet.pipeline.formats import Format
from pydarknet.pipeline.records import Outcome
from pydarknet.support.progress import progress_bar, shows_progress
from pydarknet.support.text import printable

_SECONDS_BEFORE_A_BAR = 1


class Printer:
    def __init__(self, style: Format, sources: Sources, folder: Path | None = None, every: int = 1) -> None:
        self._style = style
        self._sources = sources
        self._folder = folder
        self._every = every
        self._stdout = sys.stdout  # as it is now: a cluster diverts it

    def print(self, outcomes: Iterable[Outcome], counts: Callable[[], Iterable[str]] | None = None) -> int:
        """Print each record and each problem, then the totals, or else the `counts`. Returns the exit code."""
        tally = Tally()
        interrupted = False
        self._write(self._style.opening)
        total = self._sources.count(self._every) if shows_progress() else None
        with progress_bar(total, " images", delay=_SECONDS_BEFORE_A_BAR) as bar:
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
        for line in tally.summary(self._folder, counts() if counts else tally.boxes()):
            log.info("%s", line)
        if interrupted:
            log.warning(
                "Stopped.%s", " Add --resume to carry on." * bool(self._folder and not self._sources.are_endless)
            )
        return INTERRUPTED if interrupted else int(tally.pictures["failure"] > 0)

    def _write(self, text: str) -> None:
        self._stdout.write(text)
        self._stdout.flush()


def _hidden(bar: "tqdm[Any]") -> AbstractContextManager[None]:
    """Take the bar off the screen while something else is printed."""
    is_drawn = not bar.disable and bar.format_dict["elapsed"] >= _SECONDS_BEFORE_A_BAR
    return bar.external_write_mode() if is_drawn else nullcontext()
