from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from pydarknet.cli.console import log
from pydarknet.cli.options import Command, file_options, format_option, model_option, parse_size, run_options
from pydarknet.errors import ArgumentError

if TYPE_CHECKING:
    from pydarknet.detector import Detector
    from pydarknet.models.locate import ModelFiles
    from pydarknet.pipeline.detecting import DetectStage
    from pydarknet.pipeline.rendering import RenderStage

_SAVABLE = ("images", "labels", "crops", "results")


def _parse_save(_context: click.Context, _option: click.Parameter, text: str) -> frozenset[str]:
    kinds = frozenset(kind.strip() for kind in text.split(","))
    if kinds == {"none"}:
        return frozenset()
    if not kinds.issubset(_SAVABLE):
        raise click.BadParameter(f"write any of {','.join(_SAVABLE)} with commas between, or none.")
    return kinds | {"results"}


def _refuse_nan(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if value != value:
        raise click.BadParameter("nan is not a number.")
    return value


def _fraction(name: str, default: float, description: str, most: float = 1) -> Callable[[Command], Command]:
    return click.option(
        name, type=click.FloatRange(0, most), default=default, callback=_refuse_nan, show_default=True, help=description
    )


@click.command()
@click.argument("patterns", metavar="SOURCE...", nargs=-1, required=True)
@model_option()
@file_options
@_fraction("--conf", 0.25, "Keep boxes that score above this.")
@_fraction("--nms", 0.45, "Overlap above which the weaker box goes; 0 keeps all.")
@click.option("--classes", metavar="A,B", help="Keep only these classes, by name or id.")
@click.option("--agnostic-nms", is_flag=True, help="Let boxes of different classes suppress each other.")
@click.option("--flip", is_flag=True, help="Average with the mirror image, at twice the cost.")
@click.option("--autocontrast", is_flag=True, help="Stretch each picture's values, as thermal and 12-bit ones need.")
@click.option("--tile", is_flag=True, help="Also look at overlapping tiles, for small objects in large images.")
@_fraction("--tile-overlap", 0.2, "The share of a tile that its neighbour covers too.", most=0.9)
@click.option("--tile-size", metavar="WxH", callback=parse_size, help="In image pixels. Default: the network's size.")
@format_option("table", "jsonl", "csv", "coco", "darknet-json")
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="predictions",
    show_default=True,
    help="The output folder.",
)
@click.option(
    "--save",
    metavar="A,B",
    default="images",
    show_default=True,
    callback=_parse_save,
    help="Any of images, labels and crops, each with results.jsonl; results for that alone; or none.",
)
@click.option("--line-width", type=click.IntRange(1, 1000), metavar="N", help="Default: to suit the picture.")
@click.option("--hide-labels", is_flag=True, help="Draw boxes without names and scores.")
@click.option("--resume", is_flag=True, help="Carry on from the results in the output folder.")
@click.option("--show", is_flag=True, help="Show each picture in a window. Any key goes on; q stops.")
@click.option("--ray", "cluster", metavar="ADDRESS|local", help="Run on a Ray cluster, or on one started here.")
@run_options
def detect(patterns: tuple[str, ...], style: str, out: Path, threads: int | None, **given: Any) -> None:
    """Find objects in images and video.

    A SOURCE is an image, a video, a folder, a glob, a .txt list of paths, - for paths on stdin, a camera number or a
    stream URL.
    """
    _check_usage(click.get_current_context())

    from pydarknet.cli.printer import Printer
    from pydarknet.data.sources import Sources
    from pydarknet.models.locate import locate
    from pydarknet.pipeline.cluster import open_cluster
    from pydarknet.pipeline.cores import share_cores, workers_for
    from pydarknet.pipeline.formats import FORMATS
    from pydarknet.pipeline.job import DetectJob
    from pydarknet.pipeline.journal import Journal, open_journal
    from pydarknet.pipeline.run import Run
    from pydarknet.pipeline.showing import shown

    sources = Sources(patterns, out)
    cores = share_cores(threads, sources.come_singly)
    files = locate(given["model"], given["weights"])
    detector = _load_detector(files, cores.threads, given)
    job = DetectJob(_detect_stage(detector, given), _render_stage(out, given))
    printer = Printer(FORMATS[style](detector.names), sources, out if given["save"] else None)
    with ExitStack() as stack:
        remote = stack.enter_context(open_cluster(given["cluster"], threads)) if given["cluster"] else None
        journal = Journal()
        if given["save"]:
            journal = stack.enter_context(open_journal(out, job.settings(files), given["resume"], sources.root))
        run = Run(job, workers_for(detector.network, cores), journal, remote=remote)
        outcomes = stack.enter_context(closing(run.outcomes(sources)))
        if job.render.show:
            outcomes = stack.enter_context(closing(shown(outcomes)))
        raise SystemExit(printer.print(outcomes))


def _load_detector(files: "ModelFiles", threads: int, given: dict[str, Any]) -> "Detector":
    from pydarknet.detector import Detector

    keys = ("names", "data", "size", "allow_long_weights", "letterbox", "backend", "precision")
    settings = {key: given[key] for key in keys}
    return Detector(given["model"] if files.zoo else files.cfg, files.weights, threads=threads, **settings)


def _detect_stage(detector: "Detector", given: dict[str, Any]) -> "DetectStage":
    from pydarknet.pipeline.detecting import DetectOptions, DetectStage
    from pydarknet.vision.tiling import Tiling

    classes = None
    if given["classes"] is not None:
        try:
            classes = detector.class_ids(name.strip() for name in given["classes"].split(","))
        except ArgumentError as error:
            raise click.BadParameter(str(error), param_hint="--classes") from error
    tiling = Tiling(given["tile_size"] or detector.network.size, given["tile_overlap"]) if given["tile"] else None
    settings = {key: given[key] for key in ("conf", "nms", "agnostic_nms", "flip", "autocontrast")}
    return DetectStage(detector, DetectOptions(classes=classes, tiling=tiling, **settings))


def _render_stage(out: Path, given: dict[str, Any]) -> "RenderStage":
    from pydarknet.media.window import why_no_window
    from pydarknet.pipeline.outputs import Outputs
    from pydarknet.pipeline.rendering import RenderStage

    show = given["show"]
    if show and (reason := why_no_window()):
        log.warning("warning: --show cannot open a window: %s.", reason)
        show = False
    return RenderStage(
        Outputs(out, given["save"]), given["line_width"], given["hide_labels"], show, given["autocontrast"]
    )


def _check_usage(context: click.Context) -> None:
    given = context.params
    if given["resume"] and not given["save"]:
        raise click.UsageError("--resume needs results.jsonl, which --save none does not keep. Use --save results.")
    if given["show"] and given["cluster"]:
        raise click.UsageError("--show cannot be used with --ray.")
    if not given["tile"] and (
        given["tile_size"] or context.get_parameter_source("tile_overlap") != ParameterSource.DEFAULT
    ):
        raise click.UsageError("--tile-size and --tile-overlap need --tile.")
