"""Progress bars."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any


def shows_progress() -> bool:
    """Progress is shown only on a terminal, and only if the log level is INFO or lower, as on the command line."""
    return sys.stderr is not None and sys.stderr.isatty() and logging.getLogger("pydarknet").isEnabledFor(logging.INFO)


class ProgressBar:
    """A tqdm bar, or nothing if progress is not shown. Importing tqdm would add 4% to a warm `detect`."""

    def __init__(self, bar: Any = None) -> None:
        self._bar = bar

    @property
    def is_shown(self) -> bool:
        return self._bar is not None

    def update(self, amount: int = 1, status: str = "") -> None:
        if self.is_shown:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(amount)

    def hidden(self) -> AbstractContextManager[None]:
        """Take the bar off the screen while something else is printed."""
        is_drawn = self.is_shown and self._bar.format_dict["elapsed"] >= self._bar.delay
        return self._bar.external_write_mode() if is_drawn else nullcontext()


@contextmanager
def progress_bar(total: int | None, unit: str, **settings: Any) -> Iterator[ProgressBar]:
    if not shows_progress():
        yield ProgressBar()
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, leave=False, dynamic_ncols=True, **settings) as bar:
        yield ProgressBar(bar)
