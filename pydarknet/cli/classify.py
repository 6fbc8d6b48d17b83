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
    from pydarknet.classifier import Classifier
    from pydarknet.cli.printer import Printer
    from pydarknet.data.sources import Sources
    from pydarknet.pipeline.classifying import ClassifyStage
    from pydarknet.pipeline.cores import share_cores
    from pydarknet.pipeline.formats import FORMATS
    from pydarknet.pipeline.parallel import ordered_map

    sources = Sources(patterns, videos=False)
    cores = share_cores(threads, sources.most_at_once)
    classifier = Classifier(**model, threads=cores.threads)
    with closing(ordered_map(ClassifyStage(classifier.classify, top), sources, cores.workers)) as outcomes:
        raise SystemExit(Printer(FORMATS[style](classifier.names), sources).print(outcomes))
