import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.console import log
from pydarknet.cli.options import file_options, format_option, fraction_option, model_option, run_options
from pydarknet.support.text import printable

if TYPE_CHECKING:
    from pydarknet.evaluate.scores import Evaluation, OperatingPoint

_CONFUSIONS_SHOWN = 5


@click.command("eval")
@click.argument("dataset")
@model_option()
@file_options
@click.option("--protocol", type=click.Choice(["darknet", "coco"]), default="darknet", show_default=True)
@click.option(
    "--split", type=click.Choice(["train", "valid", "test"]), help="Default: valid, or all if it has no splits."
)
@click.option("--classes", metavar="A,B", help="Score only these classes, by name or id.")
@fraction_option("--iou", 0.5, "Overlap above which a box is right.")
@click.option(
    "--points",
    type=click.IntRange(0, 10_000),
    default=0,
    show_default=True,
    help="Recall points in Darknet's protocol, such as 11 or 101; 0 takes the whole area.",
)
@fraction_option("--conf", 0.25, "The threshold for precision, recall, F1 and confusions.")
@click.option("--flip", is_flag=True, help="Average with the mirrored image.")
@click.option(
    "-o", "--out", type=click.Path(file_okay=False, path_type=Path), help="Write report.html and plots to this folder."
)
@format_option("table", "json")
@run_options
def evaluate(dataset: str, classes: str | None, out: Path | None, style: str, **given: Any) -> None:
    """Measure mean average precision, and show where a model goes wrong.

    DATASET is a folder with YOLO, Pascal VOC or COCO labels, a .data file, a list of images, a YOLO .yaml or a COCO
    .json.
    """
    from pydarknet.detector import Detector
    from pydarknet.evaluate import run
    from pydarknet.support.ownership import OwnFile

    page = OwnFile(out / "report.html") if out else None
    if page:
        page.claim()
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

    def describe(point: "OperatingPoint") -> str:
        return (
            f"conf {point.threshold:.3f}: precision {point.precision:.3f}, recall {point.recall:.3f}, F1 {point.f1:.3f}"
        )

    shown = [score for score in evaluation.classes if score.truths or score.at_conf.false_positives]
    rows = [
        [printable(score.name), str(score.truths), "-" if score.ap is None else f"{score.ap:.3f}"]
        + [
            f"{value:.3f}"
            for value in (score.at_conf.precision, score.at_conf.recall, score.best.f1, score.best.threshold)
        ]
        for score in shown
    ]
    lines = [table(("class", ">truths", ">AP", ">precision", ">recall", ">best F1", ">at conf"), rows), ""]
    lines += _confusions(evaluation)
    lines += [f"At {describe(evaluation.at_conf)}", f"Best F1 at {describe(evaluation.best)}"]
    if evaluation.protocol == "coco":
        return "\n".join([*lines, ", ".join(f"{name} {value:.4f}" for name, value in evaluation.summary.items())])
    if empty := sum(not score.truths for score in evaluation.classes):
        lines.append(f"{empty} of {len(evaluation.classes)} classes have no truths, and count as 0, as in Darknet.")
        lines.append(f"Over the {len(evaluation.classes) - empty} that have some, mAP is {evaluation.map_present:.6f}")
    return "\n".join(
        [*lines, f"mAP@{evaluation.criteria.iou:.2f} = {evaluation.map:.6f} on {evaluation.images} images"]
    )


def _confusions(evaluation: "Evaluation") -> list[str]:
    names = [printable(score.name) for score in evaluation.classes]
    counts = Counter(
        {
            f"{names[true]} as {names[found]}": count
            for true, row in enumerate(evaluation.confusion[:-1, :-1].tolist())
            for found, count in enumerate(row)
            if count and true != found
        }
    )
    commonest = ", ".join(f"{pair} ({count})" for pair, count in counts.most_common(_CONFUSIONS_SHOWN))
    return [f"Mistaken: {commonest}"] if counts else []
