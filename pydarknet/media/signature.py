"""The signature, a comment that marks an image or a video as our own output.

Some editors keep an image's comment, so it includes a checksum of the rest of the file. No editor keeps a video's.
"""

import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from pydarknet.media.opencv import cv2
from pydarknet.support.reading import open_regular, read_start

_SIGNATURE = b"Software\0pydarknet"
_SIGNATURE_WITHIN = 96
_CHECKSUM = rb" [0-9a-f]{8}"
_PNG_HEADER_BYTES = 33
_START_OF_SCAN = b"\xff\xda"

MP4_SIGNATURE = struct.pack(">I4s", 8 + len(_SIGNATURE), b"free") + _SIGNATURE
"""An MP4 box that players skip. It goes at the end of the file, so that no offsets change."""


def signed(encoded: bytes) -> bytes:
    """Add the signature to a JPEG or PNG file that OpenCV encoded."""
    return _with_comment(encoded, _SIGNATURE + b" %08x" % zlib.crc32(encoded))


def is_signed(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            if path.suffix.lower() == ".mp4":
                file.seek(-len(MP4_SIGNATURE), os.SEEK_END)
            return _SIGNATURE in file.read(_SIGNATURE_WITHIN)
    except OSError:
        return False


def is_unchanged_output(path: Path) -> bool:
    """Return whether we wrote a file and nobody has changed it since."""
    if not is_signed(path):
        return False
    if path.suffix.lower() == ".mp4":
        return True
    data = read_start(path) or b""
    if not re.search(_SIGNATURE + _CHECKSUM, data[:_SIGNATURE_WITHIN]):
        return _is_laid_out_by_opencv(data)
    start = _comment_start(data)
    end = start + len(signed(data[:_SIGNATURE_WITHIN])) - len(data[:_SIGNATURE_WITHIN])
    return signed(data[:start] + data[end:]) == data


def _is_laid_out_by_opencv(data: bytes) -> bool:
    """Release 0.1.0 wrote no checksum. An editor would have changed a JPEG's headers, or a PNG's compression."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        return False
    again = _with_comment(cv2.imencode(".png" if _is_png(data) else ".jpg", image)[1].tobytes(), _SIGNATURE)
    return data == again if _is_png(data) else data.startswith(again[: again.index(_START_OF_SCAN)])


def _with_comment(encoded: bytes, text: bytes) -> bytes:
    if _is_png(encoded):
        body = b"tEXt" + text
        comment = struct.pack(">I", len(text)) + body + struct.pack(">I", zlib.crc32(body))
    else:
        comment = b"\xff\xfe" + struct.pack(">H", 2 + len(text)) + text
    start = _comment_start(encoded)
    return encoded[:start] + comment + encoded[start:]


def _comment_start(encoded: bytes) -> int:
    """Return the offset after the first header, which must stay first."""
    return _PNG_HEADER_BYTES if _is_png(encoded) else 4 + int.from_bytes(encoded[4:6], "big")


def _is_png(encoded: bytes) -> bool:
    return encoded.startswith(b"\x89PNG")
