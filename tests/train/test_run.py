"""Training, end to end and tiny."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from pydarknet import Classifier, Detector
from pydarknet.media.opencv import cv2
from pydarknet.models.zoo import ZOO
from pydarknet.train.checkpoints import RunFolder
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights
from tests.helpers.common import ROOT, TINY_DETECTOR
from tests.helpers.runs import wait_for

NET = "[net]\nbatch=16\nlearning_rate=0.004\nburn_in=20\nmax_batches=300\npolicy=poly\npower=1\nexposure=1.2"
DEEPER = "\n".join(
    ["[convolutional]", "batch_normalize=1", "filters=24", "size=3", "pad=1", "activation=leaky", "[upsample]"]
)
DETECTOR = TINY_DETECTOR.replace("[net]", NET).replace("[upsample]", DEEPER)
CLASSIFIER = (
    DETECTOR[: DETECTOR.index("[upsample]")] + "[avgpool]\n[connected]\noutput=9\nactivation=linear\n[softmax]\n"
)
COLOURS = {"red": (0, 0, 255), "green": (0, 255, 0)}


def write_discs(folder, count, seed=0, by_class=False):
    """A red or green disc on noise."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        label = index % 2
        radius = int(rng.integers(8, 14))
        x, y = rng.integers(14, 50, 2).tolist()
        name, colour = [*COLOURS.items()][label]
        path = Path(folder, name if by_class else "", f"{index}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), cv2.circle(rng.integers(0, 128, (64, 64, 3), np.uint8), (x, y), radius, colour, -1))
        path.with_suffix(".txt").write_text(f"{label} {(x + 0.5) / 64} {(y + 0.5) / 64} {radius / 32} {radius / 32}\n")
    if not by_class:
        Path(folder, "classes.txt").write_text("\n".join(COLOURS))


@pytest.fixture
def train(cli):
    write_discs("data", 8)
    Path("m.cfg").write_text(DETECTOR)
    return lambda *options, **settings: cli(
        "train", "data", "-m", "m.cfg", "--batch", 4, "--steps", 3, *options, **settings
    )


def floats(path):
    return np.fromfile(path, "<f4", offset=20)


def test_a_detector_learns(cli):
    write_discs("data", 120)
    write_discs("unseen", 30, seed=1)
    # A wider head can tell apart the four cells that an upsample makes alike.
    Path("m.cfg").write_text(DETECTOR.replace("size=1", "size=3\npad=1"))
    final = cli("train", "data", "-m", "m.cfg", "-o", "run", "--learning-rate", 0.01).stdout.strip()
    assert json.loads(cli("eval", "unseen", "-m", final, "--format", "json").stdout)["map"] > 0.85
    assert Detector("run").names == ("red", "green")
    assert np.fromfile(final, "<i4", 5).tolist() == [0, 2, 5, 300 * 16, 0]


def test_the_chart_shows_each_steps_loss(train, charts):
    train("-o", "run")
    with np.load("run/m.state") as state:
        losses = state["losses"]
    chart = charts["run/loss.png"]
    assert (chart.x_title, chart.y_title) == ("step", "loss")
    np.testing.assert_array_equal(chart.lines["each step"], [[1, 2, 3], losses])
    np.testing.assert_allclose(chart.lines["running mean"][1], np.cumsum(losses) / [1, 2, 3])


def test_a_classifier_learns(cli):
    write_discs("data", 40, by_class=True)
    write_discs("unseen", 10, seed=1, by_class=True)
    Path("m.cfg").write_text(CLASSIFIER)
    cli("train", "data", "-m", "m.cfg", "-o", "run", "--steps", 80, "--learning-rate", 0.05)
    classifier = Classifier("run")
    assert all(classifier.classify(path)[0].name == path.parent.name for path in Path("unseen").glob("*/*.png"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_stops_a_run_with_the_hint_to_resume(train):
    command = [sys.executable, "-m", "pydarknet", "train", "data", "-m", "m.cfg", "-o", "run", "--steps", "99999"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(Path("run/m_last.weights").exists)
        process.terminate()
        assert process.communicate()[1].endswith("Stopped. Add --resume to carry on.\n")
    assert process.returncode == 130


def test_resume_after_a_kill_gives_the_same_weights(train):
    options = ["--steps", "150", "--batch", "4"]
    command = [sys.executable, "-m", "pydarknet", "train", "data", "-m", "m.cfg", "-o", "killed", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not Path("killed/m_last.weights").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    assert not Path("killed/m_final.weights").exists()
    assert "--resume" in train("-o", "killed", *options, code=1).stderr
    assert "another seed" in train("-o", "killed", *options, "--resume", "--seed", 1, code=1).stderr
    assert "Resuming" in train("-o", "killed", *options, "--resume").stderr
    train("-o", "whole", *options, "--threads", 1)
    np.testing.assert_array_equal(floats("killed/m_final.weights"), floats("whole/m_final.weights"))


def test_state_of_version_1_opens(tmp_path):
    shutil.copy(ROOT / "tests/recorded/training-v1.state", "m.state")
    state = RunFolder(tmp_path, "m", {"seed": 0}).load()
    assert (state.losses, state.weights["0.bias"].tolist(), state.moments["0.bias"].tolist()) == (
        [2.5, 1.5],
        [1, 2],
        [3, 4],
    )


def test_new_heads_on_a_full_model_and_freezing(train):
    start = write_seeded_weights(architecture_of(Path("m.cfg")), Path("three.weights"))
    for cfg, out in (
        (DETECTOR, "a"),
        (DETECTOR.replace("classes=3", "classes=2").replace("filters=24\nsize=1", "filters=21\nsize=1"), "b"),
    ):
        Path("m.cfg").write_text(cfg)
        assert "3 layers taken, 1 new" in train("--weights", start, "--freeze", 1, "-o", out).stderr
        before, after = floats(start), floats(f"{out}/m_final.weights")
        np.testing.assert_array_equal(after[:496], before[:496])
        assert not np.array_equal(after[496:512], before[496:512])
        np.testing.assert_allclose(after[496:512], before[496:512], atol=0.1)


def test_backbone_only_file(train):
    whole = write_seeded_weights(architecture_of(Path("m.cfg")), Path("whole")).read_bytes()
    Path("m.conv.1").write_bytes(whole[: 20 + 4 * 496])
    assert "1 layers taken, 3 new" in train("--weights", "m.conv.1", "-o", "run").stderr
    Path("m.conv.1").write_bytes(whole[: 20 + 4 * 500])
    assert "cut short" in train("--weights", "m.conv.1", "-o", "other", code=1).stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("data/3.txt").write_text("\n5 .5 .5 .1 .1"), "3.txt:2: error: class 5"),
        (lambda: Path("data/3.png").write_text("?"), "3.png"),
        (lambda: Path("m.cfg").write_text(DETECTOR.replace("size=3", "size=3\nxnor=1")), "cannot be trained"),
        (lambda: Path("m.cfg").write_text(DETECTOR.replace("policy=poly", "policy=polly")), "Did you mean 'poly'"),
    ],
)
def test_checked_before_the_first_step(train, damage, message):
    damage()
    assert message in train("-o", "run", code=1).stderr
    assert not Path("run").exists()


def test_users_files_are_left_alone(train):
    Path("run").mkdir()
    Path("run/m_last.weights").write_text("precious")
    assert "left alone" in train("-o", "run", "--resume", code=1).stderr
    assert "left alone" in train("-o", ".", code=1).stderr
    assert (Path("run/m_last.weights").read_text(), Path("m.cfg").read_text()) == ("precious", DETECTOR)


def test_keys_that_are_not_honoured_and_divergence(train):
    Path("m.cfg").write_text(DETECTOR.replace("[net]", "[net]\nmosaic=1\nangle=0") + "random=1\n")
    errors = train("-o", "run", "--learning-rate", 1000, "--steps", 60, code=1).stderr
    assert "'mosaic'" in errors and "'random'" in errors and "'angle'" not in errors
    assert "diverged" in errors and np.isfinite(floats("run/m_last.weights")).all()


@pytest.mark.parametrize("name", ["yolov4-tiny", "yolov7-tiny", "yolo-fastest-1.1"])
def test_zoo_cfgs_train(train, name):
    train("-m", ZOO[name].cfg, "--size", 64, "-o", "run")
    assert Detector("run").network.size == (64, 64)


def test_inference_never_imports_training(tiny, photo):
    program = "import sys, pydarknet.cli as c, pydarknet as p; p.Detector('model').detect('photo.png');"
    program += "sys.exit('pydarknet.train' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
