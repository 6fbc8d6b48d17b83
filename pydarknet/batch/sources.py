"""From command-line sources to the images and videos that they stand for."""

import glob
import io
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from pydarknet.diagnostics import ModelError
from pydarknet.files import IMAGE_SUFFIXES, find_named_file, is_file, is_folder, read_lines
from pydarknet.media.video import camera_number, is_url, without_password
from pydarknet.media.write import is_ours

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .mts .m2ts .wmv .flv .3gp .ogv .mjpeg .mjpg".split()
)
_NAMED_VIDEO_SUFFIXES = VIDEO_SUFFIXES | {".ts", ".gif", ".h264", ".h265", ".y4m"}  # in a folder, often something else
_MAX_LIST_BYTES = 1 << 30
_ELSEWHERE = "_"


class Item(NamedTuple):
    source: str
    """The path, camera number or URL, as the user would write it."""
    relative: Path
    """Its place under the sources' common folder, which outputs mirror so that equal names never collide."""
    kind: Literal["image", "video", "stream"] = "image"
    problem: str | None = None


class _Found(NamedTuple):
    path: str
    problem: str | None = None


class Sources:
    """The items of a run, in order. Folders are listed only as they are reached."""

    def __init__(self, sources: Sequence[str], output: Path | None = None, videos: bool = True) -> None:
        self._sources, self._videos = sources, videos
        self._output = output and output.resolve()
        self._suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
        self._lists = {source: _read_list(source) for source in sources if _is_list(source)}
        self._root = _common_folder(folder for source in sources for folder in self._folders(source))

    @property
    def are_endless(self) -> bool:
        """Whether nobody can say how much is to come."""
        return any(source == "-" or _is_stream(source) for source in self._sources)

    @property
    def come_singly(self) -> bool:
        """Whether there is never more than one picture to work on: a lone image, or live frames."""
        first, *others = self._sources
        is_lone_image = not others and is_file(Path(first)) and not _is_list(first) and self._kind(first) == "image"
        return is_lone_image or all(map(_is_stream, self._sources))

    def __iter__(self) -> Iterator[Item]:
        for source in self._sources:
            empty = True
            for found in self._expand(source):
                empty = False
                yield self._item(found)
            if empty and source != "-":
                yield self._item(_Found(source, f"{source}: {'matches' if _is_glob(source) else 'holds'} no images."))

    def _expand(self, source: str) -> Iterator[_Found]:
        if source == "-" or source in self._lists:
            for found in _read_stdin() if source == "-" else self._lists[source]:
                yield from self._walk(found.path) if is_folder(Path(found.path)) else [found]
        elif _is_glob(source):
            yield from self._match(source)
        elif source and is_folder(Path(source)):
            yield from self._walk(source)
        else:
            yield _Found(source)

    def _walk(self, folder: str) -> Iterator[_Found]:
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing)
        except OSError as error:
            yield _Found(folder, f"{folder}: cannot be read: {error.strerror}.")
            return
        real, prefix = Path(folder).resolve(), str(Path(folder, "x"))[:-1]
        in_output = self._output is not None and real.is_relative_to(self._output)
        for name, is_directory in entries:
            if is_directory and not name.startswith(".") and real / name != self._output:
                yield from self._walk(prefix + name)
            elif not is_directory and self._is_wanted(name) and not (in_output and is_ours(Path(prefix + name))):
                yield _Found(prefix + name)

    def _match(self, pattern: str) -> Iterator[_Found]:
        walked: tuple[str, ...] = ()
        for path in sorted(map(Path, glob.iglob(pattern, recursive=True))):  # noqa: PTH207 (may be absolute)
            if walked and path.parts[: len(walked)] == walked:  # `**` matches a folder and all that it holds
                continue
            real = path.resolve()
            if is_folder(path):
                walked = path.parts
                if real != self._output:
                    yield from self._walk(str(path))
            elif self._is_wanted(path.name) and not (self._output in real.parents and is_ours(path)):
                yield _Found(str(path))

    def _is_wanted(self, name: str) -> bool:
        return not name.startswith(".") and _suffix(name) in self._suffixes

    def _kind(self, path: str) -> Literal["image", "video", "stream"]:
        if self._videos and _is_stream(path):
            return "stream"
        return "video" if self._videos and _suffix(path) in _NAMED_VIDEO_SUFFIXES else "image"

    def _item(self, found: _Found) -> Item:
        if found.problem:
            return Item(found.path, Path(), problem=found.problem)
        kind = self._kind(found.path)
        return Item(found.path, _stream_name(found.path) if kind == "stream" else self._relative(found.path), kind)

    def _relative(self, path: str) -> Path:
        whole = Path(absolute(path))
        if self._root and whole.is_relative_to(self._root):
            return whole.relative_to(self._root)
        return Path(_ELSEWHERE, re.sub(r"\W", "", whole.drive), *whole.parts[1:])

    def _folders(self, source: str) -> Iterator[str]:
        """The folders that a source's files lie under, as far as that is known beforehand."""
        if source == "-":
            yield os.curdir
        elif _is_glob(source):
            yield str(Path(*takewhile(lambda part: not _has_wildcard(part), Path(source).parts)))
        else:
            for path, _ in self._lists.get(source, [_Found(source)]):
                if not _is_stream(path):
                    yield path if is_folder(Path(path)) else str(Path(path).parent)


def absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (this drops "..", yet keeps the name of a link)


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (a Path for each name in a huge folder is slow)


def _is_stream(source: str) -> bool:
    return is_url(source) or camera_number(source) is not None


def _is_list(source: str) -> bool:
    return _suffix(source) == ".txt" and is_file(Path(source))


def _has_wildcard(text: str) -> bool:
    return glob.escape(text) != text


def _is_glob(source: str) -> bool:
    return _has_wildcard(source) and not is_url(source) and not os.path.lexists(source)


def _entries(lines: Iterable[str]) -> Iterator[str]:
    """Paths as Darknet lists them, or quoted as Windows copies them. A line that starts with # is a comment."""
    for line in lines:
        entry = line.strip().removeprefix("\ufeff")
        if not os.path.lexists(entry):
            entry = "" if entry.startswith("#") else re.sub(r"""^(["'])(.*)\1$""", r"\2", entry)
        if entry:
            yield entry


def _read_list(path: str) -> list[_Found]:
    try:
        entries = _entries(read_lines(path, _MAX_LIST_BYTES))
    except ModelError as error:
        return [_Found(path, f"{path}: {error.diagnostics[0].message}")]
    return [_Found(entry if _is_stream(entry) else str(find_named_file(entry, path))) for entry in entries]


def _read_stdin() -> Iterator[_Found]:
    stream: BinaryIO = sys.stdin.buffer
    with suppress(io.UnsupportedOperation):
        # A reader of our own: Python aborts at exit if a thread is still waiting inside sys.stdin.
        stream = os.fdopen(stream.fileno(), "rb", closefd=False)
    return map(_Found, _entries(map(os.fsdecode, stream)))


def _common_folder(folders: Iterable[str]) -> Path | None:
    try:
        return Path(os.path.commonpath([*{*map(absolute, folders)}]))
    except ValueError:  # there are none, or they are on several drives
        return None


def _stream_name(source: str) -> Path:
    """A recording cannot be made again, so each gets a name of its own."""
    camera = camera_number(source)
    address = re.sub(r"[^A-Za-z0-9]+", "-", without_password(source).partition("://")[2]).strip("-")[:80]
    return Path(f"{address if camera is None else f'camera-{camera}'}-{time.strftime('%Y%m%d-%H%M%S')}.mp4")
