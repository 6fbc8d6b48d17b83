"""Finds the image and video files in a folder or a glob pattern, sorted by name."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydarknet.media.signature import is_signed
from pydarknet.support.filetypes import UNREAD_MEDIA_SUFFIXES, VIDEO_SUFFIXES, is_transport_stream, suffix_of
from pydarknet.support.reading import is_folder, is_hidden, read_start, walk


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
    passed_over: dict[str, str] = field(default_factory=dict)
    """The media files and linked folders that were skipped: each one's path, and what a message calls its kind."""

    def under(self, folder: str, top: Path | None = None) -> Iterator[FoundFile]:
        try:
            with os.scandir(folder) as listing:
                entries = [(entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink()) for entry in listing]
        except OSError as error:
            yield FoundFile(folder, f"{folder}: This folder cannot be read: {error.strerror}.")
            return
        entries.sort(key=lambda entry: self._order(entry[0]))
        real = Path(folder).resolve()
        top = top or real
        prefix = str(Path(folder, "x"))[:-1]
        in_output = self.output is not None and real.is_relative_to(self.output)
        for name, is_directory, is_link in entries:
            path = prefix + name
            if is_hidden(name):
                continue
            if is_directory:
                yield from self.under(path, top) if real / name != self.output else ()
            elif is_link and is_folder(Path(path)):
                target = Path(path).resolve()
                if not (target.is_relative_to(top) or top.is_relative_to(target)):
                    self.passed_over[path] = "links to folders"
            elif self._accept(path) and not (in_output and is_signed(Path(path))):
                yield FoundFile(path)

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
            elif (
                not is_hidden(path.name)
                and self._accept(str(path))
                and not (self.output in real.parents and is_signed(path))
            ):
                yield FoundFile(str(path))

    def _order(self, name: str) -> str:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name) if self.by_number else name

    def _accept(self, path: str) -> bool:
        """Return whether a file is wanted. Take note of an unwanted one if it holds an image or a video."""
        suffix = suffix_of(path)
        if suffix == ".ts" and not is_transport_stream(read_start(path, 512) or b""):  # it is TypeScript
            return False
        if suffix not in self.suffixes and (suffix in VIDEO_SUFFIXES or suffix in UNREAD_MEDIA_SUFFIXES):
            self.passed_over[path] = suffix
        return suffix in self.suffixes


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
