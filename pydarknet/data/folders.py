"""Finds the image and video files in a folder or a glob pattern, sorted by name."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydarknet.media.signature import is_signed
from pydarknet.support.filetypes import suffix_of
from pydarknet.support.reading import is_folder, walk


class FoundFile(NamedTuple):
    path: str
    problem: str | None = None


@dataclass(frozen=True)
class FileFinder:
    """Finds files by suffix. It skips hidden names, links to folders, and files that a run has written."""

    suffixes: frozenset[str]
    output: Path | None = None
    """The resolved path of the run's output folder."""
    by_number: bool = False
    """Whether 2.jpg comes before 10.jpg."""

    def under(self, folder: str) -> Iterator[FoundFile]:
        try:
            with os.scandir(folder) as listing:
                entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
        except OSError as error:
            yield FoundFile(folder, f"{folder}: This folder cannot be read: {error.strerror}.")
            return
        entries.sort(key=lambda entry: self._order(entry[0]))
        real = Path(folder).resolve()
        prefix = str(Path(folder, "x"))[:-1]
        in_output = self.output is not None and real.is_relative_to(self.output)
        for name, is_directory in entries:
            if is_directory and not name.startswith(".") and real / name != self.output:
                yield from self.under(prefix + name)
            elif not is_directory and self._is_wanted(name) and not (in_output and is_signed(Path(prefix + name))):
                yield FoundFile(prefix + name)

    def matching(self, pattern: str) -> Iterator[FoundFile]:
        walked: tuple[str, ...] = ()
        seen: set[Path] = set()
        for path in sorted(map(Path, _expand(pattern)), key=lambda path: Path(self._order(str(path)))):
            if walked and path.parts[: len(walked)] == walked:  # `**` matches a folder and also its contents.
                continue
            real = Path(os.path.realpath(path))  # `resolve` raises an error for a link to itself.
            entry = real if is_folder(path) else path.parent.resolve() / path.name
            if entry in seen:  # It was already reached through a link to a folder.
                continue
            seen.add(entry)
            if is_folder(path):
                walked = path.parts
                if real != self.output:
                    yield from self.under(str(path))
            elif self._is_wanted(path.name) and not (self.output in real.parents and is_signed(path)):
                yield FoundFile(str(path))

    def _order(self, name: str) -> str:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name) if self.by_number else name

    def _is_wanted(self, name: str) -> bool:
        return not name.startswith(".") and suffix_of(name) in self.suffixes


def _expand(pattern: str) -> Iterator[str]:
    """Expand a pattern as `glob` does, but enter each folder once. With two cycles of links, `glob` never ends."""
    parts = Path(pattern).parts
    if "**" not in parts:
        yield from glob.iglob(pattern)  # noqa: PTH207 (may be absolute)
        return
    at = parts.index("**")
    for top in glob.iglob(str(Path(*parts[:at]))):  # noqa: PTH207
        for folder in walk(Path(top)):
            yield from _expand(str(Path(glob.escape(str(folder)), *parts[at + 1 :])))
