import re
from pathlib import Path

import numpy as np
import pytest

from pydarknet.media.opencv import cv2
from pydarknet.media.video_encoder import video_frame
from tests.helpers.videos import drifting, encode, frames_of


def bt_601(image):
    """Return the luma, blue chroma and red chroma of every pixel, by the standard's own formulas."""
    blue, green, red = np.moveaxis(image / 255, 2, 0)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return 16 + 219 * luma, 128 + 224 * (blue - luma) / 1.772, 128 + 224 * (red - luma) / 1.402


def planes_of(frame):
    return [np.frombuffer(bytes(p), np.uint8).reshape(p.height, -1)[:, : p.width] for p in frame.planes]


@pytest.mark.parametrize("shape", [(2, 2), (6, 10), (48, 134)])
def test_each_block_gets_the_mean_colour_of_its_four_pixels(shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    luma, *chroma = bt_601(image)
    means = [each.reshape(shape[0] // 2, 2, -1, 2).mean(axis=(1, 3)) for each in chroma]
    for got, want in zip(planes_of(video_frame(image)), [luma, *means], strict=True):
        np.testing.assert_allclose(got, want, atol=1.5)


@pytest.mark.parametrize("colour", [*np.ndindex(2, 2, 2)])
def test_the_extreme_colours_do_not_overflow(colour):
    image = np.full((4, 128, 3), 255 * np.array(colour), np.uint8)
    for got, want in zip(planes_of(video_frame(image)), bt_601(image), strict=True):
        np.testing.assert_allclose(got, want[0, 0], atol=1)


@pytest.fixture
def recorded(cli, tiny, photo):
    """Return a function that records a clip with no boxes, and returns its frames and the annotated copy's path."""

    def record(rate, *options):
        name = f"{rate}.mkv"
        images = [cv2.resize(image, (320, 240)) for image in drifting(cv2.imread(str(photo)), 20)]
        encode(name, images, codec="ffv1", rate=rate)
        cli("detect", name, "-m", tiny.cfg, "--conf", 1, *options)
        return frames_of(name), Path(f"predictions/{name}.mp4")

    return record


def test_frames_that_are_shown_for_longer_are_sharper(recorded):
    def psnr(rate):
        originals, path = recorded(rate)
        return np.mean([cv2.PSNR(*pair) for pair in zip(originals, frames_of(path), strict=True)])

    assert psnr(2) > psnr(25) > psnr(60) > 28


def test_the_encoder_keeps_to_the_number_of_threads(recorded):
    _, path = recorded(25, "--threads", 1)
    assert re.findall(rb" threads=(\d+)", path.read_bytes()) == [b"1"]  # x264 stores its settings in the file
