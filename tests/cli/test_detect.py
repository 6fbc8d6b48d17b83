import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pydarknet import DarknetError, Detector
from pydarknet.media.image_writer import save_image
from pydarknet.media.opencv import cv2
from tests.helpers.common import shared
from tests.helpers.runs import parse


def test_dog_bicycle_and_car(cli, monkeypatch):
    monkeypatch.setenv("PYDARKNET_MODELS", str(shared("models")))
    result = cli("detect", shared("images/dog.jpg"))
    assert [line.split()[0] for line in result.stdout.splitlines()[1:4]] == ["dog", "bicycle", "car"]
    assert f"Saved {Path('predictions/dog.jpg')}" in result.stderr
    assert cv2.imread("predictions/dog.jpg").shape == (576, 768, 3)


def test_jsonl_is_the_api(cli, tiny, photo):
    options = ["--format", "jsonl", "--save", "none", "--letterbox", "--size", "96x64"]
    [record] = parse(cli("detect", photo.name, "-m", tiny.folder, *options).stdout)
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
    for _ in range(2):  # the second run must not read the first one's images
        *good, bad, missing = parse(
            cli("detect", "in", "in/gone.jpg", "-m", tiny.cfg, "--format", "jsonl", "-o", "in/out", code=1).stdout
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


def test_missing_libgl_gets_the_fix(tiny, photo):
    Path("cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    result = subprocess.run(
        [sys.executable, "-m", "pydarknet", "detect", photo, "-m", tiny.cfg], capture_output=True, text=True
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "opencv-python-headless" in result.stderr and "libgl1" in result.stderr


@pytest.mark.parametrize("command", ["detect", "track"])
def test_help_groups_the_options_and_ends_with_examples(cli, command):
    text = cli(command, "--help").stdout
    others, examples = text.partition("Other options:")[2].split("Examples:")
    assert re.findall(r"--[a-z]+", others) == ["--quiet", "--help"]
    assert examples.count(f"pydarknet {command} ") == 3


def test_help_loads_no_heavy_library():
    program = "import sys; from pydarknet.cli import main; main(['detect', '--help'], standalone_mode=False);"
    program += "sys.exit(sorted({'av', 'cv2', 'llvmlite', 'numpy', 'PIL'} & sys.modules.keys()) or 0)"
    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)


def test_only_the_command_line_mentions_its_output_option(cli, tiny, photo):
    assert "The -o option" in cli("detect", photo, "-m", tiny.cfg, "-o", photo / "out", code=1).stderr
    with pytest.raises(DarknetError, match=r"Choose another output folder\.$"):
        save_image(cv2.imread(str(photo)), photo / "out.png")
