"""From a picture file's bytes to its upright pixels, at their own depth. None is ever half decoded in silence."""

import io
import re
import warnings
import zlib
from contextlib import suppress
from typing import Any

import imagesize
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from pydarknet.errors import DarknetWarning, ImageError
from pydarknet.media.opencv import cv2
from pydarknet.support.filetypes import mistaken_type

MAX_PIXELS = 500_000_000

_JPEG = b"\xff\xd8\xff"
_PNG = b"\x89PNG"
_TIFF = (b"II*\0", b"MM\0*")
_AVIF = rb"(?s).{4}ftyp(.{4}){0,8}?avi[fs]"
_WEBP = rb"(?s)RIFF.{4}WEBP"
_HEIC = rb"(?s).{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)"
_START_OF_SCAN = 0xDA
_END_OF_IMAGE = b"\xff\xd9"
_PLANAR_CONFIGURATION = 284
_CUT_SHORT = "the image is cut short. Copy or download it again"
_DAMAGED = "is damaged, or not an image in a format that OpenCV reads"
# By EXIF orientation: whether to transpose, and then cv2.flip's axis.
_TURNS = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}


class TooManyPixels(ImageError):
    """An image is past a limit on its size."""


def decode(data: bytes, channels: int, name: str, max_pixels: int = MAX_PIXELS) -> NDArray[Any]:
    """Grey, BGR or BGRA. Like Darknet, decode straight to grey: that is not the same as converting the colours."""
    try:
        if picture := _open_with_pillow(data, name):
            check_pixels(picture.width, picture.height, name, max_pixels)
            return from_pillow(picture, channels)
        width, height, orientation = _read_header(data)
        check_pixels(width, height, name, max_pixels)
        if data.startswith(_JPEG) and _is_plain_jpeg(data):
            return _upright(_decode_jpeg(data, channels, name), orientation)
        if data.startswith(_JPEG) and _lacks_end_marker(data):
            raise ImageError(f"{name}: {_CUT_SHORT}.")
        return _decode_with_opencv(_checked_png(data, name) if data.startswith(_PNG) else data, channels, name)
    except MemoryError as error:
        raise ImageError(f"{name}: there is not enough memory to decode it. Scale it down or cut it up.") from error
    except (OSError, ValueError, SyntaxError, RuntimeError, EOFError) as error:
        raise ImageError(f"{name}: is damaged: {error}.") from error


def from_pillow(picture: Any, channels: int) -> NDArray[Any]:
    from PIL.ImageOps import exif_transpose

    upright = exif_transpose(picture)
    if upright.mode.startswith("I;16"):
        return np.asarray(upright).astype(np.uint16)
    if channels == 4:
        return cv2.cvtColor(np.asarray(upright.convert("RGBA")), cv2.COLOR_RGBA2BGRA)
    return cv2.cvtColor(np.asarray(upright.convert("RGBA" if upright.mode == "P" else "RGB")), cv2.COLOR_RGB2BGR)


def check_pixels(width: int, height: int, name: str, max_pixels: int = MAX_PIXELS) -> None:
    if width * height > max_pixels:
        limit = f"the limit of {max_pixels / 1_000_000:g} megapixels"
        raise TooManyPixels(f"{name}: at {width}x{height} it is past {limit}. Scale it down or cut it up.")


def _read_header(data: bytes) -> tuple[int, int, int]:
    """Width, height and EXIF orientation, without decoding; zeros if it cannot tell."""
    try:
        header = imagesize.get_info(io.BytesIO(data), dpi=False, colors=False, channels=False)
        return max(int(header.width), 0), max(int(header.height), 0), header.rotation
    except Exception:  # its parsers raise all sorts on a damaged header, which the decoder will then refuse
        return 0, 0, 0


