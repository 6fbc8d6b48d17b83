"""What a release wrote opens whole in every later one. tests/recorded/README.md says how these files were made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pydarknet.models.history import cfg_identity
from tests.helpers.common import ROOT, extra
from tests.helpers.runs import journal, parse, sources_of

STORED = sorted((ROOT / "tests/recorded/released").glob("*/stored"))
DETECT = ["detect", "in", "-m", "model", "--save", "images,labels,crops", "-o", "out", "--format", "jsonl"]


@pytest.fixture(autouse=True, params=STORED, ids=lambda path: path.parent.name)
def _stored_files(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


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
    picture = Path("out/a.png").read_bytes()
    result = cli(*DETECT, "--conf", 0.6)
    assert "warning" not in result.stderr
    assert [*Path("out").rglob("*.detected.*")] == []
    assert Path("out/a.png").read_bytes() != picture
    assert len(Path("out/labels/a.txt").read_text().splitlines()) == 2


def test_a_training_run_resumes_to_the_same_weights(cli):
    result = cli("train", "in", "-m", "model", "--weights", "model/m.weights", "-o", "run", "--resume")
    assert "Resuming after step 3" in result.stderr
    found, expected = (np.fromfile(name, "<f4", offset=20) for name in ("run/m_final.weights", "uninterrupted.weights"))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert not Path("run/m_best.weights").exists()  # `-m run` gives what it gave


def test_an_export_is_still_known_as_ours(cli):
    extra("onnx")
    earlier = Path("m.onnx").read_bytes()
    cli("export", "-m", "model", "-o", "m.onnx", "--raw", "--no-check")
    assert Path("m.onnx").read_bytes() != earlier


def test_the_zoos_cfgs_have_the_hashes_that_stored_runs_hold():
    """Even a changed comment would keep such a run from resuming."""
    for line in Path("cfg.sha256").read_text().splitlines():
        digest, name = line.split()
        assert cfg_identity(ROOT / "cfg" / name.replace("codes", "codes-v1")) == digest


def test_a_run_of_the_first_bundled_model_resumes_with_it(cli):
    first = cli("detect", "in/a.png", "-m", "codes-v1", "--format", "jsonl", "--conf", 0.001).stdout
    resumed = cli("detect", "in/a.png", "-m", "codes", "--format", "jsonl", "--conf", 0.001, "--resume")
    assert resumed.stdout == first
