"""Reading users' files defensively, and writing files so that nobody sees half of one."""

import codecs
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from pydarknet.diagnostics import Place, refusal

PathLike: TypeAlias = str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset(".jpg .jpeg .jpe .jfif .png .bmp .tif .tiff .webp .avif .jp2 .ppm .pgm .pbm .pnm".split())

_BYTE_ORDER_MARKS = (  # UTF-32's mark starts with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_IMPOSTORS = (
    (
        rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--|meta|script)",
        "an HTML web page",
        "Download the raw file",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the file itself"),
    (
        rb"(?s)PK\x03\x04.{0,200}data\.pkl|\x80[\x02-\x05][\x8a\x95}c]",
        "a PyTorch checkpoint (a zip or pickle)",
        "pydarknet reads Darknet's files only",
    ),
    (rb"PK\x03\x04", "a zip archive", "Unpack it first"),
    (rb"\x1f\x8b\x08", "a gzip archive", "Unpack it first"),
    (rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", "an ONNX model", "pydarknet reads Darknet's files only"),
    (rb"\x89HDF", "an HDF5 (Keras) file", "pydarknet reads Darknet's files only"),
    (rb"\xff\xd8\xff|\x89PNG", "an image", "Check the order of the arguments"),
    (rb"\{\\rtf", "a rich text document", "Save it as plain text"),
)


def is_file(path: Path) -> bool:
    """Like `Path.is_file`, but also false for a name that the system rejects."""
    return os.path.isfile(path)  # noqa: PTH113


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def open_regular(path: PathLike) -> BinaryIO:
    """Open a file for reading, unless it is a folder, or a pipe or device that might never end."""
    try:
        mode = Path(path).stat().st_mode
    except ValueError as error:
        raise OSError(0, "Not a valid file name") from error
    if not stat.S_ISREG(mode):
        raise OSError(0, "Is a folder" if stat.S_ISDIR(mode) else "Not a regular file")
    return Path(path).open("rb")


def impostor(start: bytes) -> str | None:
    """What a file really is and what to do about it, if its first bytes show a common mix-up."""
    if not start:
        return "is empty. Copy or download it again"
    return next((f"is {what}. {advice}" for pattern, what, advice in _IMPOSTORS if re.match(pattern, start)), None)


def read_bytes(path: PathLike, limit: int) -> bytes:
    """The whole of a small file."""
    place = Place(str(path))
    try:
        with open_regular(path) as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise refusal(place, "unreadable-file", f"cannot be read: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise refusal(place, "limit", f"is larger than the limit of {limit >> 20} MB for such a file. Check the path.")
    return data


def decode_lines(data: bytes) -> list[str]:
    """Lines of text in whatever encoding an editor chose, less the blank ones at the end."""
    lines = re.split(r"\r*\n|\r", _decode(data).replace("\ufeff", "").rstrip("\x1a"))
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    even, odd = data[0:64:2], data[1:64:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high and not any(high) and all(low):
            return data.decode(encoding, "replace")
    # GB2312 is the strict core of GBK: Western text almost never decodes as it.
    for encoding in ("utf-8", "gb2312", "cp1252"):
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
    return data.decode("latin-1")


def read_lines(path: PathLike, limit: int = 64 << 20) -> list[str]:
    """The lines of a names, data, tree, list or label file."""
    data = read_bytes(path, limit)
    if data and (problem := impostor(data)):
        raise refusal(Place(str(path)), "wrong-file-type", f"should be plain text, but {problem}.")
    lines = decode_lines(data)
    if any("\0" in line for line in lines):
        raise refusal(Place(str(path)), "wrong-file-type", "should be plain text, but is binary. Check the path.")
    return lines


def find_named_file(name: str, named_in: PathLike) -> Path:
    """Resolve a path found inside a file: from the working folder as Darknet does, else beside that file."""
    portable, home = Path(name.replace("\\", "/")), Path(named_in).parent
    candidates = (Path(name), portable, home / portable, home.parent / portable, home / portable.name)
    return next(filter(is_file, candidates), Path(name))


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that appears at `path` only once the block has finished without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
