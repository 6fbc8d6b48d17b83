"""`compat.darknet`, used as darknet.py's own example scripts use it."""

import ctypes
import gc
import json
from pathlib import Path

import numpy as np
import pytest

from pydarknet import DarknetError, Detector, Network
from pydarknet.compat import darknet
from pydarknet.media.opencv import cv2
from tests.helpers.cases import LAYER_CASES, Case, assert_same_boxes
from tests.helpers.common import shared


@pytest.fixture
def loaded(tiny):
    Path("tiny.data").write_text(f"classes=3\nnames={tiny.names}\n")
    return darknet.load_network(str(tiny.cfg), "tiny.data", str(tiny.weights), batch_size=1)


def as_rows(detections, names, width, height):
    return [[names.index(name), float(score), *np.divide(box, [width, height] * 2)] for name, score, box in detections]


def rows_of(found):
    return np.column_stack([found.class_id, found.confidence, found.xywhn])


@pytest.mark.parametrize("name", ["dog.jpg", "person.jpg"])
def test_trained_model_finds_darknets_boxes(name):
    Path("coco.data").write_text(f"names={shared('models/coco.names')}\n")
    cfg, weights = (shared(f"models/yolo-fastest-1.1-xl.{kind}") for kind in ("cfg", "weights"))
    network, names, _ = darknet.load_network(cfg, "coco.data", weights)
    image = darknet.load_image(bytes(shared("images") / name), 0, 0)
    detections = darknet.detect_image(network, names, image, thresh=0.25)
    rows = np.array(as_rows(detections, names, image.w, image.h)) / [1, 100, 1, 1, 1, 1]
    assert_same_boxes(rows, json.loads(shared("expected/yolo-fastest-1.1-xl.json").read_text())["stretch"][name], 0.25)


def test_the_image_script(loaded, tiny, photo):
    network, names, colors = loaded
    assert names == [*colors] == ["ant", "bee", "cat"]
    width, height = darknet.network_width(network), darknet.network_height(network)
    resized = cv2.resize(cv2.imread(str(photo)), (width, height))
    image = darknet.make_image(width, height, 3)
    darknet.copy_image_from_bytes(image, resized[..., ::-1].tobytes())
    detections = darknet.detect_image(network, names, image, thresh=0.3)
    darknet.free_image(image)
    rows = np.array(as_rows(detections, names, width, height)) / [1, 100, 1, 1, 1, 1]
    assert_same_boxes(rows, rows_of(Detector(tiny.cfg).detect(resized, 0.3, clip=False)), 0.3)
    assert len(darknet.detect_image(network, names, image, 0.3, nms=0)) > len(detections) > 0
    assert darknet.detect_image(network, names, image, thresh=1) == []
    canvas = resized.copy()
    assert darknet.draw_boxes(detections, canvas, colors) is canvas
    assert (canvas != resized).any()


def test_percentages_are_text_and_sorted_as_text(loaded, photo):
    found = [score for _, score, _ in darknet.detect_image(*loaded[:2], darknet.load_image(photo, 0, 0), 0.01)]
    assert found == sorted(found) == [str(round(float(score), 2)) for score in found]


def test_printing_and_corners(capsys):
    detections = darknet.decode_detection([("dog", 0.933617, (10.5, 20.0, 4.0, 7.0))])
    darknet.print_detections(detections)
    darknet.print_detections(detections, coordinates=True)
    where = "    (left_x: 10   top_y:  20   width:   4   height:  7)"
    assert capsys.readouterr().out == f"\nObjects:\ndog: 93.36%\n\nObjects:\ndog: 93.36%{where}\n"
    assert darknet.bbox2points(detections[0][2]) == (8, 16, 12, 24)


