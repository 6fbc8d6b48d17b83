import re
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import pytest

from pydarknet import Detector
from pydarknet.evaluate import evaluate
from pydarknet.evaluate.error_images import Outcome, worst_images
from pydarknet.evaluate.report import html_report
from tests.helpers.browser import chromium_page, firefox_page
from tests.helpers.common import ROOT, shared


def text_of(page):
    return unescape(re.sub(r"\s*(<[^>]*>\s*)+", " ", page))


@pytest.fixture
def labels():
    """The label lines of a data set in the folder `set`, on which the model makes no error."""
    Path("set").mkdir()
    shutil.copy(ROOT / "docs/sample.jpg", "set/a.jpg")
    found = Detector("codes").detect("set/a.jpg")
    lines = np.column_stack([found.class_id, found.xywhn])
    np.savetxt("set/a.txt", lines, "%.8g")
    return lines


def test_the_report_has_every_setting_and_every_figure_of_the_terminal(cli, labels):
    np.savetxt("set/a.txt", labels[labels[:, 0] != 0], "%.8g")
    options = ["--iou", 0.6, "--size", 352, "--flip"]
    printed = cli("eval", "set", "-m", "codes", "-o", "out", *options).stdout
    text = text_of(Path("out/report.html").read_text(encoding="utf-8"))
    assert {*re.findall(r"\d\.\d+", printed)} <= {*re.findall(r"\d\.\d+", text)}
    assert all(setting in text for setting in ("IoU threshold 0.6", "352x352", "codes.weights", "float32", "Flip on"))
    assert "qr_code 0 0.000 1" in text  # it has only false boxes


def test_plots_start_at_recall_zero_and_replace_those_of_an_earlier_run(cli, labels, charts):
    cli("eval", "set", "-m", "codes", "-o", "out")
    assert all(recall[0] == 0 for recall, _ in charts["out/precision-recall.png"].lines.values())
    shutil.copy("set/a.jpg", "out/precision-recall/class-9.png")
    np.savetxt("set/a.txt", labels[labels[:, 0] == 0], "%.8g")
    cli("eval", "set", "-m", "codes", "-o", "out")
    assert {path.name for path in Path("out/precision-recall").glob("*.png")} == {"class-0.png", "class-9.png"}


def test_each_outcome_has_its_own_colour(labels):
    labels[0, 0] = (labels[0, 0] + 1) % 3
    labels[1, 1:] = 0.1
    np.savetxt("set/a.txt", labels, "%.8g")
    [(_, counts, image)] = worst_images(evaluate(Detector("codes"), "set"), 5)
    assert counts == {Outcome.WRONG_CLASS: 1, Outcome.MISSED: 1, Outcome.FALSE: 1, Outcome.CORRECT: len(labels) - 2}
    assert all((image == outcome.bgr).all(axis=2).sum() > 100 for outcome in counts)


def test_with_many_classes_the_rows_add_up_and_the_commonest_confusion_is_shown():
    evaluation = evaluate(Detector(shared("models/yolo-fastest-1.1.cfg")), shared("coco-sample"))
    page = html_report(evaluation, "COCO").decode()
    _, *rows = page.split('<div class="matrix">')[1].split("</table>")[0].split("<tr>")[1:]
    totals = {}
    for row in rows:
        name, *counts, total = (text_of(cell).strip() for cell in re.split("<td[^>]*>", row))
        totals[name] = int(total)
        assert sum(int(count or 0) for count in counts) == totals[name]
    assert len(totals) == 22 and sum(totals.values()) == evaluation.confusion.sum()
    assert all(totals.get(score.name, score.truths) == score.truths for score in evaluation.classes)
    confusions = evaluation.confusion[:-1, :-1] * (1 - np.eye(80))
    true, found = (evaluation.names[index] for index in np.unravel_index(confusions.argmax(), confusions.shape))
    assert {true, found} <= totals.keys() and f"Most common confusions: {true} detected as {found}" in text_of(page)


@pytest.mark.parametrize("browser_page", [chromium_page, firefox_page])
def test_long_names_fit_a_phone_and_a_perfect_model_is_said_to_be(cli, labels, browser_page):
    Path("long.names").write_text("".join(f"{letter * 120}\n" for letter in "abc"))
    cli("eval", "set", "-m", "codes", "--names", "long.names", "-o", "out")
    with browser_page(viewport={"width": 390, "height": 700}) as page:
        page.goto(Path("out/report.html").absolute().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert "made no errors" in page.inner_text("body")
