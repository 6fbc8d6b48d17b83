"""What a release wrote opens whole in every later one. tests/recorded/README.md says how these files were made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pydarknet.media.opencv import cv2
from pydarknet.models.history import cfg_identity
from tests.helpers.common import ROOT, extra
from tests.helpers.runs import journal, parse, sources_of, visible_files

RELEASED = ROOT / "tests/recorded/released"
DETECT = ["detect", "in", "-m", "model", "--save", "images,labels,crops", "-o", "out", "--format", "jsonl"]


@pytest.fixture(autouse=True, params=sorted(path.name for path in RELEASED.iterdir()))
def release(request, tmp_path):
    shutil.copytree(RELEASED / request.param / "stored", tmp_path, dirs_exist_ok=True)
    return request.param


def only(version):
    return pytest.mark.parametrize("release", [version], indirect=True)


def test_a_detect_run_resumes(cli):
    earlier = journal("out")
    result = cli(*DETECT, "--conf", 0.48, "--resume")
    assert "3 images (2 from the earlier run)" in result.stderr
    assert sources_of(journal("out")) == ["in/a.png", "in/b.png", "in/sub/c.png"]
    assert [record["detections"] for record in parse(result.stdout)[:2]] == [each["detections"] for each in earlier]
    assert json.loads(Path("out/.pydarknet/run.json").read_text())["version"] >= 1


def test_a_detect_run_reads_as_float32(cli):
    result = cli(*DETECT, "--conf", 0.48, "--resume", "--precision", "int8", code=1)
    assert '--precision changed from "float32" to "int8"' in result.stderr


def test_its_pictures_crops_and_labels_are_still_known_as_ours(cli):
    image = Path("out/a.png").read_bytes()
    result = cli(*DETECT, "--conf", 0.6)
    assert "warning" not in result.stderr
    assert [*Path("out").rglob("*.detected.*")] == []
    assert Path("out/a.png").read_bytes() != image
    assert len(Path("out/labels/a.txt").read_text().splitlines()) == 2


def resume_training(cli, *arguments):
    result = cli("train", *arguments, "-m", "model", "--weights", "model/m.weights", "-o", "run", "--resume")
    assert "Resuming after step 3" in result.stderr
    found, expected = (np.fromfile(name, "<f4", offset=20) for name in ("run/m_final.weights", "uninterrupted.weights"))
    # The expected weights were made with OpenCV 5, and OpenCV 4 augments the images slightly differently.
    np.testing.assert_allclose(found, expected, atol=3e-3 if cv2.__version__.startswith("4.") else 1e-3)


@only("0.1.0")
def test_a_training_state_of_version_1_resumes_to_the_same_weights(cli):
    resume_training(cli, "in")
    assert not Path("run/m_best.weights").exists()  # `-m run` gives what it gave


@only("0.2.0")
def test_a_training_state_of_version_2_resumes_to_the_same_weights(cli):
    with np.load("run/m.state") as state:
        version = state["version"]
        losses = state["losses"].tolist()
    resume_training(cli, "data", "--steps", 6, "--batch", 2)
    with np.load("run/m.state") as state:
        assert version == 2 and state["losses"][:3].tolist() == losses and state["scores"][:, 0].tolist() == [0, 6]


@only("0.2.0")
def test_a_killed_track_run_resumes_with_its_records_and_totals(cli):
    extra("scipy")
    records = journal("tracked")
    events = Path("tracked/events.csv").read_text()
    places = ["--line", "gate=320,0,320,360", "--zone", "bay=400,0,560,0,560,360,400,360"]
    result = cli("track", "belt.mp4", "-m", "codes", *places, "-o", "tracked", "--format", "jsonl", "--resume")
    assert "50 frames (32 from the earlier run)" in result.stderr
    assert parse(result.stdout) == journal("tracked") and journal("tracked")[:32] == records
    assert Path("tracked/events.csv").read_text().startswith(events)
    assert Path("tracked/counts.json").read_text() == Path("uninterrupted-counts.json").read_text()
    assert visible_files("tracked") == ["belt.mp4", "counts.json", "events.csv", "results.jsonl"]


def test_an_export_is_still_known_as_ours(cli):
    extra("onnx")
    earlier = Path("m.onnx").read_bytes()
    cli("export", "-m", "model", "-o", "m.onnx", "--raw", "--no-check")
    assert Path("m.onnx").read_bytes() != earlier


def test_the_zoos_cfgs_have_the_hashes_that_stored_runs_hold():
    """Even a changed comment would keep such a run from resuming."""
    for line in Path("cfg.sha256").read_text().splitlines():
        digest, name = line.split()
        assert cfg_identity(ROOT / "cfg" / name) == digest


@only("0.1.0")
def test_a_run_of_the_first_bundled_model_resumes_with_it(cli):
    first = cli("detect", "in/a.png", "-m", "codes-v1", "--format", "jsonl", "--conf", 0.001).stdout
    resumed = cli("detect", "in/a.png", "-m", "codes", "--format", "jsonl", "--conf", 0.001, "--resume")
    assert resumed.stdout == first