@pytest.mark.parametrize("letterbox", [False, True])
@pytest.mark.parametrize("reference", [darknet.pointer, ctypes.byref])
def test_the_c_bindings(tiny, photo, loaded, letterbox, reference):
    network = darknet.load_net_custom(bytes(tiny.cfg), bytes(tiny.weights), 0, 1)
    count = darknet.c_int(0)
    meta = darknet.load_meta(b"tiny.data")
    image = darknet.load_image(bytes(photo), 0, 0)
    (darknet.predict_image_letterbox if letterbox else darknet.predict_image)(network, image)
    boxes = darknet.get_network_boxes(network, image.w, image.h, 0.3, 0.5, None, 0, reference(count), letterbox)
    darknet.do_nms_sort(boxes, count.value, meta.classes, 0.45)
    found = darknet.remove_negatives(boxes, meta.names, count.value)
    darknet.free_detections(boxes, count.value)
    expected = Detector(tiny.cfg, letterbox=letterbox).detect(photo, 0.3, clip=False)
    assert_same_boxes(as_rows(found, [b"ant", b"bee", b"cat"], 120, 90), rows_of(expected), 0.3)


@pytest.mark.parametrize("stated", [(64, 64), (768, 576), (32, 24)])
def test_the_batch_script(stated, loaded):
    network, names, _ = loaded
    floats = np.random.default_rng(0).random((2, 3, 64, 64), np.float32)
    images = darknet.IMAGE(*stated, 3, floats.copy().ctypes.data_as(darknet.POINTER(darknet.c_float)))
    gc.collect()  # the script lets go of its array
    batch = darknet.network_predict_batch(network, images, 2, 640, 480, 0.3, 0.5, None, 0, 0)
    darknet.predict_image(network, darknet.IMAGE(64, 64, 3, floats[1].ctypes.data_as(darknet.POINTER(darknet.c_float))))
    assert batch[1].dets == darknet.get_network_boxes(network, 640, 480, 0.3, 0.5, None, 0, None) != batch[0].dets
    best = max(batch[1].dets, key=lambda detection: detection.objectness)
    before = len(darknet.remove_negatives(batch[1].dets, names, batch[1].num))
    darknet.do_nms_obj(batch[1].dets, batch[1].num, len(names), 0.2)
    assert 0 < len(darknet.remove_negatives(batch[1].dets, names, batch[1].num)) < before
    assert best.objectness > 0


def test_classifier(tmp_path, photo):
    case = Case(next(path for path in LAYER_CASES if path.stem == "classifier-avgpool"))
    weights = case.write_weights(tmp_path)
    image = darknet.load_image(photo, *case.size)
    network = darknet.load_net(case.cfg, weights, 0)
    planes = np.ctypeslib.as_array(image.data, (1, 3, image.h, image.w))
    assert (
        darknet.predict_image(network, image)[:10]
        == Network.load(case.cfg, weights).forward(planes)[0].ravel().tolist()
    )
    with pytest.raises(DarknetError, match="no detection layer"):
        darknet.detect_image(network, [], image)


def test_what_would_crash_darknet_is_an_error(loaded):
    network, names, _ = loaded
    mistakes = {
        "Call predict_image": lambda: darknet.get_network_boxes(network, 9, 9, 0.5, 0.5, None, 0, None),
        "takes 48 bytes": lambda: darknet.copy_image_from_bytes(darknet.make_image(4, 4, 3), bytes(47)),
        "above 0": lambda: darknet.make_image(0, 4, 3),
        "not ndarray": lambda: darknet.detect_image(network, names, np.zeros((64, 64, 3), np.uint8)),
        "needs 3 channels": lambda: darknet.detect_image(network, names, darknet.make_image(9, 9, 1)),
        "cannot be read": lambda: darknet.load_image(b"missing.jpg", 0, 0),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(DarknetError, match=message):
            mistake()


def test_detect_image_as_it_was_before_may_2020(loaded, photo):
    network, names, _ = loaded
    image = darknet.load_image(bytes(photo))
    old = darknet.detect_image(network, darknet.load_meta(b"tiny.data"), image, 0.3)
    new = darknet.detect_image(network, names, image, 0.3)
    assert sorted((name.decode(), str(round(100 * score, 2)), box) for name, score, box in old) == sorted(new)
    scores = [score for _, score, _ in old]
    assert len(scores) > 1 and scores == sorted(scores, reverse=True)
