import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.console import INTERRUPTED, complain, log
from pydarknet.cli.darknet_forms import DarknetCommand, DarknetGroup
from pydarknet.errors import DarknetError, ImageError

if TYPE_CHECKING:
    from pydarknet.detector import Detector

_SHARE = click.FloatRange(0, 1)

detector = DarknetGroup("detector", help="Darknet's test, map, valid, demo, train and calc_anchors, with its flags.")
classifier = DarknetGroup("classifier", help="Darknet's `classifier predict`.")
_subcommand = detector.verb("data", "cfg", "weights")


class _Failures(list[ImageError]):
    """Reports each bad image at once, and ends with exit code 1 if there was any."""

    def add(self, error: ImageError) -> None:
        complain(str(error))
        self.append(error)

    def exit_if_any(self) -> None:
        if self:
            raise SystemExit(1)


def _load(cfg: str, data: str, **settings: Any) -> "Detector":
    """With no `data`, as in `darknet detect`, a model of 80 classes with no names beside it gets COCO's."""
    from pydarknet.darknet.names import read_names
    from pydarknet.data.classes import are_placeholders
    from pydarknet.detector import Detector
    from pydarknet.models.zoo import DEFAULT_MODEL, ZOO

    loaded = Detector(cfg, data=data or None, **settings)
    coco = read_names(ZOO[DEFAULT_MODEL].names)
    if not data and len(loaded.names) == len(coco) and are_placeholders(loaded.names):
        loaded.names = tuple(coco)
    return loaded


def _ask_for_paths() -> Iterator[str]:
    from pydarknet.data.lists import decode_path

    while True:
        click.echo("Enter Image Path: ", nl=False)
        if not (line := sys.stdin.buffer.readline()):
            return
        if path := decode_path(line).rstrip("\r\n").removeprefix("\ufeff"):
            yield path


@_subcommand
@click.argument("image", required=False)
@click.option("-thresh", type=_SHARE, default=0.25, show_default=True, help="Keep boxes that score above this.")
@click.option("-ext_output", is_flag=True, help="Print each box's position.")
@click.option("-letter_box", is_flag=True, help="Keep the image's proportions, whatever the cfg says.")
@click.option("-out", type=click.Path(dir_okay=False, path_type=Path), help="Write every image's boxes as JSON.")
@click.option("-save_labels", is_flag=True, help="Write each image's boxes as labels. Existing labels are kept.")
def _test(
    image: str | None,
    thresh: float,
    ext_output: bool,
    letter_box: bool,
    out: Path | None,
    save_labels: bool,
    **model: Any,
) -> None:
    """Find objects in IMAGE, or in each path on stdin, and draw predictions.jpg."""
    from pydarknet.compat.binary.detector_test import ImageReporter

    failures = _Failures()
    with ImageReporter(_load(**model, letterbox=letter_box or None), thresh, ext_output, save_labels, out) as reporter:
        for path in _ask_for_paths() if image is None else [image]:
            try:
                click.echo(reporter.report(path), nl=False)
            except ImageError as error:
                failures.add(error)
    failures.exit_if_any()


@_subcommand
@click.option("-thresh", type=_SHARE, default=0.25, show_default=True, help="The score above which TP and FP count.")
@click.option("-iou_thresh", type=_SHARE, default=0.5, show_default=True, help="The overlap that makes a box right.")
@click.option(
    "-points",
    type=click.IntRange(0, 1_000_000),
    default=0,
    show_default=True,
    help="Recall points: 101 for COCO, 11 for VOC 2007, 0 for the whole curve.",
)
def _map(thresh: float, iou_thresh: float, points: int, **model: Any) -> None:
    """Measure mean average precision on DATA's valid list."""
    from pydarknet.compat.binary.detector_map import map_report

    failures = _Failures()
    click.echo(map_report(_load(**model), model["data"], thresh, iou_thresh, points, failures.add), nl=False)
    failures.exit_if_any()


