"""The evaluation report: a self-contained HTML page that shows a model's scores and errors."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape

import numpy as np

from pydarknet.evaluate.plots import CLASSES_PLOTTED, curves, most_common_first
from pydarknet.evaluate.scores import Evaluation, Sample
from pydarknet.media.charts import chart_image
from pydarknet.media.drawing import draw_boxes
from pydarknet.media.images import load_image
from pydarknet.media.label_placement import Label
from pydarknet.media.opencv import cv2
from pydarknet.media.text_rendering import drawable
from pydarknet.support.arrays import Image
from pydarknet.support.text import plural
from pydarknet.vision.boxes import Candidates, Labels, xywh_to_xyxy

_WORST_IMAGES = 12
_IMAGE_SIDE = 640
_CLASSES_IN_MATRIX = 20
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #1c1e21 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child { text-align: left }
.matrix th, .matrix td { padding: .2rem .5rem; white-space: nowrap }
.matrix tr:first-child th { writing-mode: vertical-rl }
img { max-width: 100% }
figure { display: grid; grid-template-columns: 1fr 1fr; gap: .3rem .6rem; margin: 0 0 2rem }
figcaption { grid-column: 1 / -1; overflow-wrap: anywhere }
"""


def html_report(evaluation: Evaluation, title: str) -> bytes:
    conf = evaluation.criteria.conf
    chart = chart_image(curves(most_common_first(evaluation)[:CLASSES_PLOTTED]))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        f"<p>The mean average precision (mAP) is <b>{evaluation.map:.4f}</b> on {plural(evaluation.images, 'image')},",
        f"with the {evaluation.protocol} protocol.",
        f"Over the classes that have labelled boxes, it is <b>{evaluation.map_present:.4f}</b>.",
        f"The best F1 is {evaluation.best.f1:.3f}, at a confidence threshold of {evaluation.best.threshold:.3f}.</p>",
        f"<h2>Classes</h2><p>AP is average precision. Precision and recall are at a confidence threshold of {conf:g}.",
        "The last column is the threshold that gives the class its best F1.</p>",
        _class_table(evaluation),
        "<h2>Precision and recall</h2>",
        _img_tag(chart, "Precision-recall curves of the most common classes", "png"),
        f"<h2>Confusion matrix</h2><p>The confidence threshold is {conf:g}.",
        "Each row is a true class, and each column is a predicted class.",
        "The last row counts false positives, and the last column counts missed objects.</p>",
        f'<div class="matrix">{_confusion_table(evaluation)}</div>',
        "<h2>Images with the most errors</h2><p>The ground truth is on the left.",
        f"The detections at a confidence threshold of {conf:g} are on the right.</p>",
        *_worst_images(evaluation),
    ]
    return "\n".join(parts).encode(errors="backslashreplace")


def _table(headings: Iterable[str], rows: Iterable[tuple[str, Iterable[str]]]) -> str:
    """Return an HTML table. Each row is a name, which is escaped here, and cells that are already HTML."""
    head = "".join(f"<th>{escape(heading)}" for heading in headings)
    body = "".join(f"<tr><th>{escape(name)}{''.join(cells)}" for name, cells in rows)
    return f"<table><tr>{head}{body}</table>"


def _class_table(evaluation: Evaluation) -> str:
    rows = []
    for score in most_common_first(evaluation):
        values = (score.ap or 0, score.at_conf.precision, score.at_conf.recall, score.best.f1, score.best.threshold)
        rows.append((score.name, [f"<td>{score.truths}", *(f"<td>{value:.3f}" for value in values)]))
    return _table(("class", "labelled boxes", "AP", "precision", "recall", "best F1", "best threshold"), rows)


def _confusion_table(evaluation: Evaluation) -> str:
    matrix = evaluation.confusion
    involved = (matrix.sum(axis=0) + matrix.sum(axis=1))[:-1]
    most_involved = [index for index in np.argsort(-involved)[:_CLASSES_IN_MATRIX] if involved[index]]
    shown = [*sorted(most_involved), len(involved)]
    names = [*(score.name for score in evaluation.classes), "(none)"]

    def cell(row: int, column: int) -> str:
        share = matrix[row, column] / max(matrix[row].sum(), 1)
        hue = 140 if row == column else 0  # green on the diagonal, and red for errors
        colour = f"hsl({hue} 70% 50% / {0.7 * share:.2f})"
        return f'<td style="background: {colour}">{matrix[row, column] or ""}'

    rows = ((names[row], [cell(row, column) for column in shown]) for row in shown)
    return _table(["", *(names[column] for column in shown)], rows)


def _worst_images(evaluation: Evaluation) -> Iterator[str]:
    mistakes = [[pair for pair in evaluation.pairs(sample) if pair[0] != pair[1]] for sample in evaluation.samples]
    ranked = sorted(zip(evaluation.samples, mistakes, strict=True), key=lambda each: -len(each[1]))
    for sample, pairs in ranked[:_WORST_IMAGES]:
        if pairs:
            missed = sum(found < 0 for _, found in pairs)
            false = sum(true < 0 for true, _ in pairs)
            confused = len(pairs) - missed - false
            counts = f"{missed} missed, {plural(false, 'false positive')}, {confused} with the wrong class"
            truth = _img_tag(_drawn(evaluation, sample, sample.truth.labels), "Ground truth")
            found = _img_tag(_drawn(evaluation, sample, evaluation.confident(sample)), "Detections")
            yield f"<figure><figcaption>{escape(str(sample.image))}: {counts}</figcaption>{truth}{found}</figure>"


def _drawn(evaluation: Evaluation, sample: Sample, boxes: Labels | Candidates) -> Image:
    size = np.maximum(np.multiply(sample.size, _IMAGE_SIDE) // max(sample.size), 1).tolist()
    canvas = cv2.resize(load_image(sample.image), size, interpolation=cv2.INTER_AREA)
    names = [drawable(evaluation.names[index], f"class {index}") for index in boxes.class_id]
    scores = [f" {score:.0%}" for score in boxes.score] if isinstance(boxes, Candidates) else [""] * len(boxes)
    labels = [Label(name + score, name) for name, score in zip(names, scores, strict=True)]
    draw_boxes(canvas, xywh_to_xyxy(boxes.xywh) * (size * 2), boxes.class_id.tolist(), labels)
    return canvas


def _img_tag(image: Image, description: str, kind: str = "jpeg") -> str:
    data = b64encode(cv2.imencode(f".{kind}", image)[1].tobytes()).decode()
    return f'<img alt="{description}" src="data:image/{kind};base64,{data}">'
