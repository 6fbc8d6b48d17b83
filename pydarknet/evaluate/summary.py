"""An evaluation's figures as text, which the terminal and the report both show."""

import shlex
from collections import Counter

from pydarknet.evaluate.scores import ClassScore, Evaluation, OperatingPoint
from pydarknet.support.text import plural, printable

HEADINGS = ("class", "labelled boxes", "AP", "false positives", "precision", "recall", "best F1", "best threshold")
_CONFUSIONS_SHOWN = 5


def listed_classes(evaluation: Evaluation) -> list[ClassScore]:
    return [score for score in evaluation.classes if score.truths or score.at_conf.false_positives]


def class_row(score: ClassScore) -> list[str]:
    ap = "-" if score.ap is None else f"{score.ap:.3f}"
    values = (score.at_conf.precision, score.at_conf.recall, score.best.f1, score.best.threshold)
    false_positives = str(score.at_conf.false_positives)
    return [printable(score.name), str(score.truths), ap, false_positives, *(f"{value:.3f}" for value in values)]


def threshold_lines(evaluation: Evaluation) -> list[str]:
    return [f"At --conf {_describe(evaluation.at_conf)}", f"The best F1 is at --conf {_describe(evaluation.best)}"]


def class_conf_option(evaluation: Evaluation) -> str:
    """Return the option that gives each class its best F1. A class whose name it cannot hold is given by its id."""
    entries = []
    for score in evaluation.classes:
        is_plain = score.name.isprintable() and "=" not in score.name and evaluation.names.count(score.name) == 1
        if score.best.true_positives:
            entries.append(f"{score.name if is_plain and score.name else score.class_id}={score.best.threshold:.3f}")
    return f"--class-conf {shlex.quote(','.join(entries))}" if entries else ""


def map_lines(evaluation: Evaluation) -> list[str]:
    if evaluation.protocol == "coco":
        return [", ".join(f"{name} {value:.4f}" for name, value in evaluation.summary.items())]
    lines = []
    total = len(evaluation.classes)
    labelled = sum(score.truths > 0 for score in evaluation.classes)
    if labelled < total:
        lines += [
            f"There are no labelled boxes for {total - labelled} of {plural(total, 'class', 'classes')}. "
            "As in Darknet, such a class counts as 0 in mAP.",
            f"Over the {plural(labelled, 'class', 'classes')} with labelled boxes, mAP is {evaluation.map_present:.6f}",
        ]
    lines.append(f"mAP@{evaluation.criteria.iou:.2f} = {evaluation.map:.6f} on {plural(evaluation.images, 'image')}")
    return lines


def confusion_counts(evaluation: Evaluation) -> Counter[tuple[int, int]]:
    """Count the objects that got a wrong class, by their row and column in the confusion matrix."""
    matrix = evaluation.confusion[:-1, :-1]
    cells = zip(*(axis.tolist() for axis in matrix.nonzero()), strict=True)
    return Counter({(true, found): int(matrix[true, found]) for true, found in cells if true != found})


def common_confusions(evaluation: Evaluation) -> list[str]:
    names = [printable(score.name) for score in evaluation.classes]
    commonest = confusion_counts(evaluation).most_common(_CONFUSIONS_SHOWN)
    return [f"{names[true]} detected as {names[found]} ({count})" for (true, found), count in commonest]


def _describe(point: OperatingPoint) -> str:
    return f"{point.threshold:.3f}: precision {point.precision:.3f}, recall {point.recall:.3f}, F1 {point.f1:.3f}"
