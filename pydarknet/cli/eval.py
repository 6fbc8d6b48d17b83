import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.console import log
from pydarknet.cli.options import file_options, format_option, model_option, run_options
from pydarknet.support.text import printable

if TYPE_CHECKING:
    from pydarknet.evaluate.scores import Evaluation, OperatingPoint


@click.command("eval")
@click.argument("dataset")
@model_option()
@file_options
@click.option("--protocol", type=click.Choice(["darknet", "coco"]), default="darknet", show_default=True)
@click.option(
    "--iou", type=click.FloatRange(0, 1), default=0.5, show_default=True, help="Overlap above which a box is right."
)
@click.option(
    "--points",
    type=click.IntRange(0, 10_000),
    default=0,
    show_default=True,
    help="Recall points in Darknet's protocol, such as 11 or 101; 0 takes the whole area.",
)
@click.option(
    "--conf",
    type=click.FloatRange(0, 1),
    default=0.25,
    show_default=True,
    help="The threshold for precision, recall and F1.",
)
@click.option("--flip", is_flag=True, help="Average with the mirrored image.")
@click.option(
    "-o", "--out", type=click.Path(file_okay=False, path_type=Path), help="Write precision-recall plots to this folder."
)
@format_option("table", "json")
@run_options
def evaluate(
    dataset: str,
    protocol: str,
    iou: float,
    points: int,
    conf: float,
    flip: bool,
    out: Path | None,
    style: str,
    threads: int | None,
    **model: Any,
) -> None:
    """Measure mean average precision.

    DATASET is a .data file, a list of images, a folder with YOLO labels, or a COCO .json.
    """
    from pydarknet.data.forms import open_dataset
    from pydarknet.detector import Detector
    from pydarknet.evaluate import run
    from pydarknet.pipeline.cores import share_cores, workers_for

    images = open_dataset(dataset, "valid")
    cores = share_cores(threads)
    detector = Detector(**model, threads=cores.threads)
    if images.names and detector.names == tuple(f"class_{index}" for index in range(len(images.names))):
        detector.names = tuple(images.names)
    options = run.EvalOptions(protocol, iou, points, conf, flip)
    evaluation = run.evaluate(detector, images, options, workers_for(detector.network, cores))
    click.echo(_as_json(evaluation) if style == "json" else _as_table(evaluation, iou))
    if out:
        from pydarknet.evaluate.plots import save_plots

        log.info("Saved %s", save_plots(evaluation, out))


def _as_json(evaluation: "Evaluation") -> str:
    classes = [
        {"class_id": score.class_id, "name": score.name, "truths": score.truths, "ap": score.ap}
        | asdict(score.at_conf)
        | {"best_f1": asdict(score.best)}
        for score in evaluation.classes
    ]
    totals = {"protocol": evaluation.protocol, "images": evaluation.images, **evaluation.summary}
    return json.dumps(
        totals | asdict(evaluation.at_conf) | {"best_f1": asdict(evaluation.best), "classes": classes}, indent=2
    )


def _as_table(evaluation: "Evaluation", iou: float) -> str:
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
    lines += [f"At {describe(evaluation.at_conf)}", f"Best F1 at {describe(evaluation.best)}"]
    if evaluation.protocol == "coco":
        return "\n".join([*lines, ", ".join(f"{name} {value:.4f}" for name, value in evaluation.summary.items())])
    if empty := sum(not score.truths for score in evaluation.classes):
        lines.append(f"{empty} of {len(evaluation.classes)} classes have no truths, and count as 0, as in Darknet.")
    return "\n".join([*lines, f"mAP@{iou:.2f} = {evaluation.summary['map']:.6f} on {evaluation.images} images"])
