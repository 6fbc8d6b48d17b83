import json
import shlex
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.console import log
from pydarknet.cli.options import engine_options, file_options, format_option, fraction_option, model_option
from pydarknet.support.text import plural, printable

if TYPE_CHECKING:
    from pydarknet.evaluate.scores import ClassScore, Evaluation, OperatingPoint

_CONFUSIONS_SHOWN = 5
_HEADINGS = ("class", ">labelled boxes", ">AP", ">precision", ">recall", ">best F1", ">best threshold")
_EXAMPLES = """\b
Examples:
  Score a model on the validation split:
    pydarknet eval my-dataset -m my.cfg
  Use COCO's protocol on the test split, and write an HTML report:
    pydarknet eval my-dataset -m my.cfg --split test --protocol coco -o report
"""


@click.command("eval", epilog=_EXAMPLES)
@click.argument("dataset")
@model_option()
@file_options
@click.option(
    "--protocol",
    type=click.Choice(["darknet", "coco"]),
    default="darknet",
    show_default=True,
    help="Compute mAP as `darknet detector map` does, or as COCO does (the mean over IoU thresholds from 0.5 to 0.95).",
)
@click.option(
    "--split",
    type=click.Choice(["train", "valid", "test"]),
    help="Score this split of the data set. Default: valid, or all images if the data set has no splits.",
)
@click.option("--classes", metavar="A,B", help="Score only these classes, given as names or ids. Default: all classes.")
@fraction_option(
    "--iou",
    0.5,
    "A detection is correct if its intersection over union (IoU) with a labelled box is above this. "
    "COCO's mAP uses its own thresholds.",
)
@click.option(
    "--points",
    type=click.IntRange(0, 10_000),
    metavar="N",
    default=0,
    show_default=True,
    help="In the darknet protocol, average the precision at this many recall points, such as 11 or 101. "
    "With 0, use the whole area under the precision-recall curve.",
)
@fraction_option(
    "--conf",
    0.25,
    "Use this confidence threshold for precision, recall, F1 and class confusions. It does not affect mAP.",
)
@click.option("--flip", is_flag=True, help="Average the network's outputs for each image and its mirror image.")
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write report.html and the precision-recall charts to this folder. Default: write no files.",
)
@format_option("table", "json")
@engine_options
def evaluate(dataset: str, classes: str | None, out: Path | None, style: str, **given: Any) -> None:
    """Measure a detector's mean average precision (mAP).

    The command also prints each class's average precision (AP), precision and recall, the most common class
    confusions, and the confidence threshold that gives the best F1.

    DATASET is a folder with YOLO, Pascal VOC or COCO labels, a Darknet .data file, a text file that lists images, a
    YOLO .yaml file or a COCO .json file.
    """
    from pydarknet.detector import Detector
    from pydarknet.evaluate import run
    from pydarknet.support.ownership import OutputFile

    page = OutputFile(out / "report.html") if out else None
    if page:
        page.check_writable()
    options = {key: given.pop(key) for key in ("split", "protocol", "iou", "points", "conf", "flip")}
    chosen = None if classes is None else [name.strip() for name in classes.split(",")]
    evaluation = run.evaluate(Detector(**given), dataset, classes=chosen, **options)
    click.echo(_as_json(evaluation) if style == "json" else _as_table(evaluation))
    if out and page:
        from pydarknet.evaluate.plots import save_plots
        from pydarknet.evaluate.report import html_report

        page.write(html_report(evaluation, f"{given['model']} on {dataset}"))
        log.info("Saved %s and %s", page.path, save_plots(evaluation, out))


def _as_json(evaluation: "Evaluation") -> str:
    classes = [
        {"class_id": score.class_id, "name": score.name, "truths": score.truths, "ap": score.ap}
        | asdict(score.at_conf)
        | {"best_f1": asdict(score.best)}
        for score in evaluation.classes
    ]
    totals = {"protocol": evaluation.protocol, "images": evaluation.images, **evaluation.summary}
    totals |= {"map_present": evaluation.map_present} | asdict(evaluation.at_conf)
    details = {"best_f1": asdict(evaluation.best), "classes": classes, "confusion": evaluation.confusion.tolist()}
    return json.dumps(totals | details, indent=2)


def _as_table(evaluation: "Evaluation") -> str:
    from pydarknet.cli.tables import table

    shown = [score for score in evaluation.classes if score.truths or score.at_conf.false_positives]
    lines = [table(_HEADINGS, [_class_row(score) for score in shown]), ""]
    if confusions := _common_confusions(evaluation):
        lines.append(f"Most common class confusions: {confusions}")
    lines.append(f"At --conf {_describe(evaluation.at_conf)}")
    lines.append(f"The best F1 is at --conf {_describe(evaluation.best)}")
    if thresholds := _best_thresholds(evaluation):
        lines.append(f"For the best F1 of each class, give `detect` or `track` this option: --class-conf {thresholds}")
    return "\n".join(lines + _map_lines(evaluation))


def _best_thresholds(evaluation: "Evaluation") -> str:
    """A class whose name the option cannot hold is given by its id."""
    entries = []
    for score in evaluation.classes:
        is_plain = score.name.isprintable() and "=" not in score.name and evaluation.names.count(score.name) == 1
        if score.best.true_positives:
            entries.append(f"{score.name if is_plain and score.name else score.class_id}={score.best.threshold:.3f}")
    return shlex.quote(",".join(entries)) if entries else ""


def _class_row(score: "ClassScore") -> list[str]:
    ap = "-" if score.ap is None else f"{score.ap:.3f}"
    values = (score.at_conf.precision, score.at_conf.recall, score.best.f1, score.best.threshold)
    return [printable(score.name), str(score.truths), ap, *(f"{value:.3f}" for value in values)]


def _describe(point: "OperatingPoint") -> str:
    return f"{point.threshold:.3f}: precision {point.precision:.3f}, recall {point.recall:.3f}, F1 {point.f1:.3f}"


def _map_lines(evaluation: "Evaluation") -> list[str]:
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


def _common_confusions(evaluation: "Evaluation") -> str:
    names = [printable(score.name) for score in evaluation.classes]
    counts = Counter(
        {
            f"{names[true]} detected as {names[found]}": count
            for true, row in enumerate(evaluation.confusion[:-1, :-1].tolist())
            for found, count in enumerate(row)
            if count and true != found
        }
    )
    return ", ".join(f"{pair} ({count})" for pair, count in counts.most_common(_CONFUSIONS_SHOWN))