def _open_with_pillow(data: bytes, name: str) -> Any:
    """The forms that OpenCV lacks, turns wrongly or scrambles; None for the rest."""
    if re.match(_AVIF, data):
        from PIL.AvifImagePlugin import AvifImageFile

        return AvifImageFile(io.BytesIO(data))
    if re.match(_WEBP, data):  # before 4.13, OpenCV ignores its EXIF orientation
        from PIL.WebPImagePlugin import WebPImageFile

        return WebPImageFile(io.BytesIO(data))
    if re.match(_HEIC, data):
        try:
            from pi_heif import HeifImageFile
        except ImportError as error:
            raise ImageError(f"{name}: reading HEIC needs an extra: pip install 'pydarknet[heic]'") from error
        return HeifImageFile(io.BytesIO(data))
    if data.startswith(_TIFF):
        from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

        with suppress(SyntaxError, OSError), warnings.catch_warnings():  # OpenCV knows kinds that Pillow does not
            warnings.simplefilter("ignore")
            picture = TiffImageFile(io.BytesIO(data))
            if picture.tag_v2.get(_PLANAR_CONFIGURATION) == 2 and picture.tag_v2.get(BITSPERSAMPLE, ())[1:2] == (16,):
                return picture
    return None


def _is_plain_jpeg(data: bytes) -> bool:
    with suppress(ValueError, KeyError):
        return simplejpeg.decode_jpeg_header(data, strict=False)[2] not in ("CMYK", "YCCK")
    return False


def _decode_jpeg(data: bytes, channels: int, name: str) -> NDArray[Any]:
    """The same libjpeg as OpenCV's, but this one hands over its complaints. There they are printed, with no name."""
    colours = "GRAY" if channels == 1 else "BGR"
    lacks_end = _lacks_end_marker(data)
    try:
        return simplejpeg.decode_jpeg(data + _END_OF_IMAGE if lacks_end else data, colours)
    except ValueError as complaint:
        if lacks_end:
            raise ImageError(f"{name}: {_CUT_SHORT}.") from complaint
        image = simplejpeg.decode_jpeg(data, colours, strict=False)
        warnings.warn(f"{name}: part of the picture may be wrong: {complaint}.", DarknetWarning, stacklevel=1)
        return image


def _lacks_end_marker(jpeg: bytes) -> bool:
    # Step over the headers, which may hold a thumbnail with an end marker of its own.
    at = 2
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] != _START_OF_SCAN:
        at += 1 if jpeg[at + 1] == 0xFF else 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
    return jpeg.rfind(_END_OF_IMAGE, at) < 0


def _upright(image: NDArray[Any], orientation: int) -> NDArray[Any]:
    is_transposed, axis = _TURNS.get(orientation, (False, None))
    image = cv2.transpose(image) if is_transposed else image
    return image if axis is None else cv2.flip(image, axis)


def _checked_png(data: bytes, name: str) -> bytes:
    """Without the chunks that libpng would complain of, for it too prints no name."""
    view = memoryview(data)
    kept = [view[:8]]
    at = 8
    while (end := at + 12 + int.from_bytes(view[at : at + 4], "big")) <= len(data):
        kind = bytes(view[at + 4 : at + 8])
        is_sound = zlib.crc32(view[at + 4 : end - 4]) == int.from_bytes(view[end - 4 : end], "big")
        if not is_sound and not kind[:1].islower():  # lower case marks a chunk that may be left out
            raise ImageError(f"{name}: is damaged: a checksum does not match. Copy or download it again.")
        if is_sound and kind != b"iCCP":
            kept.append(view[at:end])
        if kind == b"IEND":
            return b"".join(kept)
        at = end
    raise ImageError(f"{name}: {_CUT_SHORT}.")


def _decode_with_opencv(data: bytes, channels: int, name: str) -> NDArray[Any]:
    flags = {1: cv2.IMREAD_GRAYSCALE, 4: cv2.IMREAD_UNCHANGED}.get(channels, cv2.IMREAD_COLOR) | cv2.IMREAD_ANYDEPTH
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
        image = None
    if image is None:
        problem = None if data.startswith((_JPEG, _PNG)) else mistaken_type(data)
        raise ImageError(f"{name}: {problem or _DAMAGED}.")
    return image
