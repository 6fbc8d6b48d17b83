import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.options import file_options, format_option
from pydarknet.cli.tables import table
from pydarknet.support.diagnostics import merge_repeats
from pydarknet.support.text import plural, printable

if TYPE_CHECKING:
    from pydarknet.diagnose.dataset_validation import DatasetValidation
    from pydarknet.diagnose.validation import ModelValidation
    from pydarknet.support.reading import PathLike


@click.command()
@click.argument("targets", metavar="CFG|DATASET|FOLDER...", nargs=-1, required=True)
@file_options
@format_option("text", "json")
@click.option("--strict", is_flag=True, help="Exit with status 1 on warnings too. By default, only errors do that.")
@click.option(
    "--preview",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="Draw a data set's labels on up to 16 images of each split, and save those in this folder.",
)
def validate(targets: tuple[str, ...], style: str, strict: bool, preview: Path | None, **files: Any) -> None:
    """Find and explain the problems in a model or a data set.

    Give one or more cfg files, zoo names, data sets, or folders that hold them. A model is checked with the weights
    and class names that are given or found beside it. Nothing is run or downloaded. For a data set, every label and
    image is read, and the boxes of each class are counted. The exit status is 1 if there is an error.

    With --data, the labels of the images that the .data file lists are checked too. With --names, a data set's classes
    are checked against those names.

    \b
    Examples:
      pydarknet validate my.cfg --weights my_best.weights
      pydarknet validate my-dataset/ --names my.names --preview labelled/
    """
    from pydarknet.diagnose.validation import find_contents

    contents = [(target, find_contents(target)) for target in targets]
    if preview and sum(found.is_dataset for _, found in contents) != 1:
        raise click.UsageError("--preview needs exactly one data set.")
    diagnostics = []
    for _, found in contents:
        for model in found.models:
            diagnostics += _check_model(model, files, style).diagnostics
    counts = {}
    for target, found in contents:
        if found.is_dataset:
            result = _check_dataset(target, files["names"], style, preview)
            diagnostics += result.diagnostics
            counts[target] = {split: asdict(each) for split, each in result.splits.items()}
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    warnings = len(diagnostics) - errors
    if style == "json":
        document: dict[str, Any] = {"diagnostics": [*map(asdict, diagnostics)]}
        if counts:
            document["datasets"] = counts
        click.echo(json.dumps(document, indent=2))
    elif diagnostics:
        click.echo(f"{plural(errors, 'error')}, {plural(warnings, 'warning')}", err=True)
    if errors or (strict and warnings):
        raise SystemExit(1)


def _check_model(model: "PathLike", files: dict[str, Any], style: str) -> "ModelValidation":
    from pydarknet.diagnose.validation import examine, model_summary
    from pydarknet.models.load import ModelSpec

    result = examine(ModelSpec(model, **files))
    if style == "text":
        for diagnostic in merge_repeats(result.diagnostics):
            click.echo(diagnostic)
        if result.architecture:
            click.echo(f"{model}: {model_summary(result.architecture)}")
    if result.architecture and not result.weights:
        click.echo(f"{model}: No weights were found, so none were checked. Give their path with --weights.", err=True)
    return result


def _check_dataset(target: str, names: str | None, style: str, preview: Path | None) -> "DatasetValidation":
    from pydarknet.diagnose.dataset_validation import validate_dataset
    from pydarknet.diagnose.validation import given_names

    result = validate_dataset(target, given_names(names), preview)
    if style == "text":
        for diagnostic in merge_repeats(result.diagnostics):
            click.echo(diagnostic)
        if result.splits:
            click.echo(f"{target}:\n{_counts_table(result)}")
    if result.previews:
        click.echo(f"Saved {plural(len(result.previews), 'image')} with labels in {preview}", err=True)
    return result


def _counts_table(result: "DatasetValidation") -> str:
    splits = result.splits.values()
    names = dict.fromkeys(name for split in splits for name in split.boxes)
    rows = [[printable(name), *(str(split.boxes.get(name, 0)) for split in splits)] for name in names]
    images = ["(images)", *(str(split.images) for split in splits)]
    empty = ["(images with no objects)", *(str(split.empty_images) for split in splits)]
    return table(("class", *(f">{split}" for split in result.splits)), [*rows, images, empty])
