import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.options import file_options, format_option
from pydarknet.cli.tables import table
from pydarknet.support.text import printable

if TYPE_CHECKING:
    from pydarknet.diagnose.datasets import Census


@click.command()
@click.argument("targets", metavar="CFG|DATASET|FOLDER...", nargs=-1, required=True)
@file_options
@format_option("text", "json")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def validate(targets: tuple[str, ...], style: str, strict: bool, **files: Any) -> None:
    """Explain everything that is wrong with a model's files, or with a data set."""
    from pydarknet.cli.layers import summary
    from pydarknet.diagnose.validation import cfgs_in, examine, examine_dataset, given_names, is_dataset
    from pydarknet.models.load import ModelSpec
    from pydarknet.support.diagnostics import folded

    diagnostics = []
    for cfg in (cfg for target in targets for cfg in cfgs_in(target)):
        verdict = examine(ModelSpec(cfg, **files))
        diagnostics += verdict.diagnostics
        if style == "text":
            for diagnostic in folded(verdict.diagnostics):
                click.echo(diagnostic)
            if verdict.architecture:
                click.echo(f"{cfg}: {summary(verdict.architecture)}")
        if verdict.architecture and not verdict.weights:
            click.echo(f"{cfg}: no weights were found, so none were checked. Name them with --weights.", err=True)
    counts = {}
    for target in filter(is_dataset, targets):
        census = examine_dataset(target, given_names(files["names"]))
        diagnostics += census.diagnostics
        counts[target] = {split: asdict(each) for split, each in census.splits.items()}
        if style == "text":
            for diagnostic in folded(census.diagnostics):
                click.echo(diagnostic)
            if census.splits:
                click.echo(f"{target}:\n{_counts_table(census)}")
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    warnings = len(diagnostics) - errors
    if style == "json":
        click.echo(
            json.dumps(
                {"diagnostics": [*map(asdict, diagnostics)]} | ({"datasets": counts} if counts else {}), indent=2
            )
        )
    elif diagnostics:
        click.echo(f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}", err=True)
    if errors or (strict and warnings):
        raise SystemExit(1)


def _counts_table(census: "Census") -> str:
    splits = census.splits.values()
    names = dict.fromkeys(name for split in splits for name in split.boxes)
    rows = [[printable(name), *(str(split.boxes.get(name, 0)) for split in splits)] for name in names]
    images = ["(images)", *(str(split.images) for split in splits)]
    return table(("class", *(f">{split}" for split in census.splits)), [*rows, images])
