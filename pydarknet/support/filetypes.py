"""Recognises the type of a file from its name or its first bytes."""

import os
import re

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .bmp .tif .tiff .webp .avif .heic .heif .jp2 .ppm .pgm .pbm .pnm".split()
)
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .mts .m2ts .wmv .flv .3gp .ogv .mjpeg .mjpg "
    ".264 .265 .h264 .h265 .hevc .dav .asf .ts .m2t .mxf .vob .f4v .3g2 .y4m".split()
)
UNREAD_MEDIA_SUFFIXES = frozenset(
    ".gif .apng .jxl .j2k .tga .psd .exr .hdr .pfm .pam .dcm .svg .pdf .mpo .hif "
    ".dng .cr2 .cr3 .nef .arw .orf .raf .rw2 .raw .rm .rmvb .insv".split()
)
"""Images and videos that are not taken from a folder."""
DATASET_SUFFIXES = frozenset((".data", ".yaml", ".yml", ".json", ".xml", ".txt"))

_MIX_UPS = (
    (
        rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--|meta|script)",
        "an HTML web page",
        "Download the raw file",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to download the file itself"),
    (
        rb"(?s)PK\x03\x04.{26}[^/]*/(data\.pkl|byteorder|\.format_version|\.data/|code/__torch__|(version|data/\d+)FB)"
        rb"|PK\x03\x04.*/data\.pkl|\x80[\x02-\x05][\x8a\x95}c]",
        "a PyTorch checkpoint (a zip or pickle)",
        "pydarknet reads only Darknet's files",
    ),
    (rb"PK\x03\x04", "a zip archive", "Unpack it first"),
    (rb"\x1f\x8b\x08", "a gzip archive", "Unpack it first"),
    (rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", "an ONNX model", "pydarknet reads only Darknet's files"),
    (rb"\x89HDF", "an HDF5 (Keras) file", "pydarknet reads only Darknet's files"),
    (rb"\xff\xd8\xff|\x89PNG", "an image", "Check the order of the arguments"),
    (rb"\{\\rtf", "a rich text document", "Save it as plain text"),
)


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (making a Path for each name in a huge folder is slow)


def is_transport_stream(start: bytes) -> bool:
    """Each packet of an MPEG transport stream starts with a G. Some cameras put a timestamp before it."""
    return bool(re.match(rb"(?s)(G.{187}){2}G|(.{4}G.{187}){2}", start))


def mistaken_type(start: bytes) -> str | None:
    """If a file's first bytes show a common mistake, return what it is and what to do, to follow "This file"."""
    if not start:
        return "is empty. Copy or download it again"
    return next((f"is {what}. {advice}" for pattern, what, advice in _MIX_UPS if re.match(pattern, start)), None)
