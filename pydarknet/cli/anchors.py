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
    """Fit a model's anchors and masks to the boxes of a data set's training split."""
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
        f"# Mean IoU of a box with its best anchor at {size}: {fitted.fit:.3f}; with the cfg's, {fitted.cfg_fit:.3f}"
    )
