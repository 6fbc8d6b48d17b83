"""Detector and Detections."""

import numpy as np
import pytest

from pydarknet import DarknetError, Detector
from pydarknet.media.opencv import cv2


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
    detector = Detector(tiny.cfg)
    image = cv2.imread(str(photo))
    expected = [*detector.detect(photo)]
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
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


@pytest.mark.parametrize("index", [False, True, np.False_])
def test_a_lone_truth_value_is_no_index(index, tiny, photo):
    found = Detector(tiny.cfg).detect(photo)
    with pytest.raises(DarknetError, match=r"not a mask.*class_name"):
        found[index]
