import sys

import numpy as np
import pytest

from pydarknet.vision.resizing import prepare
from tests.engine.cpu.guards import Guards


def darknet_resize(image, width, height):
    """Resize as Darknet's loops do, one sample at a time."""
    x = (image[..., ::-1] / 255).astype(np.float32)
    f32 = np.float32
    wide = np.empty((len(x), width, 3), f32)
    for column in range(width):
        u = f32(column) * (f32(x.shape[1] - 1) / f32(width - 1))
        n = int(u)
        wide[:, column] = x[:, -1] if column == width - 1 else (1 - (u - n)) * x[:, n] + (u - n) * x[:, n + 1]
    out = np.empty((height, width, 3), f32)
    for row in range(height):
        u = f32(row) * (f32(len(x) - 1) / f32(height - 1))
        n = int(u)
        out[row] = (1 - (u - n)) * wide[n] + (0 if row == height - 1 else (u - n) * wide[n + 1])
    return out.transpose(2, 0, 1)


@pytest.mark.parametrize("source", [(452, 37), (20, 500), (416, 64)])
def test_stretch_is_darknets(source):
    image = np.random.default_rng(0).integers(100, 256, (*source, 3), np.uint8)
    planes, _ = prepare(image, (64, 416), "stretch")
    np.testing.assert_allclose(planes, darknet_resize(image, 64, 416), atol=1e-6)
    assert (planes[:, -1].max() < 0.01) == (source[0] == 452)  # Darknet's dark last row


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("resize", ["darknet", "opencv"])
@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 2, 3), (9, 5, 3), (32, 32, 3), (70, 90, 3), (9, 5, 1), (9, 5, 4)])
def test_nothing_is_read_beyond_the_image(shape, fit, resize):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    want, _ = prepare(image, (32, 32), fit, resize)
    for at_end in (False, True):
        np.testing.assert_array_equal(prepare(Guards(at_end).copy(image), (32, 32), fit, resize)[0], want)


def test_letterbox_and_crop():
    image = np.random.default_rng(0).integers(0, 256, (30, 71, 3), np.uint8)
    boxed, _ = prepare(image, (32, 32), "letterbox")
    np.testing.assert_allclose(boxed[:, 9:22], darknet_resize(image, 32, 13), atol=1e-6)
    assert (boxed[:, :9] == 0.5).all() and (boxed[:, 22:] == 0.5).all()
    np.testing.assert_allclose(
        prepare(image, (32, 32), "crop")[0], darknet_resize(image, 75, 32)[..., 21:53], atol=1e-6
    )
