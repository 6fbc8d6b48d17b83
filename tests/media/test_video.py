import http.server
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from pydarknet import Detector
from pydarknet.data.sources import Sources
from pydarknet.media import window
from pydarknet.media.addresses import without_password
from pydarknet.media.opencv import cv2
from pydarknet.media.recording import Recording
from pydarknet.media.video import Video
from pydarknet.support.writing import StorageError
from tests.helpers.runs import journal, parse, visible_files, wait_for, write_video


@pytest.fixture
def detect(cli, tiny):
    def run(*arguments, **settings):
        return cli("detect", "-m", tiny.cfg, "--format", "jsonl", "--conf", 0.5, *arguments, **settings)

    return run


def frames_of(path):
    return [frame.image for frame in Video(str(path)).frames()]


class Camera:
    """Stands in for `cv2.VideoCapture`, and delivers a frame only when the test lets it."""

    def __init__(self, frames):
        self.allowed = threading.Semaphore(1)
        self.reads = 0
        self.frames = frames
        self.released = False

    def isOpened(self):
        return True

    def get(self, _property):
        return 0

    def read(self):
        self.reads += 1
        assert self.allowed.acquire(timeout=60)
        return self.reads <= self.frames, np.zeros((8, 8, 3), np.uint8)

    def release(self):
        self.released = True


def test_every_frame_gets_a_record_and_is_drawn(detect, tiny, photo):
    clip = write_video("clip.avi", photo, 20)
    records = parse(detect(clip, "--save", "images,labels").stdout)
    assert [(record["frame"], record["time"]) for record in records] == [(n, round(n / 12.5, 3)) for n in range(20)]
    assert journal() == records and Sources(["clip.avi"]).count() == 20
    original = frames_of(clip)[13]
    drawn = frames_of("predictions/clip.avi.mp4")
    found = Detector(tiny.cfg).detect(original, 0.5)
    assert len(found) and records[13]["detections"] == [pytest.approx(box._asdict(), abs=0.006) for box in found]
    assert len(drawn) == 20 and Video("predictions/clip.avi.mp4").rate == 12.5
    assert cv2.norm(drawn[13], found.draw(original)) < cv2.norm(drawn[13], original)
    assert Path("predictions/labels/clip.avi/000013.txt").read_text()


def test_videos_and_images_keep_their_order(detect, photo):
    write_video("a.mp4", photo, 2)
    write_video("z.avi", photo, 1)
    places = [(record["source"], record.get("frame")) for record in parse(detect(".").stdout)]
    assert places == [("a.mp4", 0), ("a.mp4", 1), ("photo.png", None), ("z.avi", 0)]


def test_a_source_video_is_never_replaced_nor_ours_read_back(detect, photo):
    Path("in").mkdir()
    original = write_video("in/clip.mp4", photo, 3).read_bytes()
    for _ in range(2):
        assert len(parse(detect("in", "-o", "in").stdout)) == 3
    assert visible_files("in") == ["clip.detected.mp4", "clip.mp4", "results.jsonl"]
    assert Path("in/clip.mp4").read_bytes() == original


def test_bad_videos(detect, photo):
    data = write_video("cut.avi", photo, 30).read_bytes()
    Path("cut.avi").write_bytes(data[: len(data) // 2])
    Path("web.mp4").write_text("<html>")
    Path("noise.mkv").write_bytes(bytes(range(1, 256)))
    *frames, cut, web, noise, gone, good = parse(
        detect("cut.avi", "web.mp4", "noise.mkv", "gone.mov", photo, code=1).stdout
    )
    assert f"after {len(frames)} of 30 frames" in cut["error"] and "HTML" in web["error"]
    assert "damaged" in noise["error"] and "cannot be read" in gone["error"] and good["detections"]
    assert len(frames_of("predictions/cut.avi.mp4")) == len(frames) > 0


def test_a_camera_drops_the_frames_that_went_stale(monkeypatch):
    camera = Camera(frames=10)
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: camera)
    frames = Video("0").frames()
    assert next(frames).number == 0
    camera.allowed.release(9)
    wait_for(lambda: camera.reads == 11)
    assert next(frames).number == 9
    camera.allowed.release()
    assert [*frames] == [] and camera.released


def test_a_stream_over_http(detect, photo):
    jpeg = cv2.imencode(".jpg", cv2.imread(str(photo)))[1].tobytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
            self.wfile.write(part * 40)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"127.0.0.1:{server.server_port}/live"
        result = detect(f"http://user:secret@{address}")
        server.shutdown()
    records = parse(result.stdout)
    assert {record["source"] for record in records} == {f"http://{address}"} and "secret" not in result.output
    [recording] = Path("predictions").glob("*.mp4")
    assert len(frames_of(recording)) == records[-1]["frame"] + 1 == 40 and "secret" not in recording.name


def test_passwords_are_not_shown():
    assert without_password("rtsp://me:p@ss@cam/a?user=me&password=x&n=1") == "rtsp://cam/a?user=me&password=...&n=1"


def test_a_recording_fills_gaps_and_evens_its_sides():
    with closing(Recording(Path("out.mp4"), 10)) as recording:
        recording.add(np.zeros((33, 47, 3), np.uint8), 0)
        recording.add(np.zeros((20, 20, 3), np.uint8), 4)
        recording.finish()
    assert [frame.shape for frame in frames_of("out.mp4")] == [(34, 48, 3)] * 5


def test_a_recording_that_lost_data_is_not_kept(tmp_path):
    with closing(Recording(Path("out.mp4"), 10)) as recording:
        recording.add(np.zeros((32, 32, 3), np.uint8), 0)
        [partial] = tmp_path.iterdir()
        partial.unlink()
        with pytest.raises(StorageError, match="in full"):
            recording.finish()
    assert visible_files(tmp_path) == []


def test_show_says_why_it_cannot(detect, photo, monkeypatch):
    monkeypatch.setattr(cv2, "getBuildInformation", lambda: "GUI:    NONE")
    result = detect(photo, "--show")
    assert "opencv-python-headless" in result.stderr and parse(result.stdout)


def test_show_stops_at_q(detect, photo, monkeypatch):
    pictures = []
    keys = iter([-1, ord(" "), -1, ord("q")])
    monkeypatch.setattr(window, "why_no_window", lambda: None)
    for name in ("namedWindow", "resizeWindow", "destroyAllWindows", "getWindowProperty"):
        monkeypatch.setattr(cv2, name, lambda *_: 1)
    monkeypatch.setattr(cv2, "imshow", lambda _title, picture: pictures.append(picture))
    monkeypatch.setattr(cv2, "waitKey", lambda _delay: next(keys))
    records = parse(detect(photo, write_video("clip.avi", photo, 30), "--show").stdout)
    assert [record.get("frame") for record in records] == [None, 0, 1] and len(pictures) == 3
    assert np.array_equal(pictures[0], cv2.imread("predictions/photo.png"))
    assert visible_files("predictions") == ["photo.png", "results.jsonl"]
