"""The one rule for what may be replaced: a file that is there stays, unless a proof shows it to be our own output."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

from pydarknet.errors import DarknetError
from pydarknet.support.reading import file_sha256, is_file, read_start
from pydarknet.support.writing import ANOTHER_FOLDER, atomic_write, write_errors, write_file

Proof: TypeAlias = Callable[[Path], bool]

BOOKKEEPING = ".pydarknet"
"""The folder, beside our output, for what only we read."""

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


@dataclass(frozen=True)
class OwnFile:
    """A file that is ours for as long as it matches its receipt, and the user's once they have changed it."""

    path: Path
    advice: str = ANOTHER_FOLDER
    looks_ours: Proof = never
    """Decides if there is no receipt: older releases kept none."""
    root: Path | None = None
    """The folder above `path` that holds the receipts. By default, its own."""

    @property
    def receipt(self) -> Path:
        root = self.root or self.path.parent
        return root / BOOKKEEPING / f"{self.path.relative_to(root)}.sha256"

    def is_ours(self, path: Path) -> bool:
        digests = read_start(self.receipt)
        if digests is None:
            return self.looks_ours(path)
        return is_file(path) and file_sha256(path).encode() in digests.split()

    def claim(self) -> None:
        claim(self.path, self.is_ours, self.advice)

    def write(self, data: bytes) -> None:
        with self.writing() as file:
            file.write(data)

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        self.claim()
        with write_errors(self.path, self.advice), atomic_write(self.path) as file:
            yield file
            file.flush()
            self.vouch_for(Path(file.name), self.path)  # both, as a kill may leave either

    def vouch_for(self, *files: Path) -> None:
        digests = [file_sha256(path) for path in files if path.exists()]
        write_file(self.receipt, "\n".join(digests).encode(), self.advice)


def _left_alone(path: Path, reason: str, advice: str) -> DarknetError:
    return DarknetError(f"{path}: {reason}, so it is left alone. {advice}.")
