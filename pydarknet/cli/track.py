import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click

from pydarknet.cli.detecting import check_usage, finding_options, plan_run, saving_options, start_run
from pydarknet.cli.options import NumberRange, format_option, run_options
from pydarknet.cli.tables import table
from pydarknet.support.text import printable

_NUMBER = r"\s*-?[0-9]{1,6}(\.[0-9]+)?\s*"


def _parse_places(_context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[Any]]:
    """The points of each line or zone, by its name."""
    places: dict[str, list[Any]] = {}
    for text in texts:
        name, _, numbers = text.rpartition("=")
        if not (name and re.fullmatch(f"{_NUMBER}(,{_NUMBER})*", numbers)):
            raise click.BadParameter(f"write {option.metavar}, in pixels; got {text!r}.")
        values = [*map(float, numbers.split(","))]
        points = [*zip(values[::2], values[1::2], strict=False)]
        is_line = option.name == "lines"
        if len(values) % 2 or len({*points}) < (2 if is_line else 3) or (is_line and len(points) > 2):
            raise click.BadParameter(
                f"{name} needs an x and a y for {'two' if is_line else 'three or more'} different points."
            )
        if max(values) <= 1:
            raise click.BadParameter(f"{name} is in fractions of the picture. Give pixels.")
        if name in places:
            raise click.BadParameter(f"two are called {name}.")
        places[name] = points
    return places


@click.command()
@finding_options(conf=0.1)
@click.option(
    "--line",
    "lines",
    metavar="NAME=X1,Y1,X2,Y2",
    multiple=True,
    callback=_parse_places,
    help="Count crossings. For a line drawn downwards, 'in' is to the right; drawn rightwards, it is up.",
)
@click.option(
    "--zone",
    "zones",
    metavar="NAME=X1,Y1,X2,Y2,X3,Y3...",
    multiple=True,
    callback=_parse_places,
    help="Count visits to a polygon, and how long they last.",
)
@click.option(
    "--start-conf", type=NumberRange(0.01, 1), default=0.6, show_default=True, help="The score that begins a track."
)
@click.option(
    "--lost-seconds",
    type=NumberRange(0.01, 3600),
    default=2.0,
    show_default=True,
    help="How long an object may go unseen.",
)
@click.option(
    "--frame-rate", type=NumberRange(0.001, 1000), default=30.0, show_default=True, help="Of a folder of frames."
)
@format_option("table", "jsonl", "csv", "mot")
@saving_options
@run_options
def track(patterns: tuple[str, ...], style: str, **given: Any) -> None:
    """Follow objects through video, and count them.

    A SOURCE is a video, a folder of numbered frames, a camera number or a stream URL.
    """
    check_usage(click.get_current_context())

    from pydarknet.cli.printer import Printer
    from pydarknet.data.sources import Sources
    from pydarknet.pipeline.journal import open_journal
    from pydarknet.track.formats import TRACK_FORMATS
    from pydarknet.track.ledger import Ledger
    from pydarknet.track.places import Line, Places, Zone
    from pydarknet.track.sequences import as_frames
    from pydarknet.track.step import TrackingStep, TrackOptions
    from pydarknet.track.tracker import Tracker

    Tracker()  # before anything is replaced, in case its library is not installed
    lines = tuple(Line(name, *points) for name, points in given["lines"].items())
    places = Places(lines, tuple(Zone(name, tuple(points)) for name, points in given["zones"].items()))
    sources = Sources(patterns, given["out"], by_number=True)
    folder = given["out"] if given["save"] else None
    ledger = Ledger(places, folder)
    run, settings = plan_run(sources, given)
    options = TrackOptions(places, given["start_conf"], given["lost_seconds"], given["frame_rate"] / given["every"])
    step = TrackingStep(options, ledger.totals_of)
    printer = Printer(TRACK_FORMATS[style](run.job.detect.detector.names), sources, folder, given["every"])
    with ExitStack() as stack:
        if folder:
            opening = open_journal(
                folder, settings() | _settings(given), given["resume"], sources.root, may_share=False
            )
            run = replace(run, journal=stack.enter_context(opening))
        stack.enter_context(ledger.opened(run.journal.records()))
        outcomes = start_run(replace(run, steps=[step]), as_frames(sources, given["frame_rate"], given["every"]), stack)
        raise SystemExit(printer.print(ledger.entered(outcomes), lambda: _summary(ledger.report())))


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    places = {
        kind: {name: [[*point] for point in points] for name, points in given[f"{kind}s"].items()}
        for kind in ("line", "zone")
    }
    numbers = {key.replace("_", "-"): given[key] for key in ("start_conf", "lost_seconds", "frame_rate")}
    return {"command": "track"} | places | numbers


def _summary(report: dict[str, Any]) -> Iterator[str]:
    for source, totals in report.items():
        if len(report) > 1:
            yield printable(source)
        tracks = [[printable(name), str(count)] for name, count in totals["tracks"].items()]
        yield table(("class", ">tracks"), tracks) if tracks else "Nothing was tracked. Try a lower --start-conf."
        if totals["lines"]:
            yield table(("line", "class", ">in", ">out"), _rows(totals["lines"], "in", "out"))
        if totals["zones"]:
            rows = _rows(totals["zones"], "entered", "exited", "mean_dwell_seconds")
            yield table(("zone", "class", ">entered", ">exited", ">mean seconds"), rows)


def _rows(places: dict[str, Any], *keys: str) -> list[list[str]]:
    return [
        [printable(place), printable(name), *(str(round(counts.get(key, 0), 1)) for key in keys)]
        for place, classes in places.items()
        for name, counts in (classes or {"-": {}}).items()
    ]
