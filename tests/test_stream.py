"""What `Detector` offers beyond one image at a time."""

import io
import json
import pickle
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pydarknet import DarknetError, DarknetWarning, Detector, ImageError
from pydarknet.media.opencv import cv2
from pydarknet.pipeline import parallel
from tests.helpers.runs import copies, write_video


@pytest.fixture
def detector(tiny):
    return Detector(tiny.cfg, threads=2)


def assert_same(found, expected):
    assert len(expected) and np.array_equal(found.xyxy, expected.xyxy)


def test_a_folder_of_images_and_a_video(detector, photo):
    copies(photo, "in/a.png")
    write_video("in/b.avi", photo, 5)
    results = [*detector.stream(Path("in"), 0.4, classes=iter(["bee"]), every=2)]
    places = [(Path(found.source).name, found.frame, found.time) for found in results]
    assert places == [("a.png", None, None), ("b.avi", 0, 0), ("b.avi", 2, 0.16), ("b.avi", 4, 0.32)]
    assert_same(results[0], detector.detect(photo, 0.4, classes=["bee"]))
    assert results[1].image is None and not Path("predictions").exists()
    frame = next(detector.stream("in/b.avi", keep_images=True, tile=True))
    assert_same(frame, detector.detect(frame.image, tile=True))


def test_an_iterable_of_any_kind_of_image(detector, photo):
    with Image.open(photo) as opened:
        images = [cv2.imread(str(photo)), opened, photo.read_bytes(), io.BytesIO(photo.read_bytes()), photo]
        results = [*detector.stream(iter(images))]
    for found in results:
        assert_same(found, detector.detect(photo))
    assert [found.source for found in results] == [None] * 4 + [str(photo)]
    assert len(pickle.loads(pickle.dumps(detector)).detect(photo)) == len(results[0])


def test_bad_input(detector, photo):
    with pytest.raises(ImageError, match=r"gone\.png"):
        list(detector.stream(["gone.png", photo]))
    with pytest.warns(DarknetWarning, match=r"gone\.png"):
        assert len([*detector.stream(["gone.png", photo], skip_errors=True)]) == 1
    for source, options, message in ((np.zeros((9, 9, 3)), {}, "use `detect`"), (photo, {"conf": 2}, "conf")):
        with pytest.raises(DarknetError, match=message):
            detector.stream(source, **options)
    with pytest.raises(ImageError, match=r"clip\.mp4.*Detector\.stream"):
        detector.detect("clip.mp4")


def test_class_name(detector, photo):
    found = detector.detect(photo)
    assert [box.name for box in found[found.class_name == "bee"]] == [box.name for box in found if box.name == "bee"]
    assert len(found[:0][found[:0].class_name == "bee"]) == 0


def test_a_notebook_shows_the_boxes_on_the_picture(detector, photo):
    found = detector.detect(photo)
    shown = cv2.imdecode(np.frombuffer(found._repr_png_(), np.uint8), cv2.IMREAD_COLOR)
    assert np.array_equal(shown, found.draw(photo))


@pytest.mark.parametrize("size", [(300, 200), (40, 50)])
def test_resizing_as_opencv_does(tiny, photo, cli, size):
    image = cv2.resize(cv2.imread(str(photo)), size)
    cv2.imwrite("other.png", image)
    expected = cv2.resize(image.astype(np.float32), (64, 64), interpolation=cv2.INTER_LINEAR)
    cli("inspect", tiny.cfg, "--image", "other.png", "--resize", "opencv", "--dump", "dump.npz")
    with np.load("dump.npz") as dump:
        np.testing.assert_allclose(255 * dump["input"], expected[..., ::-1].transpose(2, 0, 1), atol=0.01)
    scores = [Detector(tiny.cfg, resize=resize).detect(image).confidence[0] for resize in ("opencv", "darknet")]
    record = json.loads(cli("detect", "other.png", "-m", tiny.cfg, "--resize", "opencv", "--format", "jsonl").stdout)
    assert record["detections"][0]["confidence"] == round(float(scores[0]), 4) and scores[0] != scores[1]
    assert "--resize changed" in cli("detect", "other.png", "-m", tiny.cfg, "--resume", code=1).stderr


def test_each_result_of_an_iterable_has_its_index(detector, photo):
    images = [photo.read_bytes(), b"", b"broken", b"", photo.read_bytes()]
    with pytest.warns(DarknetWarning, match="Image 2"):
        assert [found.frame for found in detector.stream(images, every=2, skip_errors=True)] == [0, 4]


@pytest.mark.parametrize("kind", ["slow iterable", "video"])
@pytest.mark.parametrize("waits", [1, 2, 5])
def test_ctrl_c_leaves_no_thread(detector, photo, monkeypatch, kind, waits):
    def slowly():
        while True:
            yield photo
            time.sleep(0.05)

    def interrupt(queue, calls=iter(range(99))):  # noqa: B008
        if threading.current_thread() is threading.main_thread() and next(calls) == waits:
            raise KeyboardInterrupt
        return next_in(queue)

    results = detector.stream(write_video("a.avi", photo, 60) if kind == "video" else slowly())
    before = {*threading.enumerate()}
    next_in = parallel._next_in  # noqa: SLF001
    monkeypatch.setattr(parallel, "_next_in", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:  # a notebook keeps the traceback too
        list(results)
    assert caught.traceback and {*threading.enumerate()} <= before
