"""Sources, the pipeline, formats and saved files."""

import csv
import io
import json
import os
import sys
import threading
from contextlib import closing, redirect_stdout
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
from runs import copies, journal, many, parse, sources_of, start, visible_files
from support import extra, shared

from pydarknet import Detector
from pydarknet.batch.pipeline import ordered_map
from pydarknet.batch.run import count_pictures, share_cores
from pydarknet.batch.sources import Sources
from pydarknet.darknet.labels import label_path, read_labels
from pydarknet.diagnostics import Report
from pydarknet.media.opencv import cv2


@pytest.fixture
def detect(cli, tiny):
    def run(*arguments, style="jsonl", **settings):
        return cli("detect", "-m", tiny.cfg, "--format", style, "--conf", 0.4, *arguments, **settings)

    return run


def listed(*patterns, **settings):
    return [(Path(item.source).as_posix(), item.relative.as_posix()) for item in Sources(patterns, **settings)]


def test_results_keep_their_order_when_work_does_not():
    second_done = threading.Event()

    def work(number):
        assert second_done.wait(60) if number == 0 else second_done.set() is None
        return number

    assert [*ordered_map(work, range(50), 2)] == [*range(50)]


def test_the_pipeline_reads_only_a_little_ahead():
    numbers = count()
    with closing(ordered_map(str, numbers, 2)) as results:
        assert len([*islice(results, 100)]) == 100
    assert next(numbers) < 110


