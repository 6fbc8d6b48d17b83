import json
import re
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from pydarknet import DarknetError, DarknetWarning
from pydarknet.train import yolo_loss
from pydarknet.train.losses import iou

CASES = sorted((Path(__file__).parent.parent / "recorded" / "yolo-loss").glob("*.npz"))
CURRENT_CASES = sorted((Path(__file__).parent.parent / "recorded" / "yolo-loss-current").glob("*.npz"))
HEAD = {"width": 100, "height": 100, "anchors": [20, 20, 30, 30, 90, 90], "classes": 2}
ZEROS = np.zeros((1, 21, 4, 4), np.float32)
TRUTH = [[[0.3, 0.6, 0.22, 0.2, 1]]]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_recorded_loss(path):
    with np.load(path) as case:
        loss = yolo_loss(case["input"], case["truth"], **json.loads(str(case["options"])))
        np.testing.assert_allclose(loss.output, case["output"], atol=1e-4)
        np.testing.assert_allclose(loss.delta, case["delta"], atol=1e-4)
        assert loss.cost == pytest.approx(case["cost"], rel=1e-5)
        logged = re.findall(r": (-?nan|[-.0-9]+)", str(case["log"]).partition("Avg")[2])
    np.testing.assert_allclose(astuple(loss.statistics), [*map(float, logged)], atol=1e-4)


@pytest.mark.parametrize("path", CURRENT_CASES, ids=lambda path: path.stem)
def test_recorded_loss_of_today(path):
    with np.load(path) as case:
        loss = yolo_loss(case["input"], case["truth"], version="current", **json.loads(str(case["options"])))
        np.testing.assert_allclose(loss.output, case["output"], atol=1e-4)
        np.testing.assert_allclose(loss.delta, case["delta"], atol=1e-4)
        assert loss.cost == pytest.approx(case["cost"], rel=1e-4)


@pytest.mark.parametrize("version", ["2019", "current"])
@pytest.mark.parametrize("kind", ["mse", "iou", "giou", "diou", "ciou"])
def test_what_is_charted_falls_as_a_box_improves(kind, version):
    x = np.full_like(ZEROS, -20).reshape(3, 7, 4, 4)
    errors = []
    for shortfall in (0.9, 0.5, 0.1):
        x[0, :, 2, 1] = [-1.39, -0.41, 0.095 - shortfall, 0, 20, -20, 20]  # right but for its width
        errors.append(yolo_loss(x.reshape(ZEROS.shape), TRUTH, **HEAD, iou_loss=kind, version=version).error)
    assert errors[0] > errors[1] > errors[2] > 0 and errors[2] < errors[0] / 4


@pytest.mark.parametrize("kind", ["iou", "giou", "diou", "ciou"])
@pytest.mark.parametrize("seed", range(5))
def test_box_gradients(kind, seed):
    box, truth = np.random.default_rng(seed).uniform([0.4, 0.4, 0.3, 0.3], [0.6, 0.6, 0.7, 0.7], (2, 4))
    box[0] += kind in ("diou", "ciou") and seed == 0  # these two also draw together boxes that are apart

    def overlap(box, name):
        return iou.overlap(tuple(box), tuple(truth), iou.KINDS[name])

    def aspect(box):
        return (2 / np.pi * (np.arctan(truth[2] / truth[3]) - np.arctan(box[2] / box[3]))) ** 2

    def objective(moved):  # ciou's weight is held constant
        weight = aspect(box) / (1 - overlap(box, "iou") + aspect(box))
        return overlap(moved, "diou") - weight * aspect(moved) if kind == "ciou" else overlap(moved, kind)

    expected = [(objective(box + step) - objective(box - step)) / 2e-6 for step in np.eye(4) * 1e-6]
    found = [iou.gradient(tuple(box), tuple(truth), iou.KINDS[kind], axis) for axis in (0, 1)]
    np.testing.assert_allclose(np.transpose(found).ravel(), expected, atol=1e-5)
    assert objective(box) == pytest.approx(overlap(box, kind), abs=1e-5)


@pytest.mark.parametrize("kind", ["mse", "giou", "diou", "ciou"])
@pytest.mark.parametrize("new_coords", [0, 1])
def test_following_the_delta_finds_the_box(kind, new_coords):
    x = ZEROS + 0.4
    keys = {"iou_loss": kind, "new_coords": new_coords, "iou_normalizer": 0.05, "scale_x_y": 2}
    for _ in range(300):
        loss = yolo_loss(x, TRUTH, **HEAD, **keys)
        x += 0.03 * loss.delta
    assert loss.statistics.iou > 0.9


def test_iou_thresh_assigns_more_anchors():
    assert [yolo_loss(ZEROS, TRUTH, **HEAD, iou_thresh=limit).statistics.count for limit in (1, 0.3, 0.01)] == [1, 2, 3]


def test_class_map_smoothing_and_max_delta():
    Path("classes.map").write_text("1\n0\n")
    for given in ([1, 0], "classes.map"):
        loss = yolo_loss(ZEROS, TRUTH, **HEAD, map=given, label_smooth_eps=0.2, iou_loss="ciou", max_delta=0.01)
        np.testing.assert_allclose(loss.delta[0, 5:7, 2, 1], [0.4, -0.4])
        np.testing.assert_allclose(np.abs(loss.delta[0, :2, 2, 1]), 0.01)


def test_empty_batch():
    loss = yolo_loss(ZEROS[:0], np.zeros((0, 3, 5)), **HEAD)
    assert (loss.delta.shape, loss.cost) == ((0, 21, 4, 4), 0)


@pytest.mark.parametrize(
    ("truth", "keys"),
    [
        ([[[0.5, 0.5, 0.1, 0.1, 2]]], {}),
        ([[[50, 50, 9, 9, 0]]], {}),
        (TRUTH[0], {}),
        (TRUTH, {"mask": [0, 1, 3]}),
        (TRUTH, {"ignore": 1}),
        (TRUTH, {"map": [0, 7]}),
    ],
)
def test_bad_arguments(truth, keys):
    with pytest.raises(DarknetError):
        yolo_loss(ZEROS, truth, **HEAD, **keys)


def test_key_that_is_not_honoured():
    with pytest.warns(DarknetWarning, match="objectness_smooth"):
        yolo_loss(ZEROS, TRUTH, **HEAD, objectness_smooth=1)
