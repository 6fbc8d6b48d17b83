"""A detector's results on a data set, summed up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pydarknet.data.dataset import Truth
from pydarknet.evaluate.matching import (
    average_precision,
    best_matches,
    confusions,
    first_matches,
    precision_recall_curve,
)
from pydarknet.support.arrays import FloatArray, IntArray, Size
from pydarknet.vision.boxes import Candidates, Labels


class Sample(NamedTuple):
    image: Path
    size: Size
    truth: Truth
    found: Candidates
    """Best first."""

    def counted(self, iou: float) -> Candidates:
        """Its boxes, less those that find only a difficult object."""
        finds_plain, finds_difficult = (best_matches(self.found, labels, iou)[0] >= 0 for labels in self.truth)
        return self.found[finds_plain | ~finds_difficult]


class Criteria(NamedTuple):
    iou: float = 0.5
    points: int = 0
    conf: float = 0.25
    classes: Sequence[int] | None = None
    """Those to score; None for all."""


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
    classes: list[ClassScore] = field(repr=False)
    at_conf: OperatingPoint
    best: OperatingPoint
    """At the threshold that gives the best F1 over all classes."""
    criteria: Criteria
    names: Sequence[str] = field(repr=False)
    """Of all the model's classes."""
    samples: Sequence[Sample] = field(repr=False)

    @property
    def map(self) -> float:
        return self.summary["map"]

    @property
    def map_present(self) -> float:
        """The mean over the classes that have truths."""
        present = [score.ap or 0 for score in self.classes if score.truths]
        return sum(present) / max(len(present), 1)

    @property
    def confusion(self) -> IntArray:
        """At `conf`: a row for each true class and a column for each found one, and last of each for "nothing"."""
        ranks = {score.class_id: rank for rank, score in enumerate(self.classes)} | {-1: len(self.classes)}
        matrix = np.zeros((len(ranks), len(ranks)), np.int64)
        for sample in self.samples:
            for true, found in self.pairs(sample):
                matrix[ranks[true], ranks[found]] += 1
        return matrix

    def confident(self, sample: Sample) -> Candidates:
        found = sample.counted(self.criteria.iou)
        return found[found.score > self.criteria.conf]

    def pairs(self, sample: Sample) -> list[tuple[int, int]]:
        return confusions(self.confident(sample), sample.truth.labels, self.criteria.iou)


def darknet_scores(samples: Sequence[Sample], names: Sequence[str], criteria: Criteria) -> Evaluation:
    iou, points, conf, wanted = criteria
    found = [sample.counted(iou) for sample in samples]
    truths = [sample.truth.labels for sample in samples]
    right = np.concatenate([first_matches(best_matches(*pair, iou)[0]) for pair in zip(found, truths, strict=True)])
    boxes = Candidates.join(found)
    order = np.argsort(-boxes.score, kind="stable")
    right = right[order]
    labels = boxes.class_id[order]
    scores = boxes.score[order]
    counts = np.bincount(Labels.join(truths).class_id, minlength=len(names)).tolist()
    classes = []
    for index in range(len(names)) if wanted is None else wanted:
        count = counts[index]
        own = labels == index
        line = precision_recall_curve(right[own], count)
        at_conf, best = _operating_points(right[own], scores[own], count, conf)
        classes.append(ClassScore(index, names[index], count, average_precision(*line, points), at_conf, best, line))
    mean = sum(score.ap or 0 for score in classes) / len(classes)  # Darknet counts a class with no truths as 0
    at_conf, best = _operating_points(right, scores, sum(counts), conf)
    return Evaluation("darknet", len(found), {"map": mean}, classes, at_conf, best, criteria, names, samples)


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
