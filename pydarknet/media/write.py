"""Saving pictures without ever replacing one of the user's.

Each picture that we write carries a comment that says so, and only such a file is ever written over.
"""

import struct
import zlib
from pathlib import Path

from pydarknet.arrays import Image
from pydarknet.errors import DarknetError
from pydarknet.files import atomic_write, open_regular
from pydarknet.media.opencv import cv2

_SIGNATURE = b"Software\0pydarknet"
_SIGNATURE_WITHIN = 96
_PNG_HEADER_BYTES = 33
_JPEG_MAX_SIDE = 65_500


def is_ours(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            return _SIGNATURE in file.read(_SIGNATURE_WITHIN)
    except OSError:
        return False


def save_image(image: Image, path: Path, source: Path | None = None) -> Path:
    """Write a JPEG or PNG at `path`, or beside it if that is `source` or a user's file. Returns where it went."""
    if max(image.shape) > _JPEG_MAX_SIDE and path.suffix.lower() != ".png":
        path = path.with_name(f"{path.name}.png")
    elif path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        path = path.with_name(f"{path.name}.jpg")
    try:
        for target in (path, path.with_suffix(f".detected{path.suffix}")):
            if not target.exists() or (is_ours(target) and not (source and target.samefile(source))):
                with atomic_write(target) as file:
                    file.write(_encode(image, target))
                return target
    except OSError as error:
        raise DarknetError(f"{path}: cannot be written: {error.strerror}. Choose another folder with -o.") from error
    raise DarknetError(f"{path}: is one of your files, so it is left alone. Choose another folder with -o.")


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