def test_an_error_in_reading_comes_after_the_results_before_it():
    results = ordered_map(str, (1 // number for number in (1, 0)), 2)
    assert next(results) == "1"
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_globs(photo):
    copies(photo, "in/b.png", "in/a/x.png", "in/a/.hidden.png", "in/a/notes.md", "in/[1].png", "in/out/y.png")
    assert listed("in/*.png") == [("in/[1].png", "[1].png"), ("in/b.png", "b.png")]
    assert listed("in/[1].png") == [("in/[1].png", "[1].png")]
    assert listed("in/**", output=Path("in/out")) == listed("in", output=Path("in/out"))
    assert [relative for _, relative in listed("in/**", output=Path("in/out"))] == ["[1].png", "a/x.png", "b.png"]
    assert "matches no images" in next(iter(Sources(["in/*.gif"]))).problem


def test_a_folder_named_by_a_number_is_no_camera(photo):
    copies(photo, "2024/x.png")
    assert listed("2024") == [("2024/x.png", "x.png")] and not Sources(["2024"]).are_endless


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_lists_as_people_save_them(photo, encoding):
    copies(photo, "set/a/é x.png", "set/b/x.png", "set/b/y.png")
    Path("set/list.TXT").write_bytes('# mine\r\nset/b/y.png \r\n\r\n"a/é x.png"\r\nset\\b\\x.png'.encode(encoding))
    assert [relative for _, relative in listed("set/list.TXT")] == ["b/y.png", "a/é x.png", "b/x.png"]


def test_bad_lists_give_error_records(detect, photo):
    Path("empty.txt").touch()
    Path("web.txt").write_text("<html>")
    Path("list.txt").write_text("gone.png\nphoto.png\n")
    empty, web, gone, good = parse(detect("empty.txt", "web.txt", "list.txt", code=1).stdout)
    assert "no images" in empty["error"] and "HTML" in web["error"] and "gone.png" in gone["error"]
    assert good["detections"]


def test_paths_on_stdin_stay_inside_the_output_folder(detect, photo, monkeypatch):
    copies(photo, "work/photo.png")
    monkeypatch.chdir("work")
    assert sources_of(parse(detect("-", input="photo.png\r\n\n../photo.png\n").stdout)) == ["photo.png", "../photo.png"]
    elsewhere, *rest = visible_files("predictions")
    assert elsewhere.startswith("_/") and rest == ["photo.png", "results.jsonl"]


def test_stdin_is_answered_a_line_at_a_time(tiny, photo):
    with start(tiny, "-", "--save", "none", "--conf", "0.5") as process:
        for _ in range(2):
            process.stdin.write(b"photo.png\n")
            assert json.loads(process.stdout.readline())["source"] == "photo.png"
        assert process.communicate() == (b"", b"") and process.returncode == 0


def test_a_closed_pipe_ends_quietly(tiny, photo):
    many(photo, 60)
    with start(tiny, "in", "-") as process:
        assert process.stdout.read(1) == b"{"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_lone_picture_gets_every_core(photo, monkeypatch):
    monkeypatch.setattr("pydarknet.batch.run.usable_cores", lambda: 8)
    many(photo, 3)
    assert share_cores(Sources(["photo.png"]), None) == share_cores(Sources(["0"]), None) == (1, 8)
    assert share_cores(Sources(["in"]), 4) == (4, 1)
    assert (count_pictures(Sources(["in", "photo.png"])), count_pictures(Sources(["-"]))) == (4, None)


def test_broken_files_and_the_closing_count(detect, photo):
    names = many(photo, 6)
    Path(names[1]).write_bytes(photo.read_bytes()[:500])
    Path(names[4]).write_bytes(b"")
    result = detect("in", code=1)
    records = parse(result.stdout)
    assert sources_of(records) == names and journal() == records
    assert [index for index, record in enumerate(records) if "error" in record] == [1, 4]
    name = records[0]["detections"][0]["name"]
    total = 4 * sum(box["name"] == name for box in records[0]["detections"])
    assert "4 images, 2 failures" in result.stderr
    assert [name, str(total)] in [line.split() for line in result.stderr.splitlines()]
    assert len(detect("in", "-q", code=1).stderr.splitlines()) == 2


def test_options_reach_the_detector(detect, tiny, photo):
    [record] = parse(detect(photo, "--flip", "--agnostic-nms", "--nms", 0.2, "--classes", "ant,2").stdout)
    expected = Detector(tiny.cfg).detect(photo, 0.4, 0.2, classes=[0, 2], agnostic_nms=True, flip=True)
    assert len(expected) and record["detections"] == [pytest.approx(box._asdict(), abs=0.006) for box in expected]


def test_drawing_options(detect, tiny, photo):
    detect(photo, "--line-width", 3, "--hide-labels")
    expected = Detector(tiny.cfg).detect(photo, 0.4).draw(photo, line_width=3, labels=False)
    assert np.array_equal(cv2.imread("predictions/photo.png"), expected)


@pytest.mark.parametrize(
    "options",
    ["--save=none,images", "--save=", "--save=none --resume", "--tile-overlap=0.3", "--conf=nan", "--show --ray=local"],
)
def test_wrong_usage(detect, photo, options):
    detect(photo, *options.split(), code=2)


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


def test_labels_are_ready_to_train_on(detect, tiny, photo):
    copies(photo, "set/images/a/x.png")
    detect("set/images", "-o", "set", "--save", "labels")
    report, found = Report(), Detector(tiny.cfg).detect(photo, 0.4)
    rows = read_labels(label_path(Path("set/images/a/x.png")), 3, report)
    assert not report.diagnostics and len(rows) == len(np.unique(found.xywhn, axis=0))
    np.testing.assert_allclose(rows[0], [found.class_id[0], *found.xywhn[0]], atol=1e-6)
    assert Path("set/labels/classes.names").read_text() == "ant\nbee\ncat\n"


def test_only_untouched_labels_are_replaced(detect, photo):
    copies(photo, "in/corrected.png", "in/ours.png", "in/truth.png")
    labels = Path("predictions/labels")
    labels.mkdir(parents=True)
    (labels / "truth.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    detect("in", "--save", "labels")
    assert (labels / "ours.txt").read_text()
    (labels / "corrected.txt").write_text("1 0.5 0.5 0.1 0.1\n")
    assert detect("in", "--save", "labels", "--conf", 1).stderr.count("left as they are") == 1
    assert [path.read_text()[:1] for path in sorted(labels.glob("*.txt"))] == ["1", "", "0"]


def test_equal_stems_do_not_share_a_label(detect, photo):
    copies(photo, "in/x.jpg", "in/x.png", "in/x.y.png")
    detect("in", "--save", "labels")
    assert visible_files("predictions/labels") == ["classes.names", "x.png.txt", "x.txt", "x.y.txt"]


def test_crops_stay_in_their_folder_whatever_the_names(detect, tiny, photo, tmp_path):
    tiny.names.write_text(f"../../up\n{tmp_path}/root\n..\n")
    before = visible_files(tmp_path)
    [record] = parse(detect(photo, "--save", "crops").stdout)
    *crops, results = sorted(
        {*visible_files(tmp_path)} - {*before} - {f"predictions/.pydarknet/{n}" for n in ("lock", "run.json")}
    )
    assert results == "predictions/results.jsonl" and len(crops) == len(record["detections"])
    assert {(*Path(crop).parts[:2], len(Path(crop).parts)) for crop in crops} == {("predictions", "crops", 4)}
    best, crop = record["detections"][0], cv2.imread(str(next(Path().rglob("photo_1.jpg"))))
    assert crop.shape[:2] == pytest.approx((best["y2"] - best["y1"], best["x2"] - best["x1"]), abs=2)


def test_the_output_folder_is_not_read_back(detect, photo):
    copies(photo, "in/x.png")
    for _ in range(2):
        assert sources_of(parse(detect("in", "-o", "in", "--save", "images,crops").stdout)) == ["in/x.png"]
    assert sources_of(parse(detect("in/**/*.*", "-o", "in").stdout)) == ["in/x.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on names")
def test_one_unsavable_picture_does_not_stop_the_rest(detect, photo):
    copies(photo, f"in/{'a' * 251}.bmp", "in/b.png")
    result = detect("in", code=1)
    assert os.strerror(36) in result.stderr and all(record["detections"] for record in parse(result.stdout))
    assert visible_files("predictions") == ["b.png", "results.jsonl"]
