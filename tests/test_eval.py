import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cases import LAYER_CASES, Case
from support import extra, shared

from pydarknet import DarknetError, Detector, Network
from pydarknet.evaluate.matching import average_precision, claims, curve, first_claims
from pydarknet.heads.decode import decode
from pydarknet.heads.mirror import mirrored
from pydarknet.media.opencv import cv2


@pytest.fixture
def evaluate(cli):
    return lambda *arguments: json.loads(cli("eval", *arguments, "--format", "json").stdout)


@pytest.mark.parametrize(("options", "expected"), [([], 0.337202), (["--iou", 0.75, "--points", 101], 0.149473)])
def test_darknets_map(evaluate, options, expected):
    result = evaluate(shared("coco-sample"), "-m", shared("models/yolo-fastest-1.1-xl.cfg"), *options)
    assert result["map"] == pytest.approx(expected, abs=1e-3)
    assert len(result["classes"]) == 80


def test_a_taken_truth_gives_no_second_choice():
    truth = np.array([[0, 0.5, 0.5, 0.4, 0.4], [0, 0.56, 0.5, 0.4, 0.4]])
    found = np.array([[0, 0.9, 0.5, 0.5, 0.4, 0.4], [0, 0.8, 0.52, 0.5, 0.4, 0.4], [1, 0.7, 0.56, 0.5, 0.4, 0.4]])
    assert first_claims(claims(found, truth, 0.5)[0]).tolist() == [True, False, False]
    assert claims(found, truth[:0], 0.5)[0].tolist() == [-1] * 3


def test_average_precision():
    line = curve(np.array([True, False, True, False]), 4)
    assert average_precision(*line) == pytest.approx((1 + 2 / 3) / 4)
    assert average_precision(*line, points=11) == pytest.approx((3 + 3 * 2 / 3) / 11)
    assert average_precision(*curve(np.zeros(0, bool), 4), points=11) == 0


@pytest.fixture
def labelled(tiny, photo):
    """A data set whose truths are the model's own best boxes, in each form that `eval` takes."""
    found = Detector(tiny.cfg).detect(photo, clip=False)
    found = found[(found.xyxy >= 0).all(axis=1) & (found.xyxy <= [120, 90] * 2).all(axis=1)][:30]
    for folder in ("set/images", "set/labels"):
        Path(folder).mkdir(parents=True)
    shutil.copy(photo, "set/images/a b.png")
    np.savetxt("set/labels/a b.txt", np.column_stack([found.class_id, found.xywhn]), "%.8g", newline="\r\n")
    Path("set/list.txt").write_text("images\\a b.png\r\n", encoding="utf-16")
    Path("set/obj.data").write_text("valid = list.txt")
    boxes = [
        {"image_id": "x", "category_id": 10 - box.class_id, "bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1]}
        for box in found
    ]
    categories = [{"id": 10 - index, "name": name} for index, name in enumerate(found.names)]
    images = [{"id": "x", "file_name": "a b.png", "width": 120, "height": 90}]
    Path("set/coco.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return found


@pytest.mark.parametrize("protocol", ["darknet", "coco"])
def test_every_form_of_data_set_scores_the_same(evaluate, tiny, labelled, protocol):
    extra("pycocotools")
    results = [
        evaluate(source, "-m", tiny.cfg, "--protocol", protocol)
        for source in ("set", "set/list.txt", "set/obj.data", "set/coco.json")
    ]
    assert [result["map"] for result in results] == pytest.approx([results[0]["map"]] * 4) and results[0]["map"] > 0
    assert ("map50" in results[0]) == (protocol == "coco")


def test_best_f1_threshold_gives_that_f1(evaluate, cli, tiny, labelled):
    result = evaluate("set", "-m", tiny.cfg)
    assert result["recall"] == 1 and result["true_positives"] == len(labelled)
    assert (
        evaluate("set", "-m", tiny.cfg, "--conf", result["best_f1"]["threshold"])["f1"]
        == result["best_f1"]["f1"]
        > result["f1"]
    )
    assert "mAP@0.50" in cli("eval", "set", "-m", tiny.cfg, "-o", "plots").stdout
    assert cv2.imread("plots/precision-recall.png").std() > 0


@pytest.mark.parametrize(
    ("source", "file", "text", "message"),
    [
        ("set", "set/labels/a b.txt", "0 60 45 20 20", "pixel coordinates"),
        ("set/list.txt", "set/list.txt", "gone.png", "gone.png"),
        ("set/obj.data", "set/obj.data", "train=list.txt", "'valid='"),
        ("set/coco.json", "set/coco.json", '{"images": []}', "'categories' is missing"),
        ("set/coco.json", "set/coco.json", "[1, 2", "not a COCO data set"),
        ("photo.png", "unused", "", "is an image"),
        ("model", "unused", "", "no images"),
    ],
)
def test_bad_data_sets(cli, tiny, labelled, source, file, text, message):
    Path(file).write_text(text)
    assert message in cli("eval", source, "-m", tiny.cfg, code=1).stderr


@pytest.mark.parametrize("name", ["yolo-scale-x-y", "yolo-new-coords", "yolo-gaussian", "region"])
def test_a_mirrored_output_decodes_to_mirrored_boxes(name, tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == name))
    network = Network.load(case.cfg, case.write_weights(tmp_path))
    head, output = network._architecture.heads[0], network.forward(case.input())[0][0]
    plain, flipped = (decode([head], [each], network.size, 0.05) for each in (output, mirrored(head, output)))
    flipped[:, 2] = 1 - flipped[:, 2]
    assert len(plain) > 5
    np.testing.assert_allclose(*(rows[np.lexsort(rows.T[[0, 1, 3, 4]])] for rows in (plain, flipped)), atol=1e-5)


def test_flip_gives_a_picture_and_its_mirror_image_the_same_boxes(tiny, photo):
    image, detector = cv2.resize(cv2.imread(str(photo)), (64, 64)), Detector(tiny.cfg)
    plain, flipped = (detector.detect(each, flip=True, nms=0, clip=False) for each in (image, image[:, ::-1]))
    np.testing.assert_allclose(np.sort(plain.xywhn[:, 0]), np.sort(1 - flipped.xywhn[:, 0]), atol=1e-5)
    np.testing.assert_allclose(plain.confidence, flipped.confidence, atol=1e-6)
    assert len(plain) and [*plain] != [*detector.detect(image, nms=0, clip=False)]


def test_flip_refuses_a_v1_head(photo, tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == "detection-v1"))
    with pytest.raises(DarknetError, match="flip needs"):
        Detector(case.cfg, case.write_weights(tmp_path)).detect(photo, flip=True)
