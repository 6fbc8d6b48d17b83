"""Saving pictures and videos without ever replacing one of the user's.

Each one that we write carries a comment that says so, and only such a file is ever written over.
"""

import errno
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydarknet.arrays import Image
from pydarknet.errors import DarknetError
from pydarknet.files import atomic_write, open_regular
from pydarknet.media.opencv import cv2

_SIGNATURE = b"Software\0pydarknet"
_SIGNATURE_WITHIN = 96
MP4_SIGNATURE = struct.pack(">I4s", 8 + len(_SIGNATURE), b"free") + _SIGNATURE
"""A box that players skip. It goes at the end of the file, where it moves no offsets."""

_PNG_HEADER_BYTES = 33
_JPEG_MAX_SIDE = 65_500
_FAULTS_OF_A_NAME = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.EINVAL, errno.EILSEQ)
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class StorageError(DarknetError):
    """The disk is full or closed to us, so the next file would fail too."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write `path`."""
    try:
        yield
    except OSError as error:
        advice = "Make room, and run it again" if error.errno in _FULL else "Choose another folder with -o"
        kind = DarknetError if error.errno in _FAULTS_OF_A_NAME else StorageError
        raise kind(f"{path}: cannot be written: {error.strerror}. {advice}.") from error


def is_ours(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            if path.suffix.lower() == ".mp4":
                file.seek(-len(MP4_SIGNATURE), os.SEEK_END)
            return _SIGNATURE in file.read(_SIGNATURE_WITHIN)
    except OSError:
        return False


def free_place(path: Path, source: Path | None = None) -> Path:
    """`path`, or a name beside it if that is `source` or a user's file."""
    for target in (path, path.with_suffix(f".detected{path.suffix}")):
        if not os.path.lexists(target) or (is_ours(target) and not (source and target.samefile(source))):
            return target
    raise DarknetError(f"{path}: is one of your files, so it is left alone. Choose another folder with -o.")


def save_image(image: Image, path: Path, source: Path | None = None) -> Path:
    """Write a JPEG or PNG at `path`, or beside it if that is `source` or a user's file. Returns where it went."""
    if max(image.shape) > _JPEG_MAX_SIDE and path.suffix.lower() != ".png":
        path = path.with_name(f"{path.name}.png")
    elif path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        path = path.with_name(f"{path.name}.jpg")
    with writing(path):
        target = free_place(path, source)
        with atomic_write(target) as file:
            file.write(_encode(image, target))
    return target


def _encode(image: Image, path: Path) -> bytes:
    is_png = path.suffix.lower() == ".png"
    encoded, array = cv2.imencode(".png" if is_png else ".jpg", image)
    if not encoded:
        raise DarknetError(f"{path}: OpenCV cannot encode a picture of {image.shape[1]}x{image.shape[0]}.")
    data = array.tobytes()
    if is_png:
        body = b"tEXt" + _SIGNATURE
        at, comment = _PNG_HEADER_BYTES, struct.pack(">I", len(_SIGNATURE)) + body + struct.pack(">I", zlib.crc32(body))
    else:
        at, comment = (
            4 + int.from_bytes(data[4:6], "big"),
            b"\xff\xfe" + struct.pack(">H", 2 + len(_SIGNATURE)) + _SIGNATURE,
        )
    return data[:at] + comment + data[at:]