@_subcommand
@click.option("-out", metavar="STEM", help="Default: coco_results for eval=coco, else comp4_det_test_.")
def _valid(out: str | None, **model: Any) -> None:
    """Write COCO or Pascal VOC results for DATA's valid list."""
    from pydarknet.compat.binary.detector_valid import write_results

    failures = _Failures()
    first, *others = write_results(_load(**model), model["data"], out, failures.add)
    log.info("Saved %s%s", first, f" and {len(others)} more" if others else "")
    failures.exit_if_any()


@_subcommand
@click.argument("video", required=False)
@click.option("-c", "camera", type=click.IntRange(0, 9999), default=0, show_default=True, help="If there is no VIDEO.")
@click.option("-thresh", type=_SHARE, default=0.25, show_default=True, help="Keep boxes that score above this.")
@click.option("-ext_output", is_flag=True, help="Print each box's position.")
@click.option("-letter_box", is_flag=True, help="Keep the image's proportions, whatever the cfg says.")
@click.option("-dont_show", is_flag=True, help="Open no window.")
@click.option("-out_filename", type=click.Path(dir_okay=False, path_type=Path), help="Record it, as an MP4.")
def _demo(video: str | None, camera: int, thresh: float, ext_output: bool, dont_show: bool, **model: Any) -> None:
    """Find objects in VIDEO, a stream or a camera."""
    from pydarknet.compat.binary.demo import demo_results, frame_text

    recording = model.pop("out_filename")
    loaded = _load(letterbox=model.pop("letter_box") or None, **model)
    try:
        with closing(demo_results(loaded, video or str(camera), thresh, not dont_show, recording)) as results:
            for result in results:
                if result.failure:
                    raise DarknetError(result.failure.message)
                click.echo(frame_text(result.found, ext_output), nl=False)
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None


@detector.verb("data", "cfg")
@click.argument("weights", required=False)
def _train(data: str, cfg: str, weights: str | None, threads: int | None) -> None:
    """Train into DATA's backup folder. Given that run's own _last.weights, it carries on."""
    from pydarknet.compat.binary.tools import train_as_darknet

    try:
        click.echo(train_as_darknet(data, cfg, weights, threads))
    except KeyboardInterrupt:
        log.warning("Stopped. To carry on, give the run's _last.weights as WEIGHTS.")
        raise SystemExit(INTERRUPTED) from None


@detector.verb("data")
@click.option("-num_of_clusters", "count", type=click.IntRange(1, 100), required=True)
@click.option("-width", type=click.IntRange(1), required=True)
@click.option("-height", type=click.IntRange(1), required=True)
def _calc_anchors(data: str, count: int, width: int, height: int, threads: int | None) -> None:
    """Fit anchors to DATA's train list, and save them in anchors.txt."""
    from pydarknet.compat.binary.tools import calc_anchors

    click.echo(calc_anchors(data, count, (width, height)))


@classifier.verb("data", "cfg", "weights")
@click.argument("image", required=False)
@click.option("-t", "top", type=click.IntRange(1), help="How many classes to list. Default: DATA's top.")
def _predict(image: str | None, top: int | None, cfg: str, **model: Any) -> None:
    """Rank the classes of IMAGE, or of each path on stdin."""
    from pydarknet.classifier import Classifier
    from pydarknet.compat.binary.tools import ranking_text, top_in

    loaded = Classifier(cfg, **model)
    failures = _Failures()
    for path in _ask_for_paths() if image is None else [image]:
        try:
            click.echo(ranking_text(loaded, path, top or top_in(model["data"])))
        except ImageError as error:
            failures.add(error)
    failures.exit_if_any()


@click.command(cls=DarknetCommand)
@click.argument("cfg")
@click.argument("weights")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("layers", type=click.IntRange(1))
def partial(cfg: str, weights: str, out: Path, layers: int) -> None:
    """Darknet's `partial`: save the weights of the first LAYERS, to train from."""
    from pydarknet.compat.binary.tools import save_partial

    save_partial(cfg, weights, out, layers)
    log.info("Saved %s", out)
