"""`pydarknet detector`, against what the darknet binary printed and wrote."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from pydarknet import Detector
from pydarknet.media.opencv import cv2
from tests.helpers.common import shared

NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"


def assert_same_text(found, expected):
    """Equal but for timings, and for rounding in the last digit of a fraction."""
    found, expected = (re.sub(r"in \S+ milli", "in 0 milli", text) for text in (found, expected))
    assert re.sub(NUMBER, "0", found) == re.sub(NUMBER, "0", expected)
    for ours, theirs in zip(re.findall(NUMBER, found), re.findall(NUMBER, expected), strict=True):
        places = len(theirs.partition(".")[2])
        assert len(ours) == len(theirs)
        assert abs(float(ours) - float(theirs)) <= (max(1.5 * 10**-places, 1e-5) if places else 0), (ours, theirs)


def recorded(name):
    return shared(f"expected/darknet-cli/{name}").read_text()


def as_png(source):
    cv2.imwrite(f"{source.stem}.png", cv2.imread(str(source)))
    return f"{source.stem}.png"


@pytest.fixture
def trained():
    Path("coco.data").write_text(f"classes=80\nvalid=valid.txt\nnames={shared('models/coco.names')}\n")
    return "coco.data", shared("models/yolo-fastest-1.1-xl.cfg"), shared("models/yolo-fastest-1.1-xl.weights")


@pytest.fixture
def model(tiny, photo):
    Path("tiny.data").write_text(f"classes=3\nvalid=valid.txt\nnames={tiny.names}\n")
    Path("valid.txt").write_text("photo.png\n")
    return "tiny.data", tiny.cfg, tiny.weights


def add_to_data(text):
    Path("tiny.data").write_text(Path("tiny.data").read_text() + text)


def test_paths_on_stdin(cli, trained):
    paths = "".join(f"{as_png(shared(f'images/{name}.jpg'))}\n" for name in ("dog", "person", "horses"))
    flags = "-dont_show", "-ext_output", "-save_labels", "-out", "result.json"
    result = cli("detector", "test", *trained, *flags, input=paths)
    assert_same_text(result.stdout, recorded("test-stdin.stdout"))
    assert_same_text(Path("result.json").read_text(), recorded("test-stdin.json"))
    assert_same_text(Path("dog.txt").read_text(), recorded("dog.save_labels.txt"))
    assert cv2.imread("predictions.jpg").shape == cv2.imread("horses.png").shape


def test_letterbox(cli, trained):
    result = cli("detector", "test", *trained, "-letter_box", as_png(shared("images/dog.jpg")), "-thresh", ".3")
    assert_same_text(result.stdout, recorded("test-letterbox.stdout"))


@pytest.mark.parametrize(
    ("flags", "name"), [((), "map"), (("-points", 101, "-iou_thresh", 0.75), "map-101-iou75")], ids=["plain", "coco"]
)
def test_map(cli, trained, flags, name):
    Path("valid.txt").write_text("\n".join(map(str, sorted(shared("coco-sample/images").iterdir()))))
    assert_same_text(cli("detector", "map", *trained, *flags).stdout, recorded(f"{name}.stdout"))


def test_map_of_a_models_own_labels_and_difficult_objects(cli, model):
    cli("detector", "test", *model, "photo.png", "-save_labels", "-thresh", 0.35)
    labels = [line for line in Path("photo.txt").read_text().splitlines() if max(map(float, line.split()[1:])) <= 1]
    Path("photo.txt").write_text(labels[0])
    plain = cli("detector", "map", *model, "-iou_thresh", 0.9).stdout
    assert "unique_truth_count = 1 " in plain
    assert "TP = 1, FP = " in plain
    Path("hard.txt").write_text("\n".join(labels))
    Path("difficult.txt").write_text("hard.png\n")
    add_to_data("difficult=difficult.txt\n")
    lenient = cli("detector", "map", *model, "-iou_thresh", 0.9).stdout
    before, after = (int(re.search(r"detections_count = (\d+)", text)[1]) for text in (plain, lenient))
    assert after < before
    assert "FN = 0" in lenient
    Path("difficult.txt").write_text("a.png\nb.png\n")
    assert "one line for each" in cli("detector", "map", *model, code=1).stderr


def test_map_counts_an_unreadable_image_as_missed(cli, model):
    Path("photo.png").write_text("not an image")
    Path("photo.txt").write_text("1 0.5 0.5 0.2 0.2\n")
    result = cli("detector", "map", *model, code=1)
    assert "photo.png" in result.stderr
    assert "TP = 0, FP = 0, FN = 1" in result.stdout


def test_data_file_may_have_any_name_but_needs_a_list(cli, model):
    shutil.copy("tiny.data", "settings.txt")
    assert "Saved" in cli("detector", "valid", "settings.txt", *model[1:]).stderr
    Path("tiny.data").write_text(Path("tiny.data").read_text().replace("valid=", "train="))
    assert "no 'valid=' line" in cli("detector", "valid", *model, code=1).stderr


def test_valid_writes_coco_results(cli, model, tiny):
    for name in ("000139.png", "COCO_val2014_000042.png"):
        shutil.copy("photo.png", name)
    Path("valid.txt").write_text("000139.png\nCOCO_val2014_000042.png\n")
    add_to_data("eval=coco\nresults=out/here\n")
    for _ in range(2):  # earlier results are replaced
        cli("detector", "valid", *model, "-out", "mine")
    records = json.loads(Path("out/here/mine.json").read_text())
    assert {record["image_id"] for record in records} == {139, 42}
    found = Detector(tiny.cfg).detect("photo.png", conf=0.001, nms=0.6)
    assert len(records) == 2 * len(found)
    best = max(records, key=lambda record: record["score"])
    left, top, right, bottom = found.xyxy[0]
    assert best["category_id"] == found.class_id[0] + 1
    assert best["bbox"] == pytest.approx([left, top, right - left, bottom - top], abs=1e-3)


def test_valid_writes_voc_results(cli, model, tiny):
    tiny.names.write_text("ant\nbee/wasp\ncat\n")
    for _ in range(2):
        cli("detector", "valid", *model)
    assert {*Path("results").glob("*.txt")} == {
        Path(f"results/comp4_det_test_{n}.txt") for n in ("ant", "bee_wasp", "cat")
    }
    lines = [line.split() for line in Path("results/comp4_det_test_cat.txt").read_text().splitlines()]
    found = Detector(tiny.cfg).detect("photo.png", conf=0.001, nms=0.6, classes=["cat"])
    assert {line[0] for line in lines} == {"photo"}
    rows = np.array([line[1:] for line in lines], float)
    assert len(rows) == len(found)
    np.testing.assert_allclose(rows[rows[:, 0].argmax(), 1:], np.minimum(found.xyxy[0] + 1, [120, 90] * 2), atol=1e-3)


@pytest.mark.parametrize(
    ("line", "message"), [("eval=imagenet", "not a known value of 'eval'"), ("map=x.map", "not supported")]
)
def test_valid_refuses_what_it_cannot_write(cli, model, line, message):
    add_to_data(line)
    assert message in cli("detector", "valid", *model, code=1).stderr


def test_json_is_valid_whatever_the_names_and_images(cli, model, tiny):
    tiny.names.write_text('6" nail\ndont_show_bee\n猫\\\n', "utf-8")
    shutil.copy("photo.png", "été 猫.png")
    result = cli("detector", "test", *model, "-out", "r.json", input="missing.png\r\n\r\nété 猫.png\r\n", code=1)
    assert result.stderr.count("error:") == 1
    text = Path("r.json").read_text("utf-8")
    [frame] = json.loads(text)
    assert (frame["frame_id"], frame["filename"]) == (1, "été 猫.png")
    assert {found["name"] for found in frame["objects"]} == {'6" nail', "猫\\"}
    assert "猫" in text
    cli("detector", "test", *model, "-out", "r.json", input="")
    assert json.loads(Path("r.json").read_text()) == []


def test_nothing_found(cli, model):
    result = cli("detector", "test", *model, "photo.png", "-thresh", 1, "-save_labels", "-out", "r.json")
    assert result.stdout.endswith("milli-seconds.\n")
    assert Path("photo.txt").read_text() == ""
    assert json.loads(Path("r.json").read_text())[0]["objects"] == []


def test_existing_labels_are_never_lost(cli, model):
    Path("photo.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    for threshold in (0.3, 0.3, 0.35):
        result = cli("detector", "test", *model, "photo.png", "-save_labels", "-thresh", threshold)
        assert "photo.txt is kept" in result.stderr
    assert Path("photo.txt").read_text() == "0 0.5 0.5 0.1 0.1\n"
    assert {path.name for path in Path().glob("photo.*.txt")} == {"photo.detected.txt", "photo.detected2.txt"}


@pytest.mark.parametrize(
    ("image", "existing", "written"),
    [
        ("voc/JPEGImages/a.png", None, "voc/labels/a.txt"),
        ("coco/images/val2017/a.png", None, "coco/labels/val2017/a.txt"),
        ("set/images/a.png", None, "set/images/a.txt"),
        ("set/images/a.png", "set/labels/a.txt", "set/images/a.detected.txt"),
    ],
)
def test_where_labels_go(cli, model, image, existing, written):
    for path in filter(None, (image, existing)):
        Path(path).parent.mkdir(parents=True)
        Path(path).touch()
    shutil.copy("photo.png", image)
    cli("detector", "test", *model, image, "-save_labels")
    assert {path.as_posix() for path in Path().rglob("a*.txt")} == {existing, written} - {None}


def test_results_replace_no_file_of_the_users(cli, model, tiny):
    Path("photo.txt").write_text("0 0.500000 0.500000 0.100000 0.100000\n")
    shutil.copy("photo.png", "predictions.jpg")
    files = [tiny.cfg, tiny.weights, Path("photo.png"), Path("photo.txt"), Path("predictions.jpg")]
    before = [path.read_bytes() for path in files]
    for path in files:
        assert "is not replaced" in cli("detector", "test", *model, "photo.png", "-out", path, code=1).stderr
    assert "predictions.detected.jpg" in cli("detector", "test", *model, "photo.png").stderr
    tiny.names.write_text("oto\nb\nc\n")
    add_to_data("results=.\n")
    assert "is not replaced" in cli("detector", "valid", *model, "-out", "ph", code=1).stderr
    assert [path.read_bytes() for path in files] == before


def test_flags(cli, model):
    plain = cli("detector", "test", *model, "photo.png").stdout
    assert_same_text(cli("detector", "test", *model, "-i", 0, "-dont_show", "photo.png", "-points", 11).stdout, plain)
    assert "'-tresh'. Did you mean '-thresh'?" in cli("detector", "test", *model, "-tresh", 0.5, code=2).stderr
    assert "pydarknet eval" in cli("detector", "recall", *model, code=2).stderr
    assert "Missing argument 'WEIGHTS'" in cli("detector", "map", *model[:2], code=2).stderr


@pytest.mark.parametrize(
    "text", ['[{"image_id": 1, "category_id": 2, "bbox": [0, 0, 1, 1]}]', '[\n {"frame_id": 1}\n]']
)
def test_a_users_json_is_not_taken_for_results(text, cli, model):
    Path("mine.json").write_text(text)
    add_to_data("eval=coco\nresults=.\n")
    assert "is not replaced" in cli("detector", "test", *model, "photo.png", "-out", "mine.json", code=1).stderr
    assert "is not replaced" in cli("detector", "valid", *model, "-out", "mine", code=1).stderr
    assert Path("mine.json").read_text() == text
