from pathlib import Path
from typing import Any

import click

from pydarknet.cli.options import file_options, format_option, model_option, run_options
from pydarknet.errors import ArgumentError


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@model_option()
@file_options
@click.option(
    "--conf", type=click.FloatRange(0, 1), default=0.25, show_default=True, help="Keep boxes that score above this."
)
@click.option(
    "--nms",
    type=click.FloatRange(0, 1),
    default=0.45,
    show_default=True,
    help="Overlap above which the weaker box goes; 0 keeps all.",
)
@click.option("--classes", metavar="A,B", help="Keep only these classes, by name or id.")
@click.option("--agnostic-nms", is_flag=True, help="Let boxes of different classes suppress each other.")
@format_option("table", "jsonl")
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="predictions",
    show_default=True,
    help="Where pictures go.",
)
@click.option("--save", type=click.Choice(["images", "none"]), default="images", show_default=True)
@run_options
def detect(
    sources: tuple[str, ...],
    conf: float,
    nms: float,
    classes: str | None,
    agnostic_nms: bool,
    style: str,
    out: Path,
    save: str,
    **model: Any,
) -> None:
    """Find objects in images and folders of images."""
    from pydarknet.batch.job import DetectJob
    from pydarknet.batch.sources import find_images
    from pydarknet.cli.results import print_outcomes
    from pydarknet.detector import Detector

    detector = Detector(**model)
    try:
        wanted = None if classes is None else detector._class_ids(name.strip() for name in classes.split(","))
    except ArgumentError as error:
        raise click.BadParameter(str(error), param_hint="--classes") from error
    job = DetectJob(detector, conf, nms, wanted, agnostic_nms, out if save == "images" else None)
    print_outcomes(map(job, find_images(sources, out)), style, out)
