from typing import Any

import click

from pydarknet.cli.options import file_options, format_option, model_option, run_options


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@model_option(default=None)
@file_options
@click.option("--top", type=click.IntRange(min=1), default=5, show_default=True, help="How many classes to list.")
@format_option("table", "jsonl")
@run_options
def classify(sources: tuple[str, ...], top: int, style: str, **model: Any) -> None:
    """Rank the classes of images with a classification model."""
    from pydarknet.batch.job import ClassifyJob
    from pydarknet.batch.sources import find_images
    from pydarknet.classifier import Classifier
    from pydarknet.cli.results import print_outcomes

    print_outcomes(map(ClassifyJob(Classifier(**model), top), find_images(sources)), style)
