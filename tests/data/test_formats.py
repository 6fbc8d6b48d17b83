"""Data sets as labelling tools export them."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pydarknet
from pydarknet.data.formats import find_splits, open_split
from pydarknet.support.diagnostics import Report
from tests.helpers.common import ROOT, extra, shared
from tests.helpers.runs import copies

NAMES = ["ant", "bee", "cat"]
BOX = [0.5, 0.5, 0.25, 0.5]
LINE = "{} 0.5 0.5 0.25 0.5\n"
CORNERS = "<bndbox><xmin>45</xmin><ymin>22.5</ymin><xmax>75</xmax><ymax>67.5</ymax></bndbox>"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")


def voc(*objects, size="<size><width>120</width><height>90</height></size>"):
    inner = "".join(f"<object><name>{name}</name>{extra}{CORNERS}</object>" for name, extra in objects)
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotation>{size}{inner}</annotation>'


def coco(file_name, name, categories=()):
    return {
        "images": [{"id": "7", "file_name": file_name, "width": 120, "height": 90}],
        "annotations": [{"image_id": 7, "category_id": 5, "bbox": [45, 22.5, 30, 45]}],
        "categories": [*categories, {"id": 5, "name": name, "supercategory": "project"}],
    }


YAML_LABELS = {"s/labels/train/a.txt": LINE.format(1), "s/labels/val/a.txt": LINE.format(0)}
PARENT = [{"id": 0, "name": "project", "supercategory": "none"}]
# In each, the training image shows an ant and the validation image a cat.
EXPORTS = {
    "ultralytics": (
        ["s/images/train/a.png", "s/images/val/a.png"],
        {"s/mine.yaml": "path: ../datasets/s\ntrain: images/train\nval: images/val\ntest:\nnames:\n  0: Cat\n  1: ant"}
        | YAML_LABELS,
    ),
    "cvat yolo": (
        ["s/images/train/a.png", "s/images/val/a.png"],
        {"s/data.yaml": "Train: Train.txt\nValidation: Validation.txt\nnames: [cat, ant]\npath: ."}
        | {"s/Train.txt": "data/images/train/a.png", "s/Validation.txt": "data/images/val/a.png"}
        | YAML_LABELS,
    ),
    "pose": (
        ["s/images/train/a.png", "s/images/val/a.png"],
        {"s/data.yaml": "train: [images/train]\nval: images/val\nkpt_shape: [2, 2]\nnames: [cat, ant]"}
        | {name: text.strip() + " 0.1 0.1 0.9 0.9" for name, text in YAML_LABELS.items()},
    ),
    "no yaml": (["s/images/train/a.png", "s/images/val/a.png"], {"s/classes.txt": "cat\nant"} | YAML_LABELS),
    "cvat darknet": (
        ["s/obj_train_data/a.png", "s/obj_valid_data/a.png"],
        {
            "s/obj.data": "train = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names",
            "s/obj.names": "cat\nant",
        }
        | {"s/train.txt": "data/obj_train_data/a.png", "s/valid.txt": "D:\\old\\obj_valid_data\\a.png"}
        | {"s/obj_train_data/a.txt": LINE.format(1), "s/obj_valid_data/a.txt": LINE.format(0)},
    ),
    "cvat darknet, named subsets": (
        ["s/obj_Train_data/a.png", "s/obj_Validation_data/a.png"],
        {"s/obj.data": "Train = data/Train.txt\nValidation = data/Validation.txt\nnames = data/obj.names"}
        | {"s/Train.txt": "data/obj_Train_data/a.png", "s/Validation.txt": "data/obj_Validation_data/a.png"}
        | {"s/obj_Train_data/a.txt": LINE.format(1), "s/obj_Validation_data/a.txt": LINE.format(0)}
        | {"s/obj.names": "cat\nant"},
    ),
    "roboflow coco": (
        ["s/train/a.png", "s/valid/a.png"],
        {"s/train/_annotations.coco.json": coco("a.png", "ant", PARENT)}
        | {"s/valid/_annotations.coco.json": coco("a.png", "cat", PARENT)},
    ),
    "coco": (
        ["s/train2017/a.png", "s/val2017/a.png"],
        {
            "s/annotations/instances_train2017.json": coco("a.png", "ant"),
            "s/annotations/captions_val2017.json": coco("", ""),
        }
        | {"s/annotations/instances_val2017.json": coco("a.png", "cat")},
    ),
    "roboflow voc": (
        ["s/train/a.png", "s/valid/a.png"],
        {"s/train/a.xml": voc(("ant", "")), "s/valid/a.xml": voc(("cat", ""), size="<size><width>0</width></size>")},
    ),
    "voc in folders of any name": (
        ["s/train/data/a.png", "s/val/data/b.png"],
        {"s/train/labels/a.xml": voc(("ant", "")), "s/val/boxes/xmls/b.xml": voc(("cat", ""))},
    ),
    "vocdevkit": (
        ["s/VOC2007/JPEGImages/a.png", "s/VOC2007/JPEGImages/b.1.png"],
        {"s/VOC2007/Annotations/a.xml": voc(("ant", "")), "s/VOC2007/ImageSets/Main/cat_val.txt": "a -1"}
        | {"s/VOC2007/Annotations/b.1.xml": voc(("cat", ""), ("bee", "<difficult>1</difficult>"))}
        | {"s/VOC2007/ImageSets/Main/train.txt": "a", "s/VOC2007/ImageSets/Main/val.txt": "b.1"},
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_keeps_its_splits_and_its_classes(photo, export):
    images, files = EXPORTS[export]
    copies(photo, *images)
    write(files)
    report = Report()
    for split, image, class_id in (("train", images[0], 0), ("valid", images[1], 2)):
        dataset = open_split(find_splits("s", report), split, "s")
        [truth] = dataset.truths(NAMES, report)
        assert [each.resolve() for each in dataset.images] == [Path(image).resolve()]
        np.testing.assert_allclose(truth.labels.rows, [[class_id, *BOX]])
    assert {found.code for found in report.diagnostics} <= {"moved-paths"}


def test_an_image_does_not_take_the_xml_of_its_namesake(photo):
    copies(photo, "s/train/a.png", "s/valid/a.png")
    write({"s/valid/a.xml": voc(("cat", ""))})
    report = Report()
    with pytest.raises(pydarknet.DarknetError, match="None of the images has a label file"):
        open_split(find_splits("s", report), "train", "s").truths(NAMES, report)


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field") / "sets"
    subprocess.run([sys.executable, shared("tools/field_files.py"), folder], check=True)
    return folder


def test_the_sets_from_the_field(cli, field):
    sets = runpy.run_path(str(shared("tools/field_files.py")))["SETS"]
    for name in sets:
        scores = json.loads(cli("eval", field / name, "-m", field / "three.cfg", "--format", "json").stdout)
        assert (scores["images"], scores["map"]) == (
            12,
            pytest.approx(0.414453, abs=5e-3 if name == "voc" else 1e-5),
        ), name
        assert "(images)" in cli("validate", field / name).stdout
    assert len(sets) == 19


@pytest.mark.parametrize("name", ["alphabetical", "coco/capitals.json", "roboflow-yaml/valid/images"])
def test_a_model_with_more_classes(cli, field, name):
    scores = json.loads(
        cli("eval", field / name, "-m", shared("models/yolo-fastest-1.1.cfg"), "--format", "json").stdout
    )
    present = {each["name"]: round(each["ap"], 3) for each in scores["classes"] if each["truths"]}
    assert present == {"person": 0.467, "car": 0.361, "chair": 0.415}
    assert scores["map_present"] == pytest.approx(scores["map"] * 80 / 3)


def test_names_that_cannot_be_matched(cli, tiny, photo):
    copies(photo, "s/a.png")
    write({"s/a.txt": LINE.format(0) + LINE.format(1), "s/classes.txt": "cat\ndog\nant"})
    message = cli("eval", "s", "-m", tiny.cfg, code=1).stderr
    assert "no class named dog. The data set's classes are: cat, dog, ant." in message
    assert "The model's classes are: ant, bee, cat." in message
    assert "`pydarknet eval --classes`" in message
    [cat] = json.loads(cli("eval", "s", "-m", tiny.cfg, "--classes", "cat", "--format", "json").stdout)["classes"]
    assert (cat["name"], cat["truths"]) == ("cat", 1)
    write({"s/classes.txt": "Ameise\nBiene\nKatze"})
    assert "matched by their order" in cli("eval", "s", "-m", tiny.cfg).stderr


def test_small_faults_get_one_warning_each_and_validate_lists_them_all(cli, tiny, photo):
    copies(photo, "s/train/a.png", "s/valid/a.png", "s/valid/b.png")
    faulty = "0 0.5 0.5 1.03 0.5\n1 0.5 0.5 0 0.5\n1 0.5 0.5 -0.1 0.2\n"
    write({"s/train/a.txt": LINE.format(2), "s/valid/a.txt": faulty, "s/valid/b.txt": "", "s/valid/b.png": "<html>"})
    write({"s/classes.txt": "\n".join(NAMES)})
    result = cli("eval", "s", "-m", tiny.cfg, "--format", "json")
    assert result.stderr.count("warning:") == 3 and "2 such boxes" in result.stderr
    assert [each["truths"] for each in json.loads(result.stdout)["classes"]] == [1, 0, 0]
    findings = sorted((found.code, found.line) for found in pydarknet.validate("s"))
    assert [code for code, _ in findings] == ["bad-image", "label-clipped", "label-empty", "label-empty", "split-leak"]
    splits = json.loads(cli("validate", "s", "--format", "json").stdout)["datasets"]["s"]
    assert splits["train"] == {"images": 1, "boxes": {"ant": 0, "bee": 0, "cat": 1}, "empty_images": 0}
    assert "has no test split" in cli("eval", "s", "-m", tiny.cfg, "--split", "test", code=1).stderr


def test_validate_never_passes_what_it_did_not_check(cli, tiny, photo):
    copies(photo, "s/a.png", "model/photos/a.png")
    assert "None of the images has a label file" in cli("validate", "s", code=1).stdout
    cli("validate", "model")
    write({"model/photos/a.txt": "0 60 45 20 20", "s/a.xml": "<annotation><object>"})
    assert "pixel coordinates" in cli("validate", "model", code=1).stdout
    assert "a.xml:1: error: This file is not valid XML" in cli("validate", "s", code=1).stdout


@pytest.mark.parametrize("kinds", ["coco", "voc", "images,labels,coco,voc"])
def test_saved_data_sets_are_read_back(cli, kinds):
    copies(ROOT / "docs/sample.jpg", "in/a.jpg", "in/ü/a.jpg")
    cli("detect", "in", "-m", "codes", "--save", kinds, "-o", "out")
    shutil.copy(ROOT / "docs/belt.mp4", "in")
    cli("detect", "in", "-m", "codes", "--save", kinds, "-o", "out", "--resume")
    shutil.rmtree("in")
    for source in ["out", "out/annotations.json"][: 1 + ("coco" in kinds)]:
        scores = json.loads(cli("eval", source, "-m", "codes", "--format", "json").stdout)
        assert scores["images"] == 52 and scores["map"] > 0.98
    if "coco" in kinds:
        index = extra("pycocotools.coco").COCO("out/annotations.json")
        assert len(index.imgs) == 52 and all(Path("out", each["file_name"]).exists() for each in index.imgs.values())
