import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import LAYER_CASES, Case
from support import TINY_DETECTOR, extra, shared

from pydarknet import Classifier, Detector, Network
from pydarknet.media.draw import class_colour
from pydarknet.media.opencv import cv2


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_dog_bicycle_and_car(cli, monkeypatch):
    monkeypatch.setenv("PYDARKNET_MODELS", str(shared("models")))
    result = cli("detect", shared("images/dog.jpg"))
    assert [line.split()[0] for line in result.stdout.splitlines()[1:4]] == ["dog", "bicycle", "car"]
    assert f"Saved {Path('predictions/dog.jpg')}" in result.stderr
    assert cv2.imread("predictions/dog.jpg").shape == (576, 768, 3)


def test_jsonl_is_the_api(cli, tiny, photo):
    [record] = records(
        cli(
            "detect",
            photo.name,
            "-m",
            tiny.folder,
            "--format",
            "jsonl",
            "--save",
            "none",
            "--letterbox",
            "--size",
            "96x64",
        )
    )
    expected = Detector(tiny.cfg, size=(96, 64), letterbox=True).detect(photo)
    assert (record["source"], record["width"], record["height"]) == ("photo.png", 120, 90)
    assert record["detections"] == [pytest.approx(box._asdict(), abs=0.006) for box in expected]
    assert not Path("predictions").exists()


def test_folder_with_odd_names_and_bad_files(cli, tiny, photo):
    names = ["a/x.PNG", "b/x.PNG", "b/é 'q'.png"] + ['c"\\.png', os.fsdecode(b"d\xff.png")] * (sys.platform == "linux")
    for name in names:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, Path("in", name))
    Path("in/z.jpg").write_text("<html>")
    Path("in/notes.txt").touch()
    for _ in range(2):  # the second run must not read the first one's pictures
        *good, bad, missing = records(
            cli("detect", "in", "in/gone.jpg", "-m", tiny.cfg, "--format", "jsonl", "-o", "in/out", code=1)
        )
        assert [record["source"] for record in good] == [str(Path("in", name)) for name in names]
        assert "HTML" in bad["error"] and "detections" not in bad and "gone.jpg" in missing["error"]
    assert all(Path("in/out", name).exists() for name in names)


def test_sources_are_never_overwritten(cli, tiny, photo):
    original = photo.read_bytes()
    assert "photo.detected.png" in cli("detect", photo, "-m", tiny.cfg, "-o", ".").stderr
    assert photo.read_bytes() == original


def test_empty_folder_and_unwritable_output(cli, tiny, photo):
    assert "holds no images" in cli("detect", tiny.folder, "-m", tiny.cfg, code=1).stderr
    result = cli("detect", photo, "-m", tiny.cfg, "-o", photo / "out", code=1)
    assert "cannot be written" in result.stderr and not result.stdout


@pytest.mark.parametrize(
    "option", ["--size=0", "--size=axb", "--conf=2", "--threads=0", "--classes=emu", "--format=xml"]
)
def test_wrong_usage(cli, tiny, photo, option):
    cli("detect", photo, "-m", tiny.cfg, option, code=2)


def test_finding_a_models_files(cli, tiny, photo):
    last = tiny.weights.rename(tiny.folder / "tiny_last.weights")
    best = shutil.copy(last, tiny.folder / "tiny_best.weights")
    assert f"Using weights {best}" in cli("detect", photo, "-m", tiny.cfg).stderr
    assert Detector(last).names == ("ant", "bee", "cat")
    tiny.names.rename(tiny.folder / "obj.names")
    (tiny.folder / "other.names").write_text("one\n")
    assert Detector(tiny.folder).names == ("ant", "bee", "cat")
    (tiny.folder / "rival.names").write_text("x\ny\nz\n")
    assert Detector(tiny.folder).names == ("class_0", "class_1", "class_2")
    assert Detector(tiny.folder, names=["a", "b", "c"]).names == ("a", "b", "c")


def test_models_that_cannot_be_found(cli, tiny, photo):
    assert "Did you mean 'yolov4-tiny'" in cli("detect", photo, "-m", "yolov4tiny", code=1).stderr
    tiny.weights.unlink()
    assert "--weights" in cli("detect", photo, "-m", tiny.cfg, code=1).stderr
    shutil.copy(tiny.cfg, tiny.folder / "second.cfg")
    assert "holds 2 cfgs" in cli("detect", photo, "-m", tiny.folder, code=1).stderr


def test_classify(cli, tiny, photo, tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == "classifier-avgpool"))
    weights = case.write_weights(tmp_path)
    [record] = records(cli("classify", photo, "-m", case.cfg, "--weights", weights, "--top", 3, "--format", "jsonl"))
    ranked = Classifier(case.cfg, weights).classify(photo, 1000)
    assert record["predictions"] == [pytest.approx(guess._asdict(), abs=1e-6) for guess in ranked[:3]]
    assert sum(guess.confidence for guess in ranked) == pytest.approx(1)
    assert ranked[0].confidence == max(guess.confidence for guess in ranked)
    assert "`classify`" in cli("detect", photo, "-m", case.cfg, "--weights", weights, code=1).stderr
    assert "`detect`" in cli("classify", photo, "-m", tiny.cfg, code=1).stderr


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
    picture = cv2.imread("predictions/photo.labels.png")
    assert picture.shape == (64, 64, 3) and (picture[60] == 128).all()
    assert tuple(picture[56, 32]) == class_colour(1)


def test_missing_libgl_gets_the_fix(tiny, photo):
    Path("cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    result = subprocess.run(
        [sys.executable, "-m", "pydarknet", "detect", photo, "-m", tiny.cfg], capture_output=True, text=True
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "opencv-python-headless" in result.stderr and "libgl1" in result.stderr
