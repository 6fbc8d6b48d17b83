"""Stops two runs from writing to the same folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pydarknet.support.ownership import BOOKKEEPING
from pydarknet.support.writing import write_errors


@contextmanager
def folder_lock(folder: Path, name: str = "lock") -> Iterator[bool]:
    """Give whether this run holds the lock on `folder`. The system releases the lock, however the run ends."""
    with ExitStack() as stack:
        is_alone = True
        with write_errors(folder):
            (folder / BOOKKEEPING).mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / BOOKKEEPING / name, timeout=0))
            except Timeout:
                is_alone = False
            except NotImplementedError:  # the file system has no locks
                pass
        yield is_alone
