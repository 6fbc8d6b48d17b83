"""Options that several commands share."""

import logging
import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import click

from pydarknet.cli.console import log
from pydarknet.engine.options import BACKENDS, PRECISIONS, RESIZES
from pydarknet.models.zoo import DEFAULT_MODEL

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


class NumberRange(click.FloatRange):
    """Click's own lets nan through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("nan is not a number.", param, ctx)
        return number


def fraction_option(name: str, default: float, description: str, most: float = 1) -> Callable[[Command], Command]:
    return click.option(name, type=NumberRange(0, most), default=default, show_default=True, help=description)


def parse_size(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([1-9][0-9]{0,8})(?:[xX]([1-9][0-9]{0,8}))?", text)
    if not match:
        raise click.BadParameter("write WIDTHxHEIGHT, such as 608x352, or one number for a square.")
    return int(match[1]), int(match[2] or match[1])


def _be_quiet(_context: click.Context, _option: click.Parameter, quiet: bool) -> None:
    if quiet:
        log.setLevel(logging.WARNING)


def model_option(default: str | None = DEFAULT_MODEL) -> Callable[[Command], Command]:
    description = "A zoo name, a .cfg, a .weights, or a folder that holds one model."
    settings: dict[str, Any] = {"default": default, "show_default": True} if default else {"required": True}
    return click.option("-m", "--model", metavar="MODEL", help=description, **settings)


def size_option(command: Command) -> Command:
    description = "Network input size. Default: the cfg's."
    return click.option("--size", metavar="WxH", callback=parse_size, help=description)(command)


def file_options(command: Command) -> Command:
    """Keyword arguments of `Detector`, `Classifier` and `validate` alike."""
    return together(
        click.option(
            "--weights",
            metavar="FILE",
            help="Default: the file beside the cfg with its name, or with _best, _final or _last.",
        ),
        click.option(
            "--names", metavar="FILE", help="Class names, one a line. Default: a .names file beside the model."
        ),
        click.option("--data", metavar="FILE", help="A Darknet .data file that points to the names."),
        size_option,
        click.option(
            "--allow-long-weights", is_flag=True, help="Accept weights left over, for a cfg cut down on purpose."
        ),
    )(command)


def run_options(command: Command) -> Command:
    return together(
        click.option("--backend", type=click.Choice(BACKENDS), default="cpu", show_default=True),
        click.option(
            "--precision",
            type=click.Choice(PRECISIONS),
            default="float32",
            show_default=True,
            help="Integers are faster, and move the boxes a little. `pydarknet bench` shows how much.",
        ),
        resize_option,
        common_options,
    )(command)


def resize_option(command: Command) -> Command:
    description = "How pixels are sampled: as AlexeyAB's Darknet does, or as hank-ai's and DarkHelp do."
    return click.option("--resize", type=click.Choice(RESIZES), default="darknet", show_default=True, help=description)(
        command
    )


def common_options(command: Command) -> Command:
    """What running and training have in common."""
    return together(
        click.option(
            "--letterbox/--stretch", default=None, help="How images are fitted. Default: as Darknet does for the cfg."
        ),
        click.option(
            "--threads", type=click.IntRange(min=1), metavar="N", help="Default: every core that this process may use."
        ),
        click.option(
            "-q",
            "--quiet",
            is_flag=True,
            expose_value=False,
            callback=_be_quiet,
            help="Print only results, warnings and errors.",
        ),
    )(command)


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format",
        "style",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="What goes to stdout.",
    )
