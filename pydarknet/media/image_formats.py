"""Decodes an image file's bytes to upright pixels at their own bit depth. A damaged file never passes in silence."""

import io
import re
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from pydarknet.errors import DarknetWarning, ImageError
from pydarknet.media.opencv import cv2
from pydarknet.support.filetypes import mistaken_type

MAX_PIXELS = 500_000_000

_START_OF_SCAN = b"\xff\xda"
_END_OF_IMAGE = b"\xff\xd9"
_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to transpose, and then the axis for cv2.flip.
_TURNS = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, RuntimeError, EOFError)
_CUT_SHORT = "This image is cut short. Copy or download it again."

# Pillow warns of faults in metadata that we do not use, and does not name the file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin", append=True)


class TooManyPixels(ImageError):
    """An image is larger than a limit."""


class _EncodedImage(NamedTuple):
    data: bytes
    name: str
    channels: int
    """How many channels are wanted."""
    header: Any
    """The file as Pillow opens it, with no pixels decoded yet. It is None if Pillow cannot read the header."""


class _ImageFormat(NamedTuple):
    signature: bytes
    """A regular expression for the file's first bytes."""
    header_class: str
    """The Pillow class that reads its header. `PIL.Image.open` would apply a pixel limit that is lower than ours."""
    decode: Callable[[_EncodedImage], NDArray[Any]]


def decode(data: bytes, channels: int, name: str, max_pixels: int = MAX_PIXELS) -> NDArray[Any]:
    """Return grey, BGR or BGRA pixels. Like Darknet, decode straight to grey, which differs from converting later."""
    image_format = next((each for each in _FORMATS if re.match(each.signature, data)), None)
    try:
        header = _read_header(image_format, data, name) if image_format else None
        check_pixels(*_declared_size(header, data), name, max_pixels)
        decoder = image_format.decode if image_format else _decode_with_opencv
        return decoder(_EncodedImage(data, name, channels, header))
    except MemoryError as error:
        raise ImageError(f"{name}: There is not enough memory to decode this image. Make it smaller.") from error
    except _PILLOW_ERRORS as error:
        raise ImageError(f"{name}: This image is damaged: {error}.") from error


def from_pillow(image: Any, channels: int) -> NDArray[Any]:
    from PIL.ImageOps import exif_transpose

    upright = exif_transpose(image)
    if upright.mode.startswith("I;16"):
        return np.asarray(upright).astype(np.uint16)
    if channels == 4:
        return cv2.cvtColor(np.asarray(upright.convert("RGBA")), cv2.COLOR_RGBA2BGRA)
    return cv2.cvtColor(np.asarray(upright.convert("RGBA" if upright.mode == "P" else "RGB")), cv2.COLOR_RGB2BGR)


def check_pixels(width: int, height: int, name: str, max_pixels: int = MAX_PIXELS) -> None:
    if width * height > max_pixels:
        problem = f"This image is {width}x{height}, which is over the limit of {max_pixels / 1_000_000:g} megapixels."
        raise TooManyPixels(f"{name}: {problem} Scale it down, or split it into smaller images.")


def _read_header(image_format: _ImageFormat, data: bytes, name: str) -> Any:
    try:
        header_class = resolve_name(image_format.header_class)
    except ImportError as error:  # only HEIC is optional
        advice = "Install it with: pip install 'pydarknet[heic]'"
        raise ImageError(f"{name}: Reading HEIC needs an extra. {advice}") from error
    with suppress(*_PILLOW_ERRORS):  # the decoder may know a variant that Pillow does not, or else it will refuse it
        return header_class(io.BytesIO(data))
    return None


def _declared_size(header: Any, data: bytes) -> tuple[int, int]:
    """Return the width and height in the header, or zeros if they cannot be read."""
    if header is not None:
        return header.size
    if re.match(_TIFF, data):  # Pillow reads the tags even of a TIFF whose pixels it does not support
        from PIL.Image import Exif
        from PIL.TiffImagePlugin import IMAGELENGTH, IMAGEWIDTH

        tags = Exif()
        tags.load_from_fp(io.BytesIO(data))
        return int(tags.get(IMAGEWIDTH, 0)), int(tags.get(IMAGELENGTH, 0))
    return 0, 0


