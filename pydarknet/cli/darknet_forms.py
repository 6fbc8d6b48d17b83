"""Darknet's way of writing a command line, and what to say of the parts of it that are not here."""

import re
from collections.abc import Callable
from typing import Any

import click

from pydarknet.cli.console import Commands
from pydarknet.support.text import suggestion

# Darknet's commands share one set of flags, and each ignores those of the others.
_FLAGS = ("-dont_show", "-nogpu", "-ext_output", "-save_labels", "-letter_box", "-map", "-clear", "-show")
_VALUES = ("-i", "-gpus", "-hier", "-thresh", "-iou_thresh", "-points", "-out")
_LEADING = {"-nogpu": 1, "-i": 2, "-gpus": 2}
_NO_NEED = "Leave it out"
_OTHER_FLAGS = {
    "-mjpeg_port": "To watch, use `pydarknet detect SOURCE --show`; training writes loss.png",
    "-json_port": "Use `pydarknet serve`, or `pydarknet detect SOURCE --format jsonl`",
    "-json_file_output": "Use `pydarknet detect VIDEO --format darknet-json`",
    "-http_post_host": "Use `pydarknet detect SOURCE --format jsonl`, and pipe it on",
    "-prefix": "Use `pydarknet detect VIDEO --save images,crops`",
    "-s": "Use `pydarknet detect VIDEO --every N`",
    "-time_limit_sec": "Use `timeout`, which stops a run cleanly",
    "-benchmark": "Use `pydarknet bench`",
    "-benchmark_layers": "Use `pydarknet inspect CFG --image IMAGE`",
    "-show_imgs": "Use `pydarknet validate DATA`, or `pydarknet inspect CFG --image IMAGE --dump DIR`",
    "-dontdraw_bbox": "Use `pydarknet detect SOURCE --save results`",
    "-mAP_epochs": "Training validates as it goes. " + _NO_NEED,
    **dict.fromkeys(("-w", "-fps", "-width", "-height"), "For the network's size, use `pydarknet detect --size`"),
    **dict.fromkeys(("-avg", "-avgframes", "-fullscreen", "-cuda_debug_sync", "-chart", "-check_mistakes"), _NO_NEED),
}
_OTHER_VERBS = {
    "detector recall": "pydarknet eval DATA -m CFG",
    "speed": "pydarknet bench -m CFG",
    "help": "pydarknet --help",
    "version": "pydarknet --version",
    **dict.fromkeys(("detector draw", "yolo", "coco", "test", "imtest"), "pydarknet detect IMAGE -m CFG"),
    **dict.fromkeys(("classifier train", "cifar"), "pydarknet train DATA -m CFG -o RUN"),
    **dict.fromkeys(
        (f"classifier {verb}" for verb in ("test", "valid", "validmulti", "demo", "try", "label")),
        "pydarknet classify SOURCE -m CFG",
    ),
    **dict.fromkeys(("ops", "visualize", "statistics", "print", "cfglayers"), "pydarknet inspect CFG"),
}
_NO_REPLACEMENT = """
    average nightmare rnn vid go art tag compare dice writing 3d captcha voxel super regressor segmenter lsd rgbgr
    reset denormalize normalize rescale oneoff mkimg
""".split()


def _refuse_other_verb(context: click.Context, verb: str) -> None:
    if verb in _OTHER_VERBS:
        context.fail(f"there is no `{verb}` here. Use `{_OTHER_VERBS[verb]}`.")
    if verb in _NO_REPLACEMENT:
        context.fail(
            f"Darknet's `{verb}` has no counterpart here, where only detectors and classifiers run. Use Darknet for it."
        )


class Main(Commands):
    """Also takes Darknet's flags before a verb, and its `detect CFG WEIGHTS`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        while args and args[0] in _LEADING:
            args = args[_LEADING[args[0]] :]
        verb, cfg, weights, *_ = (*args, "", "", "")
        if verb == "detect" and cfg.lower().endswith(".cfg") and weights and not weights.startswith("-"):
            args = ["detector", "test", "", *args[1:]]
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        _refuse_other_verb(ctx, args[0])
        return super().resolve_command(ctx, args)


class DarknetCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click would take -tresh for -t, -r and so on.
        known = [name for option in self.get_params(ctx) for name in option.opts if name.startswith("-")]
        for word in args:
            if re.match(r"-[A-Za-z]", word) and word not in known:
                hint = f" {_OTHER_FLAGS[word]}." if word in _OTHER_FLAGS else suggestion(word, known)
                ctx.fail(f"No such flag '{word}'.{hint}")
        return super().parse_args(ctx, args)


class DarknetGroup(click.Group):
    command_class = DarknetCommand

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        _refuse_other_verb(ctx, f"{self.name} {args[0]}")
        return super().resolve_command(ctx, args)

    def verb(self, *arguments: str) -> Callable[[Callable[..., None]], click.Command]:
        """A command that begins with these arguments, and accepts the flags that Darknet would pass over."""

        def add(function: Callable[..., None]) -> click.Command:
            command = self.command(function.__name__.strip("_"))(function)
            taken = {name for option in command.params for name in option.opts}
            command.params = [
                *(click.Argument([name]) for name in arguments),
                *command.params,
                click.Option(
                    ["--threads"], type=click.IntRange(min=1), metavar="N", help="Default: every usable core."
                ),
                *[click.Option(["--allow-long-weights"], is_flag=True, help="Accept weights left over.")]
                * ("weights" in arguments),
                *(
                    click.Option([name], is_flag=name in _FLAGS, hidden=True, expose_value=False)
                    for name in (*_FLAGS, *_VALUES)
                    if name not in taken
                ),
            ]
            return command

        return add
