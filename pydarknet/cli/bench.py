import json
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.console import log
from pydarknet.cli.options import common_options, file_options, format_option, model_option, resize_option
from pydarknet.errors import DarknetError

if TYPE_CHECKING:
    from pydarknet.diagnose.trials import Model, Trial
    from pydarknet.support.arrays import Image

_MOST_PICTURES = 32


@click.command()
@click.argument("patterns", metavar="[IMAGE]...", nargs=-1)
@model_option()
@file_options
@click.option(
    "--seconds", type=click.IntRange(0, 3600), default=2, show_default=True, help="To time each precision for."
)
@format_option("table", "json")
@resize_option
@common_options
def bench(
    patterns: tuple[str, ...], seconds: int, style: str, threads: int | None, letterbox: bool | None, **given: Any
) -> None:
    """Show what each precision costs and changes on this machine.

    Give some of your own images, or a folder of them, to see how far their boxes move.
    """
    from pydarknet.classifier import Classifier
    from pydarknet.detector import Detector
    from pydarknet.diagnose.trials import compare, stand_in_picture
    from pydarknet.models.load import ModelSpec, load_model
    from pydarknet.support.system import usable_threads

    resize = given.pop("resize")
    pictures = _read_pictures(patterns) if patterns else [stand_in_picture()]
    kind = Detector if load_model(ModelSpec(**given)).architecture.heads else Classifier

    def load(precision: str) -> "Model":
        return kind(**given, letterbox=letterbox, threads=threads, precision=precision, resize=resize)

    log.info("Timing each precision on %d threads.", usable_threads(threads))
    trials = compare(load, pictures, seconds, letterbox)
    click.echo(_as_json(trials) if style == "json" else _as_table(trials, with_boxes=bool(patterns)))
    if not patterns:
        log.info("That was a made-up picture. Give some of your own to see how far their answers move.")


def _read_pictures(patterns: tuple[str, ...]) -> list["Image"]:
    from pydarknet.data.sources import Sources
    from pydarknet.media.images import load_image

    items = [*islice(Sources(patterns, videos=False), _MOST_PICTURES + 1)]
    if not items:
        raise DarknetError("there are no images on stdin.")
    if len(items) > _MOST_PICTURES:
        log.info("Using the first %d images.", _MOST_PICTURES)
    for item in items:
        if item.problem:
            raise DarknetError(item.problem)
    return [load_image(item.source) for item in items[:_MOST_PICTURES]]


def _as_json(trials: list["Trial"]) -> str:
    return json.dumps([asdict(trial) for trial in trials], indent=2)


def _as_table(trials: list["Trial"], with_boxes: bool) -> str:
    from pydarknet.cli.tables import table

    headings = ["precision", ">ms", ">speed-up", ">MB", ">error"]
    if with_boxes and trials[0].movement:
        headings += [">boxes", ">lost", ">gained", ">moved (px)", ">moved (conf)"]
    rows = []
    for trial in trials:
        row = [trial.precision, f"{1000 * trial.seconds:.2f}", f"{trial.speed_up:.2f}", f"{trial.memory / 1e6:.0f}"]
        row.append(f"{trial.error:.1e}" if trial.error else "0")
        if with_boxes and (moved := trial.movement):
            row += [
                str(moved.boxes),
                str(moved.lost),
                str(moved.gained),
                f"{moved.pixels:.2f}",
                f"{moved.confidence:.4f}",
            ]
        rows.append(row)
    return table(headings, rows)