def _decode_with_opencv(file: _EncodedImage) -> NDArray[Any]:
    mode = {1: cv2.IMREAD_GRAYSCALE, 4: cv2.IMREAD_UNCHANGED}.get(file.channels, cv2.IMREAD_COLOR)
    try:
        image = cv2.imdecode(np.frombuffer(file.data, np.uint8), mode | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
        image = None
    if image is None:
        raise _not_an_image(file)
    return image


def _decode_with_pillow(file: _EncodedImage) -> NDArray[Any]:
    if file.header is None:
        raise _not_an_image(file)
    return from_pillow(file.header, file.channels)


def _decode_jpeg(file: _EncodedImage) -> NDArray[Any]:
    """simplejpeg has the same libjpeg as OpenCV, but it raises libjpeg's warnings, which OpenCV only prints."""
    colours = "GRAY" if file.channels == 1 else "BGR"
    has_end_marker = file.data.rfind(_END_OF_IMAGE) > file.data.rfind(_START_OF_SCAN)
    try:
        image = simplejpeg.decode_jpeg(file.data if has_end_marker else file.data + _END_OF_IMAGE, colours)
    except ValueError as error:
        if not has_end_marker:
            raise ImageError(f"{file.name}: {_CUT_SHORT}") from error
        try:
            image = simplejpeg.decode_jpeg(file.data, colours, strict=False)
        except ValueError:  # OpenCV accepts unusual chroma subsampling, which simplejpeg does not
            return _decode_with_opencv(file)
        warnings.warn(f"{file.name}: Part of this image may be wrong: {error}.", DarknetWarning, stacklevel=1)
    orientation = file.header.getexif().get(_ORIENTATION_TAG) if file.header else None
    is_transposed, axis = _TURNS.get(orientation or 1, (False, None))
    image = cv2.transpose(image) if is_transposed else image
    return image if axis is None else cv2.flip(image, axis)


def _decode_png(file: _EncodedImage) -> NDArray[Any]:
    """Only OpenCV gives Darknet's grey and keeps 16-bit colour, but its libpng prints errors with no file name.

    No option turns that off. So check the chunks first, and drop the optional ones that libpng would complain about.
    """
    view = memoryview(file.data)
    kept = [view[:8]]
    start = 8
    while (end := start + 12 + int.from_bytes(view[start : start + 4], "big")) <= len(view):
        kind = bytes(view[start + 4 : start + 8])
        is_valid = zlib.crc32(view[start + 4 : end - 4]) == int.from_bytes(view[end - 4 : end], "big")
        is_optional = kind[:1].islower()
        if not (is_valid or is_optional):
            problem = "This image is damaged: a checksum does not match."
            raise ImageError(f"{file.name}: {problem} Copy or download it again.")
        if is_valid and kind != b"iCCP":
            kept.append(view[start:end])
        if kind == b"IEND":
            return _decode_with_opencv(file._replace(data=b"".join(kept)))
        start = end
    raise ImageError(f"{file.name}: {_CUT_SHORT}")


def _decode_tiff(file: _EncodedImage) -> NDArray[Any]:
    """OpenCV scrambles 16-bit colour that is stored plane by plane."""
    from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION

    tags = file.header.tag_v2 if file.header else {}
    is_planar_16_bit = tags.get(PLANAR_CONFIGURATION) == 2 and tags.get(BITSPERSAMPLE, ())[1:2] == (16,)
    return _decode_with_pillow(file) if is_planar_16_bit else _decode_with_opencv(file)


def _not_an_image(file: _EncodedImage) -> ImageError:
    problem = None if re.match(_JPEG + b"|" + _PNG, file.data) else mistaken_type(file.data)
    return ImageError(f"{file.name}: This file {problem or 'is not an image, or it is damaged'}.")


_JPEG = rb"\xff\xd8\xff"
_PNG = rb"\x89PNG"
_TIFF = rb"II[*+]\0|MM\0[*+]"

_FORMATS = (
    _ImageFormat(_JPEG, "PIL.JpegImagePlugin:JpegImageFile", _decode_jpeg),
    _ImageFormat(_PNG, "PIL.PngImagePlugin:PngImageFile", _decode_png),
    _ImageFormat(_TIFF, "PIL.TiffImagePlugin:TiffImageFile", _decode_tiff),
    _ImageFormat(rb"BM", "PIL.BmpImagePlugin:BmpImageFile", _decode_with_opencv),
    _ImageFormat(rb"GIF8", "PIL.GifImagePlugin:GifImageFile", _decode_with_opencv),
    _ImageFormat(rb"P[1-6]", "PIL.PpmImagePlugin:PpmImageFile", _decode_with_opencv),
    _ImageFormat(rb"\0\0\0\x0cjP|\xff\x4f\xff\x51", "PIL.Jpeg2KImagePlugin:Jpeg2KImageFile", _decode_with_opencv),
    # Some versions of OpenCV cannot read these, or ignore their orientation.
    _ImageFormat(rb"(?s)RIFF.{4}WEBP", "PIL.WebPImagePlugin:WebPImageFile", _decode_with_pillow),
    _ImageFormat(rb"(?s).{4}ftyp(.{4}){0,8}?avi[fs]", "PIL.AvifImagePlugin:AvifImageFile", _decode_with_pillow),
    _ImageFormat(rb"(?s).{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)", "pi_heif:HeifImageFile", _decode_with_pillow),
)
