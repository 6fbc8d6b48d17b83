from pathlib import Path
from typing import Any

import click

from pydarknet.cli.console import INTERRUPTED, log
from pydarknet.cli.options import NumberRange, common_options, model_option, size_option


@click.command()
@click.argument("dataset")
@model_option(default=None)
@click.option(
    "--weights",
    metavar="START",
    help="StartingModel from this file or zoo model: a backbone, or a whole model with any classes. Default: from scratch.",
)
@click.option("--names", metavar="FILE", help="Class names. Default: the data set's. The heads are resized to fit.")
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="Where the model and its checkpoints go.",
)
@click.option("--resume", is_flag=True, help="Go on with the run in that folder.")
@click.option(
    "--freeze", type=click.IntRange(min=0), default=0, metavar="N", help="Leave the first N layers as they are."
)
@click.option("--steps", type=click.IntRange(min=1), metavar="N", help="Fit the schedule into this many steps.")
@click.option(
    "--minutes", type=NumberRange(0, 1e6, min_open=True), metavar="N", help="Fit the schedule into this time."
)
@click.option("--patience", type=click.IntRange(min=1), metavar="N", help="Stop after N validations with no gain.")
@click.option("--batch", type=click.IntRange(min=1), metavar="N", help="Images a step.")
@click.option("--learning-rate", type=NumberRange(0, 1e3, min_open=True), metavar="R")
@click.option(
    "--anchors", type=click.Choice(["fit", "keep"]), help="Default: fit them if the cfg's suit the boxes badly."
)
@click.option(
    "--loss", type=click.Choice(["current", "2019"]), help="Darknet's loss of today (the default) or of 2019."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", show_default=True)
@size_option
@common_options
def train(dataset: str, model: str, out: Path, **settings: Any) -> None:
    """Train or fine-tune a [yolo] detector or a classifier.

    DATASET is as for `eval`. For a classifier, it holds a folder of images for each class.
    """
    if settings["steps"] and settings["minutes"]:
        raise click.UsageError("give --steps or --minutes, not both.")

    from pydarknet.train import train as run_training

    try:
        result = run_training(dataset, model, out, **settings)
    except KeyboardInterrupt:
        log.warning("Stopped. Add --resume to carry on.")
        raise SystemExit(INTERRUPTED) from None
    click.echo(result.weights)
    log.info("Use it with: -m %s", out)
