"""From command-line sources to the images and videos that they stand for."""

import glob
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from pydarknet.data.folders import FileFinder, FoundFile
from pydarknet.data.lists import read_list, read_stdin
from pydarknet.errors import DarknetError
from pydarknet.media.addresses import camera_number, is_stream, is_url, without_password
from pydarknet.media.video import Video
from pydarknet.support.diagnostics import ModelError
from pydarknet.support.filetypes import IMAGE_SUFFIXES, VIDEO_SUFFIXES, suffix_of
from pydarknet.support.reading import absolute, is_file, is_folder

_NAMED_VIDEO_SUFFIXES = VIDEO_SUFFIXES | {".ts", ".gif", ".h264", ".h265", ".y4m"}  # in a folder, often something else
_ELSEWHERE = "_"


class Item(NamedTuple):
    source: str
    """The path, camera number or URL, as the user would write it."""
    relative: Path
    """Its place under the sources' common folder, which outputs mirror so that equal names never collide."""
    kind: Literal["image", "video", "stream"] = "image"
    problem: str | None = None


class Sources:
    """The items of a run, in order. Folders are listed only as they are reached."""

    def __init__(self, sources: Sequence[str], output: Path | None = None, videos: bool = True) -> None:
        self._sources = sources
        self._videos = videos
        suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
        self._finder = FileFinder(suffixes, output and output.resolve())
        self._lists = {source: _read_list(source) for source in sources if _is_list(source)}
        self.root = common_folder(folder for source in sources for folder in self._folders(source))
        """The folder that outputs mirror."""

    @property
    def are_endless(self) -> bool:
        """Whether nobody can say how much is to come."""
        return any(source == "-" or is_stream(source) for source in self._sources)

    @property
    def come_singly(self) -> bool:
        """Whether there is never more than one picture to work on: a lone image, or live frames."""
        first, *others = self._sources
        is_lone_image = not others and is_file(Path(first)) and not _is_list(first) and self._kind(first) == "image"
        return is_lone_image or all(map(is_stream, self._sources))

    def count(self) -> int | None:
        """How many images and frames are to come, if that can be known."""
        if self.are_endless:
            return None
        return sum(_declared_frames(item) if item.kind == "video" else 1 for item in self)

    def __iter__(self) -> Iterator[Item]:
        for source in self._sources:
            empty = True
            for found in self._expand(source):
                empty = False
                yield self._item(found)
            if empty and source != "-":
                yield self._item(
                    FoundFile(source, f"{source}: {'matches' if _is_glob(source) else 'holds'} no images.")
                )

    def _expand(self, source: str) -> Iterator[FoundFile]:
        if source == "-" or source in self._lists:
            for found in map(FoundFile, read_stdin()) if source == "-" else self._lists[source]:
                yield from self._finder.under(found.path) if is_folder(Path(found.path)) else [found]
        elif _is_glob(source):
            yield from self._finder.matching(source)
        elif source and is_folder(Path(source)):
            yield from self._finder.under(source)
        else:
            yield FoundFile(source)

    def _kind(self, path: str) -> Literal["image", "video", "stream"]:
        if self._videos and is_stream(path):
            return "stream"
        return "video" if self._videos and suffix_of(path) in _NAMED_VIDEO_SUFFIXES else "image"

    def _item(self, found: FoundFile) -> Item:
        if found.problem:
            return Item(found.path, Path(), problem=found.problem)
        kind = self._kind(found.path)
        return Item(found.path, _stream_name(found.path) if kind == "stream" else self._relative(found.path), kind)

    def _relative(self, path: str) -> Path:
        whole = Path(absolute(path))
        return whole.relative_to(self.root) if self.root and whole.is_relative_to(self.root) else place_elsewhere(path)

    def _folders(self, source: str) -> Iterator[str]:
        """The folders that a source's files lie under, as far as that is known beforehand."""
        if source == "-":
            yield os.curdir
        elif _is_glob(source):
            yield str(Path(*takewhile(lambda part: not _has_wildcard(part), Path(source).parts)))
        else:
            for path, _ in self._lists.get(source, [FoundFile(source)]):
                if not is_stream(path):
                    yield path if is_folder(Path(path)) else str(Path(path).parent)


def common_folder(folders: Iterable[str]) -> Path | None:
    try:
        return Path(os.path.commonpath([*{*map(absolute, folders)}]))
    except ValueError:  # there are none, or they are on several drives
        return None


def place_elsewhere(path: str) -> Path:
    """A place for a source's outputs that no other source can have."""
    whole = Path(absolute(path))
    return Path(_ELSEWHERE, re.sub(r"\W", "", whole.drive), *whole.parts[1:])


def _is_list(source: str) -> bool:
    return suffix_of(source) == ".txt" and is_file(Path(source))


def _has_wildcard(text: str) -> bool:
    return glob.escape(text) != text


def _is_glob(source: str) -> bool:
    return _has_wildcard(source) and not is_url(source) and not os.path.lexists(source)


def _read_list(path: str) -> list[FoundFile]:
    try:
        return [*map(FoundFile, read_list(path))]
    except ModelError as error:
        return [FoundFile(path, f"{path}: {error.diagnostics[0].message}")]


def _declared_frames(item: Item) -> int:
    with suppress(DarknetError):
        return Video(item.source).length
    return 1


def _stream_name(source: str) -> Path:
    """A recording cannot be made again, so each gets a name of its own."""
    camera = camera_number(source)
    address = re.sub(r"[^A-Za-z0-9]+", "-", without_password(source).partition("://")[2]).strip("-")[:80]
    return Path(f"{address if camera is None else f'camera-{camera}'}-{time.strftime('%Y%m%d-%H%M%S')}.mp4")
