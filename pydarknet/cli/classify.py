from contextlib import closing
from typing import Any

import click

from pydarknet.cli.options import file_options, format_option, model_option, run_options


@click.command()
@click.argument("patterns", metavar="SOURCE...", nargs=-1, required=True)
@model_option(default=None)
@file_options
@click.option("--top", type=click.IntRange(min=1), default=5, show_default=True, help="How many classes to list.")
@format_option("table", "jsonl")
@run_options
def classify(patterns: tuple[str, ...], top: int, style: str, threads: int | None, **model: Any) -> None:
    """Rank the classes of images with a classification model."""
    from pydarknet.batch.formats import FORMATS
    from pydarknet.batch.job import ClassifyJob
    from pydarknet.batch.pipeline import ordered_map
    from pydarknet.batch.run import share_cores
    from pydarknet.batch.sources import Sources
    from pydarknet.classifier import Classifier
    from pydarknet.cli.results import Printer

    sources = Sources(patterns, videos=False)
    cores = share_cores(sources, threads)
    classifier = Classifier(**model, threads=cores.threads)
    with closing(ordered_map(ClassifyJob(classifier, top), sources, cores.workers)) as outcomes:
        raise SystemExit(Printer(FORMATS[style](classifier.names), sources).print(outcomes))
