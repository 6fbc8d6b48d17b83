import csv
import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from pydarknet.detector import Detector
from tests.helpers.common import extra, shared
from tests.helpers.runs import copies, journal, parse


def test_csv_keeps_text_and_runs_no_formula(detect, tiny, photo):
    tiny.names.write_text('=1+1\n-"a", b\n@猫\n', encoding="utf-8")
    copies(photo, "+x, é.png")
    [record] = parse(detect("+x, é.png").stdout)
    *rows, bad = csv.DictReader(io.StringIO(detect("+x, é.png", "gone.png", style="csv", code=1).stdout))
    assert rows and [(row["source"], row["name"], float(row["x2"])) for row in rows] == [
        ("'+x, é.png", f"'{box['name']}", box["x2"]) for box in record["detections"]
    ]
    assert bad["source"] == "gone.png" and bad["error"] and not bad["name"]


def test_coco_loads_in_pycocotools(detect, photo):
    names = copies(photo, "in/COCO_val2014_000000000139.png", "in/a/139.png", "in/dog.png")
    Path("results.json").write_text(detect("in", "gone.png", style="coco", code=1).stdout)
    boxes = journal()[0]["detections"]
    with redirect_stdout(io.StringIO()):
        truth = extra("pycocotools.coco").COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": id_} for id_ in (139, 1, 2)],
            "categories": [],
            "annotations": [],
        }
        truth.createIndex()
        results = truth.loadRes("results.json")
    assert [Path(results.imgToAnns[id_][0]["file_name"]).as_posix() for id_ in (139, 1, 2)] == names
    for found, box in zip(results.imgToAnns[139], boxes, strict=True):
        left, top, width, height = found["bbox"]
        assert (left, top, left + width, top + height) == pytest.approx([box[key] for key in ("x1", "y1", "x2", "y2")])
        assert (found["category_id"], found["score"]) == (box["class_id"] + 1, box["confidence"])


def test_a_coco_model_gets_cocos_categories(cli, monkeypatch):
    monkeypatch.setenv("PYDARKNET_MODELS", str(shared("models")))
    results = json.loads(cli("detect", shared("images/dog.jpg"), "--format", "coco", "--save", "none").stdout)
    assert [result["category_id"] for result in results[:3]] == [18, 2, 3]


def test_darknet_json(detect, tiny, photo):
    good, bad = json.loads(detect("photo.png", 'a "b".png', style="darknet-json", code=1).stdout)
    assert (good["frame_id"], good["filename"], bad["frame_id"], bad["filename"]) == (1, "photo.png", 2, 'a "b".png')
    boxes = [[*found["relative_coordinates"].values()] for found in good["objects"]]
    np.testing.assert_allclose(boxes, Detector(tiny.cfg).detect(photo, 0.4).xywhn, atol=2e-4)
    assert "objects" not in bad and "cannot be read" in bad["error"]


def test_formats_with_nothing_found(detect, photo):
    assert json.loads(detect(photo, "--conf", 1, style="coco").stdout) == []
    assert json.loads(detect(photo, "--conf", 1, style="darknet-json").stdout)[0]["objects"] == []
    assert len(detect(photo, "--conf", 1, style="csv").stdout.splitlines()) == 1
