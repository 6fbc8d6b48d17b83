from pathlib import Path

import numpy as np
import pytest

from pydarknet.media.drawing import class_colour
from pydarknet.media.opencv import cv2
from pydarknet.network import Network
from tests.helpers.common import TINY_DETECTOR, extra


def test_inspect_table(cli):
    lines = cli("inspect", "yolov4-tiny").stdout.splitlines()
    assert lines[1].split() == ["0", "convolutional", "32", "3x3/2", "leaky", "416x416x3", "208x208x32", "0.075"]
    assert lines[-1].startswith("38 layers")


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_inspect_dump(cli, tiny, photo, suffix):
    read = extra("scipy.io").loadmat if suffix == ".mat" else np.load
    result = cli("inspect", tiny.cfg, "--image", photo, "--layers", "0,5-6", "--dump", f"d{suffix}")
    with open(f"d{suffix}", "rb") as file:  # noqa: PTH123
        arrays = dict(read(file))
    expected = Network.load(tiny.cfg).forward(arrays["input"][None], [5])[0][0]
    np.testing.assert_allclose(arrays["layer_5"], expected, atol=1e-5)
    assert "layer_1" not in arrays and f"{expected.max():.4g}" in result.stdout.splitlines()[2]


def test_inspect_flags_dead_layers_and_the_first_nan(cli, tiny, photo):
    data = np.fromfile(tiny.weights, "<f4")
    np.concatenate([data[:5], data[5:] * 0]).tofile(tiny.weights)
    assert "dead" in cli("inspect", tiny.cfg, "--image", photo).stdout.splitlines()[1]
    data[5 + 16 : 5 + 32] = data[5 + 512 : 5 + 528] = 1e30
    data.tofile(tiny.weights)
    assert cli("inspect", tiny.cfg, "--image", photo).stdout.count("first NaN") == 1
    assert "NaN" in cli("detect", photo, "-m", tiny.cfg, code=1).stderr


def test_inspect_labels_follow_the_letterbox(cli, tiny, photo):
    tiny.weights.unlink()
    tiny.cfg.write_text(TINY_DETECTOR.replace("[net]", "[net]\nletter_box=1"))
    Path("truth.txt").write_text("1 0.5 0.75 0.5 0.5\n")
    cli("inspect", tiny.cfg, "--image", photo, "--labels", "truth.txt")
    image = cv2.imread("predictions/photo.labels.png")
    assert image.shape == (64, 64, 3) and (image[60] == 128).all()
    assert tuple(image[56, 32]) == class_colour(1)


@pytest.mark.parametrize("name", ["d.npz", "d.mat"])
def test_a_dump_replaces_only_a_dump(name, cli, tiny, photo):
    savemat = extra("scipy.io").savemat
    command = ["inspect", tiny.cfg, "--image", photo, "--dump", name]
    cli(*command)
    cli(*command, "--layers", "0")
    savemat(name, {"input": [1], "mine": [2]}) if name.endswith("mat") else np.savez(name, input=[1], mine=[2])
    for contents in (Path(name).read_bytes(), b"notes"):
        Path(name).write_bytes(contents)
        assert "is not replaced" in cli(*command, code=1).stderr
        assert Path(name).read_bytes() == contents
