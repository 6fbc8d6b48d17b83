"""What `detect` and `track` share: their options, and the job that those describe."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from pydarknet.cli.console import log
from pydarknet.cli.options import (
    Command,
    NumberRange,
    file_options,
    fraction_option,
    model_option,
    parse_size,
    together,
)
from pydarknet.errors import ArgumentError
from pydarknet.models.zoo import ZOO

if TYPE_CHECKING:
    from pydarknet.data.sources import Item, Sources
    from pydarknet.detector import Detector
    from pydarknet.pipeline.detecting import DetectStage
    from pydarknet.pipeline.records import Outcomes, Record
    from pydarknet.pipeline.rendering import RenderStage
    from pydarknet.pipeline.run import Run

_SAVABLE = ("images", "labels", "crops", "coco", "voc", "results")


def _parse_save(_context: click.Context, _option: click.Parameter, text: str) -> frozenset[str]:
    kinds = frozenset(kind.strip() for kind in text.split(","))
    if kinds == {"none"}:
        return frozenset()
    if not kinds.issubset(_SAVABLE):
        raise click.BadParameter(f"write any of {','.join(_SAVABLE)} with commas between, or none.")
    return kinds | {"results"}


def finding_options(conf: float) -> Callable[[Command], Command]:
    return together(
        click.argument("patterns", metavar="SOURCE...", nargs=-1, required=True),
        model_option(),
        file_options,
        fraction_option("--conf", conf, "Keep boxes that score above this."),
        fraction_option("--nms", 0.45, "Overlap above which the weaker box goes; 0 keeps all."),
        click.option("--classes", metavar="A,B", help="Keep only these classes, by name or id."),
        click.option("--agnostic-nms", is_flag=True, help="Let boxes of different classes suppress each other."),
        click.option("--flip", is_flag=True, help="Average with the mirror image, at twice the cost."),
        click.option("--autocontrast", is_flag=True, help="Stretch each picture's values, as thermal ones need."),
        click.option("--tile", is_flag=True, help="Also look at overlapping tiles, for small objects in large images."),
        fraction_option("--tile-overlap", 0.2, "The share of a tile that its neighbour covers too.", most=0.9),
        click.option(
            "--tile-size", metavar="WxH", callback=parse_size, help="In image pixels. Default: the network's size."
        ),
        click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Look at each Nth frame."),
        click.option("--reconnect", is_flag=True, help="Wait for a camera or stream that drops or stalls."),
    )


def saving_options(command: Command) -> Command:
    return together(
        click.option(
            "-o",
            "--out",
            type=click.Path(file_okay=False, path_type=Path),
            default="predictions",
            show_default=True,
            help="The output folder.",
        ),
        click.option(
            "--save",
            metavar="A,B",
            default="images",
            show_default=True,
            callback=_parse_save,
            help="Any of images, labels, crops, coco and voc; results for results.jsonl alone; or none.",
        ),
        click.option(
            "--segment",
            type=NumberRange(1, 86_400),
            default=600,
            show_default=True,
            metavar="SECONDS",
            help="The length of each file of a live source's recording.",
        ),
        click.option("--line-width", type=click.IntRange(1, 1000), metavar="N", help="Default: to suit the picture."),
        click.option("--hide-labels", is_flag=True, help="Draw boxes without names and scores."),
        click.option("--resume", is_flag=True, help="Carry on from the results in the output folder."),
        click.option("--show", is_flag=True, help="Show each picture in a window. Any key goes on; q stops."),
    )(command)


def check_usage(context: click.Context) -> None:
    given = context.params
    if given["resume"] and not given["save"]:
        raise click.UsageError("--resume needs results.jsonl, which --save none does not keep. Use --save results.")
    if not given["tile"] and (
        given["tile_size"] or context.get_parameter_source("tile_overlap") != ParameterSource.DEFAULT
    ):
        raise click.UsageError("--tile-size and --tile-overlap need --tile.")


def plan_run(sources: "Sources", given: dict[str, Any]) -> tuple["Run", Callable[[], "Record"]]:
    """Load the model. Returns the run, and a way to get the settings that its journal needs."""
    from pydarknet.detector import Detector
    from pydarknet.models.locate import locate
    from pydarknet.pipeline.cores import share_cores, workers_for
    from pydarknet.pipeline.job import DetectJob, VideoOptions
    from pydarknet.pipeline.run import Run

    cores = share_cores(given["threads"], sources.most_at_once)
    model = _model_of_run(given["model"], given["out"]) if given["resume"] else given["model"]
    files = locate(model, given["weights"])
    keys = ("names", "data", "size", "allow_long_weights", "letterbox", "backend", "precision", "resize")
    settings = {key: given[key] for key in keys}
    detector = Detector(model if files.zoo else files.cfg, files.weights, threads=cores.threads, **settings)
    video = VideoOptions(given["every"], given["reconnect"], given["segment"])
    job = DetectJob(_detect_stage(detector, given), _render_stage(given), video)
    return Run(job, workers_for(detector.network, cores)), lambda: job.settings(files)


def start_run(run: "Run", items: Iterable["Item"], stack: ExitStack) -> "Outcomes":
    from pydarknet.pipeline.annotations import write_coco
    from pydarknet.pipeline.showing import shown
    from pydarknet.support.ownership import OwnFile

    outputs = run.job.render.outputs
    if "coco" in outputs.kinds:
        document = OwnFile(outputs.folder / "annotations.json")
        document.claim()
        stack.callback(lambda: write_coco(document, run.journal.records, run.job.detect.detector.names))
    outcomes = stack.enter_context(closing(run.outcomes(items)))
    return stack.enter_context(closing(shown(outcomes))) if run.job.render.show else outcomes


def _model_of_run(model: str, folder: Path) -> str:
    """A run that was begun with the bundled model's first version goes on with that."""
    from pydarknet.models.history import cfg_identity
    from pydarknet.pipeline.run_state import stored_setting

    first = ZOO.get(f"{model}-v1")
    return first.name if first and stored_setting(folder, "cfg") == cfg_identity(first.cfg) else model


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


def _render_stage(given: dict[str, Any]) -> "RenderStage":
    from pydarknet.media.window import why_no_window
    from pydarknet.pipeline.outputs import Outputs
    from pydarknet.pipeline.rendering import RenderStage

    show = given["show"]
    if show and (reason := why_no_window()):
        log.warning("warning: --show cannot open a window: %s.", reason)
        show = False
    return RenderStage(
        Outputs(given["out"], given["save"]), given["line_width"], given["hide_labels"], show, given["autocontrast"]
    )
