"""Files and arrays to 8-bit images. Whatever cannot be decoded whole is an error, never a blank picture."""

import io
import os
import warnings
from typing import Any, TypeAlias

import imagesize
import numpy as np
from numpy.typing import NDArray

from pydarknet.errors import DarknetWarning, ImageError
from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import Image
from pydarknet.support.filetypes import mistaken_type
from pydarknet.support.reading import PathLike, open_regular

ImageSource: TypeAlias = PathLike | NDArray[Any]
"""A path, or a grey, BGR or BGRA array as OpenCV gives."""

MAX_PIXELS = 500_000_000
_MAX_BYTES = 2**31 - 1  # OpenCV's limit for a buffer
_JPEG = b"\xff\xd8\xff"
_PNG = b"\x89PNG"
_START_OF_SCAN = 0xDA
_CONVERSIONS = {
    (1, 3): cv2.COLOR_GRAY2BGR,
    (1, 4): cv2.COLOR_GRAY2BGRA,
    (3, 1): cv2.COLOR_BGR2GRAY,
    (3, 4): cv2.COLOR_BGR2BGRA,
    (4, 1): cv2.COLOR_BGRA2GRAY,
    (4, 3): cv2.COLOR_BGRA2BGR,
}


def load_image(source: ImageSource, channels: int = 3) -> Image:
    """An upright, contiguous (height, width, channels) image."""
    if isinstance(source, str | os.PathLike):
        return _normalize(_decode(source, channels), channels, str(source))
    if not isinstance(source, np.ndarray):
        hint = " cv2.imread gives None for a file that it cannot read." if source is None else ""
        raise ImageError(f"an image is a path or a NumPy array, not {type(source).__name__}.{hint}")
    if source.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"the image is {source.dtype}, so its range is unknown. Convert it to uint8, 0 to 255.")
    return _normalize(source, channels, "the image")


def _decode(path: PathLike, channels: int) -> NDArray[Any]:
    try:
        with open_regular(path) as file:
            if os.fstat(file.fileno()).st_size > _MAX_BYTES:
                raise ImageError(f"{path}: is larger than the limit of 2 GB for an image.")
            data = file.read()
    except OSError as error:
        raise ImageError(f"{path}: cannot be read: {error.strerror}.") from error
    _check_pixels(*_declared_size(data), str(path))
    if _is_cut_short(data):
        raise ImageError(f"{path}: the image is cut short. Copy or download it again.")
    # Like Darknet, decode straight to grey: for a JPEG that is not the same as converting its colours.
    flags = {1: cv2.IMREAD_GRAYSCALE, 4: cv2.IMREAD_UNCHANGED}.get(channels, cv2.IMREAD_COLOR) | cv2.IMREAD_ANYDEPTH
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        problem = None if data.startswith((_JPEG, _PNG)) else mistaken_type(data)
        raise ImageError(f"{path}: {problem or 'is damaged, or not an image in a format that OpenCV reads'}.")
    if image.dtype.kind == "f" and image.min() >= 0 and image.max() <= 1:
        return np.rint(image * 255).astype(np.uint8)
    if image.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"{path}: holds {image.dtype} values of unknown range. Convert it to 8 or 16 bits.")
    return image


def _normalize(image: NDArray[Any], channels: int, name: str) -> Image:
    image = image[..., None] if image.ndim == 2 else image
    if (
        image.ndim != 3
        or image.size == 0
        or (image.shape[2] != channels and (image.shape[2], channels) not in _CONVERSIONS)
    ):
        expected = f"(height, width, {channels})" + (", or grey, BGR or BGRA" if channels in (1, 3, 4) else "")
        raise ImageError(f"{name} has shape {image.shape}; expected {expected}.")
    _check_pixels(image.shape[1], image.shape[0], name)
    if image.dtype == np.uint16:
        if 0 < (brightest := image[..., :3].max()) < 4096:
            message = f"{name} is 16-bit but its brightest value is {brightest}, so it is almost black at full scale."
            warnings.warn(f"{message} If it holds 12-bit data, multiply it by 16.", DarknetWarning, stacklevel=4)
        image = (image >> 8).astype(np.uint8)
    image = np.ascontiguousarray(image)
    if image.shape[2] != channels:
        image = cv2.cvtColor(image, _CONVERSIONS[image.shape[2], channels]).reshape(*image.shape[:2], channels)
    return image


def _declared_size(data: bytes) -> tuple[int, int]:
    """Width and height from the header, without decoding; zeros if it cannot tell."""
    try:
        width, height = imagesize.get(io.BytesIO(data))
        return max(int(width), 0), max(int(height), 0)
    except Exception:  # its parsers raise all sorts on a damaged header, which the decoder will then refuse
        return 0, 0


def _check_pixels(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        limit = f"the limit of {MAX_PIXELS // 1_000_000} megapixels"
        raise ImageError(f"{name}: at {width}x{height} it is past {limit}. Scale it down or cut it up.")


def _is_cut_short(data: bytes) -> bool:
    """Some versions of OpenCV fill the missing part with grey and say nothing."""
    if data.startswith(_PNG):
        return data.rfind(b"IEND") < 0
    if not data.startswith(_JPEG):
        return False
    # Step over the headers, which may hold a thumbnail with an end marker of its own.
    at = 2
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data.rfind(b"\xff\xd9", at) < 0
