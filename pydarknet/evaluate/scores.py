"""A detector's results on a data set, summed up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pydarknet.evaluate.matching import average_precision, claims, curve, first_claims
from pydarknet.support.arrays import FloatArray
from pydarknet.vision.boxes import Candidates, Labels


@dataclass(frozen=True)
class OperatingPoint:
    """How the detections that score at least `threshold` fare."""

    threshold: float
    true_positives: int
    false_positives: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    name: str
    truths: int
    ap: float | None
    """None where COCO's protocol leaves out a class with no truths."""
    at_conf: OperatingPoint
    best: OperatingPoint
    curve: tuple[FloatArray, FloatArray] = field(repr=False)
    """Recall and precision."""


@dataclass(frozen=True)
class Evaluation:
    protocol: str
    images: int
    summary: dict[str, float]
    """"map", and whatever else the protocol reports; all from 0 to 1."""
    classes: list[ClassScore]
    at_conf: OperatingPoint
    best: OperatingPoint
    """At the threshold that gives the best F1 over all classes."""


def darknet_scores(
    found: Sequence[Candidates],
    truths: Sequence[Labels],
    names: Sequence[str],
    iou: float,
    points: int,
    conf: float,
) -> Evaluation:
    """`found` has each image's boxes, best first."""
    right = np.concatenate([first_claims(claims(*pair, iou)[0]) for pair in zip(found, truths, strict=True)])
    boxes = Candidates.join(found)
    order = np.argsort(-boxes.score, kind="stable")
    right = right[order]
    labels = boxes.class_id[order]
    scores = boxes.score[order]
    counts = np.bincount(Labels.join(truths).class_id, minlength=len(names)).tolist()
    classes = []
    for index, (name, count) in enumerate(zip(names, counts, strict=True)):
        own = labels == index
        line = curve(right[own], count)
        at_conf, best = _operating_points(right[own], scores[own], count, conf)
        classes.append(ClassScore(index, name, count, average_precision(*line, points), at_conf, best, line))
    mean = sum(score.ap or 0 for score in classes) / len(classes)  # Darknet counts a class with no truths as 0
    return Evaluation(
        "darknet", len(found), {"map": mean}, classes, *_operating_points(right, scores, sum(counts), conf)
    )


def _operating_points(
    right: FloatArray, scores: FloatArray, truths: int, conf: float
) -> tuple[OperatingPoint, OperatingPoint]:
    hits = np.cumsum(np.append(0, right))
    f1 = 2 * hits / np.maximum(np.arange(len(hits)) + truths, 1)

    def point(threshold: float, kept: int) -> OperatingPoint:
        good = int(hits[kept])
        return OperatingPoint(threshold, good, kept - good, good / max(kept, 1), good / max(truths, 1), float(f1[kept]))

    best = int(f1.argmax())
    # Halfway to the next score, so that passing the threshold as --conf keeps exactly these boxes.
    between = float(np.append(scores, 0)[best - 1 : best + 1].mean()) if best else conf
    return point(conf, int((scores > conf).sum())), point(between, best)
