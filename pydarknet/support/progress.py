"""Progress bars."""

import logging
import sys
from typing import Any, NoReturn

from tqdm import tqdm


def shows_progress() -> bool:
    """Progress is shown only on a terminal, and only if the log level is INFO or lower, as on the command line."""
    return sys.stderr is not None and sys.stderr.isatty() and logging.getLogger("pydarknet").isEnabledFor(logging.INFO)


def progress_bar(total: int | None, unit: str, **settings: Any) -> "tqdm[NoReturn]":
    return tqdm(total=total, unit=unit, disable=not shows_progress(), leave=False, dynamic_ncols=True, **settings)
