"""The comment that marks a picture or a video as our own output."""

import os
import struct
import zlib
from pathlib import Path

from pydarknet.support.reading import open_regular

_SIGNATURE = b"Software\0pydarknet"
_SIGNATURE_WITHIN = 96
_PNG_HEADER_BYTES = 33

MP4_SIGNATURE = struct.pack(">I4s", 8 + len(_SIGNATURE), b"free") + _SIGNATURE
"""A box that players skip. It goes at the end of the file, where it moves no offsets."""


def signed_png(data: bytes) -> bytes:
    body = b"tEXt" + _SIGNATURE
    chunk = struct.pack(">I", len(_SIGNATURE)) + body + struct.pack(">I", zlib.crc32(body))
    return data[:_PNG_HEADER_BYTES] + chunk + data[_PNG_HEADER_BYTES:]


def signed_jpeg(data: bytes) -> bytes:
    header_bytes = 4 + int.from_bytes(data[4:6], "big")
    comment = b"\xff\xfe" + struct.pack(">H", 2 + len(_SIGNATURE)) + _SIGNATURE
    return data[:header_bytes] + comment + data[header_bytes:]


def is_signed(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            if path.suffix.lower() == ".mp4":
                file.seek(-len(MP4_SIGNATURE), os.SEEK_END)
            return _SIGNATURE in file.read(_SIGNATURE_WITHIN)
    except OSError:
        return False
