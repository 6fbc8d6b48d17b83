"""From command-line sources to image files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydarknet.files import is_folder
from pydarknet.media.write import is_ours

IMAGE_SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".bmp",
        ".tif",
        ".tiff",
        ".webp",
        ".avif",
        ".jp2",
        ".ppm",
        ".pgm",
        ".pbm",
        ".pnm",
    ]
)


class Item(NamedTuple):
    source: str
    """The path as the user would write it."""
    relative: Path
    """Its place under the sources' common folder, which outputs mirror so that equal names never collide."""
    problem: str | None = None


def find_images(sources: Sequence[str], output: Path | None = None) -> Iterator[Item]:
    """Files as given, and the images under each folder in sorted order, less those that we wrote to `output`."""
    root = _common_folder(sources)
    for source in sources:
        found = _walk(source, output) if is_folder(Path(source)) else iter([(source, None)])
        empty = True
        for path, problem in found:
            empty = False
            yield Item(path, _relative(path, root), problem)
        if empty:
            yield Item(source, Path(), f"{source}: holds no images.")


def _walk(folder: str, output: Path | None) -> Iterator[tuple[str, str | None]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing)
    except OSError as error:
        yield folder, f"{folder}: cannot be read: {error.strerror}."
        return
    in_output = output is not None and Path(folder).resolve().is_relative_to(output.resolve())
    for name, is_directory in entries:
        path = Path(folder, name)
        if name.startswith("."):
            continue
        if is_directory:
            yield from _walk(str(path), output)
        elif path.suffix.lower() in IMAGE_SUFFIXES and not (in_output and is_ours(path)):
            yield str(path), None


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (this drops "..", yet keeps the name of a link)


def _common_folder(sources: Sequence[str]) -> Path | None:
    folders = [_absolute(source) if is_folder(Path(source)) else _absolute(source).parent for source in sources]
    try:
        return Path(os.path.commonpath(folders))
    except ValueError:  # on several drives
        return None


def _relative(path: str, root: Path | None) -> Path:
    whole = _absolute(path)
    return whole.relative_to(root) if root else Path(whole.drive.strip(":\\/"), *whole.parts[1:])
