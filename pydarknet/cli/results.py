"""Printing a run's outcomes as they come."""

from collections.abc import Iterable
from pathlib import Path

import click

from pydarknet.batch.job import Outcome
from pydarknet.batch.records import as_json, as_table
from pydarknet.cli.console import complain, log


def print_outcomes(outcomes: Iterable[Outcome], style: str, folder: Path | None = None) -> None:
    """Print each record and each problem, say where pictures went, and exit with 1 if anything failed."""
    saved, last, failed = 0, None, False
    for outcome in outcomes:
        if style == "jsonl":
            click.echo(as_json(outcome.record))
        elif "error" not in outcome.record:
            click.echo(as_table(outcome.record))
        if outcome.problem:
            complain(outcome.problem)
            failed = True
        if outcome.saved:
            saved, last = saved + 1, outcome.saved
    if saved:
        log.info("Saved %s", last if saved == 1 else f"{saved} pictures in {folder}")
    if failed:
        raise SystemExit(1)
