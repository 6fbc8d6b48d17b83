"""Progress bars."""

import logging
from typing import Any, NoReturn

from tqdm import tqdm


def progress_bar(total: int | None, unit: str, **settings: Any) -> "tqdm[NoReturn]":
    """Drawn only on a terminal, and only if pydarknet's log shows information, as it does on the command line."""
    quiet = not logging.getLogger("pydarknet").isEnabledFor(logging.INFO)
    return tqdm(total=total, unit=unit, disable=quiet or None, leave=False, dynamic_ncols=True, **settings)
