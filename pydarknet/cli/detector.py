import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.console import complain, log
from pydarknet.errors import ImageError
from pydarknet.support.text import suggestion

if TYPE_CHECKING:
    from pydarknet.detector import Detector

_ELSEWHERE = {"train": "pydarknet train DATA -m CFG", "demo": "pydarknet detect VIDEO -m CFG --show"}
# Darknet's commands share one set of flags, and each ignores those of the others.
_FLAGS = ("-dont_show", "-nogpu", "-ext_output", "-save_labels", "-letter_box")
_VALUES = ("-i", "-gpus", "-hier", "-thresh", "-iou_thresh", "-points", "-out")
_SHARE = click.FloatRange(0, 1)


class _Subcommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, [*args])
        except click.NoSuchOption as error:  # click takes -tresh for -t, -r and so on
            known = [name for option in self.params for name in option.opts if name.startswith("-")]
            flag = next((word for word in args if word.startswith("-") and word not in known), error.option_name)
            ctx.fail(f"No such flag '{flag}'.{suggestion(flag, known)}")


class _Subcommands(click.Group):
    command_class = _Subcommand

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in _ELSEWHERE:
            ctx.fail(f"there is no `detector {args[0]}`. Use `{_ELSEWHERE[args[0]]}`.")
        return super().resolve_command(ctx, args)


@click.group(cls=_Subcommands)
def detector() -> None:
    """Darknet's own test, map and valid: its arguments, flags and output."""


def _subcommand(function: Callable[..., None]) -> click.Command:
    """Adds the model's arguments and options, and accepts the flags that Darknet would pass over."""
    command = detector.command(function.__name__.strip("_"))(function)
    taken = {name for option in command.params for name in option.opts}
    command.params = [
        *(click.Argument([name]) for name in ("data", "cfg", "weights")),
        *command.params,
        click.Option(["--threads"], type=click.IntRange(min=1), metavar="N", help="Default: every usable core."),
        click.Option(["--allow-long-weights"], is_flag=True, help="Accept weights left over, for a cut-down cfg."),
        *(
            click.Option([name], is_flag=name in _FLAGS, hidden=True, expose_value=False)
            for name in (*_FLAGS, *_VALUES)
            if name not in taken
        ),
    ]
    return command


class _Failures(list[ImageError]):
    """Reports each bad image at once, and ends with exit code 1 if there was any."""

    def add(self, error: ImageError) -> None:
        complain(str(error))
        self.append(error)

    def exit_if_any(self) -> None:
        if self:
            raise SystemExit(1)


def _load(cfg: str, **settings: Any) -> "Detector":
    from pydarknet.detector import Detector

    return Detector(cfg, **settings)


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
    from pydarknet.compat.binary.report import Reporter

    failures = _Failures()
    with Reporter(_load(**model, letterbox=letter_box or None), thresh, ext_output, save_labels, out) as reporter:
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
    from pydarknet.compat.binary.precision import map_report

    failures = _Failures()
    click.echo(map_report(_load(**model), model["data"], thresh, iou_thresh, points, failures.add), nl=False)
    failures.exit_if_any()


@_subcommand
@click.option("-out", metavar="STEM", help="Default: coco_results for eval=coco, else comp4_det_test_.")
def _valid(out: str | None, **model: Any) -> None:
    """Write COCO or Pascal VOC results for DATA's valid list."""
    from pydarknet.compat.binary.valid import write_results

    failures = _Failures()
    first, *others = write_results(_load(**model), model["data"], out, failures.add)
    log.info("Saved %s%s", first, f" and {len(others)} more" if others else "")
    failures.exit_if_any()
