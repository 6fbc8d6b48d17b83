"""Pictures as users bring them."""

import struct

import numpy as np
import pytest
from PIL import Image

from pydarknet import DarknetWarning, ImageError
from pydarknet.media.images import load_image
from pydarknet.media.opencv import cv2
from pydarknet.media.saving import save_image
from pydarknet.media.signature import is_signed


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", ["alpha.png", "deep.png", "deep.tiff", "a.bmp", "a.TIFF", "a.webp"])
def test_lossless_formats(photo, name, channels):
    image = cv2.imread(str(photo))
    path = photo.with_name(name)
    forms = {"alpha": cv2.cvtColor(image, cv2.COLOR_BGR2BGRA), "deep": image.astype(np.uint16) * 257}
    cv2.imwrite(str(path), forms.get(path.stem, image))
    np.testing.assert_allclose(
        load_image(path, channels).astype(int), load_image(photo, channels), atol=int(channels == 1)
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_cmyk_rotated_and_grey_jpeg(photo, channels):
    with Image.open(photo) as picture:
        picture.convert("CMYK").save("cmyk.jpg", quality=98)
        picture.convert("L").save("grey.jpg", quality=98)
        exif = Image.Exif()
        exif[0x0112] = 6
        picture.rotate(90, expand=True).save("turned.jpg", quality=98, exif=exif, progressive=True)
    for name in ("cmyk.jpg", "turned.jpg"):
        assert np.abs(load_image(name, channels).astype(int) - load_image(photo, channels)).mean() < 4
    assert np.abs(load_image("grey.jpg", channels).astype(int) - load_image(photo, 1)).mean() < 4


def test_twelve_bits_in_sixteen(photo):
    cv2.imwrite("dark.png", cv2.imread(str(photo)).astype(np.uint16) * 16)
    with pytest.warns(DarknetWarning, match="almost black"):
        load_image("dark.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tiff", ".webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_cut_files(photo, suffix, share):
    data = cv2.imencode(suffix, cv2.imread(str(photo)))[1].tobytes()
    photo.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(ImageError, match=photo.name):
        load_image(photo)


def test_a_thumbnail_does_not_hide_a_cut(photo):
    data = cv2.imencode(".jpg", cv2.imread(str(photo)))[1].tobytes()
    photo.write_bytes(data[:2] + b"\xff\xe1" + struct.pack(">H", len(data) + 2) + data + data[2:-200])
    with pytest.raises(ImageError, match="cut short"):
        load_image(photo)


def test_too_many_pixels(photo):
    data = photo.read_bytes()
    photo.write_bytes(data[:16] + struct.pack(">II", 30000, 20000) + data[24:])
    with pytest.raises(ImageError, match="500 megapixels"):
        load_image(photo)


@pytest.mark.parametrize("name", ["a.jpg", "a.PNG", "a.bmp"])
def test_only_our_own_pictures_are_replaced(photo, name):
    image = load_image(photo)
    path = photo.with_name(name)
    first = save_image(image, path)
    assert is_signed(first) and load_image(first).shape == image.shape
    assert save_image(image, path) == first
    first.write_bytes(b"the user's")
    assert save_image(image, path) != first
    assert first.read_bytes() == b"the user's"
