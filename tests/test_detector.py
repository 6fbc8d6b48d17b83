"""Detector and Detections, and the resizing, NMS and drawing around them."""

import numpy as np
import pytest

from pydarknet import DarknetError, Detections, Detector
from pydarknet.heads.nms import survivors
from pydarknet.media import text
from pydarknet.media.draw import class_colour
from pydarknet.media.opencv import cv2
from pydarknet.media.resize import prepare


def test_detections_are_sorted_clipped_and_indexable(tiny, photo):
    found = Detector(tiny.cfg).detect(photo)
    assert len(found) > 3 and (found.width, found.height) == (120, 90)
    assert (np.diff(found.confidence) <= 0).all() and found.confidence.min() > 0.25
    assert (found.xyxy >= 0).all() and (found.xyxy <= [120, 90, 120, 90]).all()
    assert found[0] == next(iter(found)) and found[-1].xyxy == tuple(found.xyxy[-1].tolist())
    best = found[0]
    assert {box.name for box in found[found.class_id == best.class_id]} == {best.name}


def test_nothing_found_is_an_ordinary_result(tiny, photo):
    found = Detector(tiny.cfg, letterbox=True).detect(photo, conf=1)
    assert (len(found), [*found], found.xyxy.shape, found.xywhn.shape) == (0, [], (0, 4), (0, 4))
    np.testing.assert_array_equal(found.draw(photo), cv2.imread(str(photo)))


def test_more_candidates_than_the_first_buffer_holds(tiny, photo):
    assert len(Detector(tiny.cfg, size=128).detect(photo, conf=0, nms=0)) == 32 * 32 * 3 * 3


def test_arrays_as_opencv_gives_them(tiny, photo):
    detector, image = Detector(tiny.cfg), cv2.imread(str(photo))
    expected, grey = [*detector.detect(photo)], cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    for same in (
        image,
        cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
        image.astype(np.uint16) * 257,
        np.asfortranarray(image),
    ):
        assert [*detector.detect(same)] == expected
    assert [*detector.detect(grey)] == [*detector.detect(np.dstack([grey] * 3))]


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 900, 3), (900, 1)])
@pytest.mark.parametrize("letterbox", [False, True])
def test_degenerate_images(tiny, shape, letterbox):
    assert np.isfinite(Detector(tiny.cfg, letterbox=letterbox).detect(np.full(shape, 99, np.uint8)).xyxy).all()


@pytest.mark.parametrize(
    "image", [None, np.zeros((4, 4, 3)), np.zeros((0, 4, 3), np.uint8), np.zeros((3, 8, 8), np.uint8)]
)
def test_what_is_not_an_image(tiny, image):
    with pytest.raises(DarknetError):
        Detector(tiny.cfg).detect(image)


def test_class_filter_and_agnostic_nms(tiny, photo):
    detector = Detector(tiny.cfg)
    everything = detector.detect(photo, conf=0.1)
    assert [*detector.detect(photo, conf=0.1, classes=["bee", 2])] == [*everything[everything.class_id > 0]]
    assert len(detector.detect(photo, conf=0.1, agnostic_nms=True)) < len(everything)
    with pytest.raises(DarknetError, match="Did you mean 'bee'"):
        detector.detect(photo, classes=["bees"])
    with pytest.raises(DarknetError, match="from 0 to 1"):
        detector.detect(photo, conf=25)


def darknet_resize(image, width, height):
    """Darknet's loops, one sample at a time."""
    x, f32 = (image[..., ::-1] / 255).astype(np.float32), np.float32
    wide = np.empty((len(x), width, 3), f32)
    for column in range(width):
        u = f32(column) * (f32(x.shape[1] - 1) / f32(width - 1))
        n = int(u)
        wide[:, column] = x[:, -1] if column == width - 1 else (1 - (u - n)) * x[:, n] + (u - n) * x[:, n + 1]
    out = np.empty((height, width, 3), f32)
    for row in range(height):
        u = f32(row) * (f32(len(x) - 1) / f32(height - 1))
        n = int(u)
        out[row] = (1 - (u - n)) * wide[n] + (0 if row == height - 1 else (u - n) * wide[n + 1])
    return out.transpose(2, 0, 1)


@pytest.mark.parametrize("source", [(452, 37), (20, 500), (416, 64)])
def test_stretch_is_darknets(source):
    image = np.random.default_rng(0).integers(100, 256, (*source, 3), np.uint8)
    planes, _ = prepare(image, (64, 416), "stretch")
    np.testing.assert_allclose(planes, darknet_resize(image, 64, 416), atol=1e-6)
    assert (planes[:, -1].max() < 0.01) == (source[0] == 452)  # Darknet's dark last row


def test_letterbox_and_crop():
    image = np.random.default_rng(0).integers(0, 256, (30, 71, 3), np.uint8)
    boxed, _ = prepare(image, (32, 32), "letterbox")
    np.testing.assert_allclose(boxed[:, 9:22], darknet_resize(image, 32, 13), atol=1e-6)
    assert (boxed[:, :9] == 0.5).all() and (boxed[:, 22:] == 0.5).all()
    np.testing.assert_allclose(
        prepare(image, (32, 32), "crop")[0], darknet_resize(image, 75, 32)[..., 21:53], atol=1e-6
    )


@pytest.mark.parametrize("exponent", [None, 0.6, 0.2])
def test_nms_kinds(exponent):
    rng = np.random.default_rng(0)
    low = rng.random((300, 2), np.float32)
    xyxy, scores, groups = (
        np.hstack([low, low + 0.2 + rng.random((300, 2), np.float32) / 3]),
        rng.random(300),
        rng.integers(0, 3, 300),
    )

    def measure(a, b):
        shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
        iou = shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)
        apart = np.sum(((a[:2] + a[2:] - b[:2] - b[2:]) / 2) ** 2)
        return iou - (
            (exponent and (apart / np.sum((np.maximum(a[2:], b[2:]) - np.minimum(a[:2], b[:2])) ** 2)) ** exponent) or 0
        )

    kept = []
    for index in np.argsort(-scores):
        if not any(groups[other] == groups[index] and measure(xyxy[other], xyxy[index]) > 0.2 for other in kept):
            kept.append(index)
    assert survivors(xyxy, scores, groups, 0.2, exponent).tolist() == kept
    assert len(kept) < 300


def one_box(name, side):
    box = np.array([[0.1, 0.5, 0.9, 0.9]], np.float32) * side
    return Detections(box, np.ones(1, np.float32), np.zeros(1, np.int64), [name], side, side)


@pytest.mark.parametrize("side", [100, 640, 4000])
def test_labels_scale_with_the_picture(side):
    blank = np.zeros((side, side, 3), np.uint8)
    picture = one_box("dog", side).draw(blank)
    assert not blank.any()
    assert tuple(picture[round(0.9 * side), side // 2]) == class_colour(0)
    assert picture[: side // 2].any(axis=(1, 2)).sum() >= max(14, side // 40)


@pytest.mark.parametrize("name", ["собака", "狗", "كلب", "café", "a\tb"])
def test_names_are_never_drawn_as_question_marks(name):
    blank = np.zeros((400, 400, 3), np.uint8)
    drawn = one_box(name, 400).draw(blank)
    for count in (len(name), len(name.encode())):
        assert not np.array_equal(drawn, one_box("?" * count, 400).draw(blank))


def test_names_with_no_font(monkeypatch):
    monkeypatch.setattr(text, "_font_path", lambda _: None)
    assert [text.drawable.__wrapped__(name, "class 7") for name in ("café", "狗")] == ["cafe", "class 7"]
