import json
from dataclasses import asdict
from typing import Any

import click

from pydarknet.cli.options import file_options, format_option


@click.command()
@click.argument("targets", metavar="CFG|FOLDER...", nargs=-1, required=True)
@file_options
@format_option("text", "json")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def validate(targets: tuple[str, ...], style: str, strict: bool, **files: Any) -> None:
    """Explain everything that is wrong with a model's files."""
    from pydarknet.cli.layers import summary
    from pydarknet.diagnose.validation import cfgs_in, examine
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
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    warnings = len(diagnostics) - errors
    if style == "json":
        click.echo(json.dumps({"diagnostics": [*map(asdict, diagnostics)]}, indent=2))
    elif diagnostics:
        click.echo(f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}", err=True)
    if errors or (strict and warnings):
        raise SystemExit(1)
