import json
from typing import Any

import click

from pydarknet.cli.options import common_options, format_option, model_option, size_option


@click.command()
@click.argument("dataset")
@model_option()
@size_option
@format_option("text", "json")
@common_options
def anchors(dataset: str, model: str, style: str, **given: Any) -> None:
    """Fit a model's anchors and masks to the boxes of a data set.

    The command prints new lines for each [yolo] section of the cfg, and the mean IoU of the boxes with the new and the
    old anchors. It changes no files. DATASET has the same formats as for `train`, and only its training split is used.
    """
    from pydarknet.models.locate import locate
    from pydarknet.train.data.examples import read_examples
    from pydarknet.train.plan.planner import anchors_for, checked_architecture
    from pydarknet.train.settings import Settings

    settings = Settings(**given)
    files = locate(model, find_weights=False)
    architecture = checked_architecture(files, settings)
    _, examples, _ = read_examples(dataset, files, architecture, settings, validates=False)
    fitted = anchors_for(architecture, examples, settings.letterbox)
    if style == "json":
        fits = {"iou": fitted.fit, "cfg_iou": fitted.cfg_fit}
        click.echo(json.dumps({"size": architecture.size, "anchors": fitted.sizes, "masks": fitted.masks} | fits))
        return
    for layer in fitted.masks:
        click.echo(f"# [yolo] at line {architecture.layers[layer].section.place.line}")
        click.echo("".join(f"{key}={value}\n" for key, value in fitted.keys_of(layer).items()))
    size = "x".join(map(str, architecture.size))
    click.echo(
        f"# At {size}, the mean IoU of a box with its best anchor is {fitted.fit:.3f}. "
        f"With the cfg's anchors, it is {fitted.cfg_fit:.3f}."
    )
