"""The one rule for what may be replaced: a file that is there stays, unless a proof shows it to be our own output."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from pydarknet.errors import DarknetError
from pydarknet.support.reading import read_start
from pydarknet.support.writing import ANOTHER_FOLDER

Proof: TypeAlias = Callable[[Path], bool]

_START_BYTES = 512
_YOURS = "is one of your files"


def may_write(path: Path, is_ours: Proof) -> bool:
    return not os.path.lexists(path) or is_ours(path)


def claim(path: Path, is_ours: Proof, advice: str = ANOTHER_FOLDER, reason: str = _YOURS) -> None:
    """Make sure that `path` may be written."""
    if not may_write(path, is_ours):
        raise _left_alone(path, reason, advice)


def claim_first(paths: Iterable[Path], is_ours: Proof) -> Path:
    """The first of `paths` that may be written."""
    taken = []
    for path in paths:
        if may_write(path, is_ours):
            return path
        taken.append(path)
    raise _left_alone(taken[0], _YOURS, ANOTHER_FOLDER)


def never(_: Path) -> bool:
    """For what cannot be made again, such as trained weights."""
    return False


def holds(data: bytes) -> Proof:
    """Writing the same bytes again loses nothing."""
    return lambda path: read_start(path, len(data) + 1) == data


def starts_with(pattern: bytes) -> Proof:
    """For a format with a mark of its own. An empty file has nothing to lose either."""

    def is_marked(path: Path) -> bool:
        start = read_start(path, _START_BYTES)
        return start is not None and (not start or bool(re.match(pattern, start)))

    return is_marked


def receipt_for(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def matches_receipt(receipt: Path) -> Proof:
    """For a format with no room for a mark, or a file that becomes the user's once they have corrected it."""

    def is_unchanged(path: Path) -> bool:
        data = read_start(path)
        return data is not None and receipt_for(data) == read_start(receipt)

    return is_unchanged


def _left_alone(path: Path, reason: str, advice: str) -> DarknetError:
    return DarknetError(f"{path}: {reason}, so it is left alone. {advice}.")
