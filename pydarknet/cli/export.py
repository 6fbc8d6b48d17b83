from pathlib import Path
from typing import Any

import click

from pydarknet.cli.console import log
from pydarknet.cli.options import file_options, model_option


@click.command()
@model_option()
@file_options
@click.option(
    "-o", "--out", type=click.Path(dir_okay=False, path_type=Path), metavar="F.onnx", help="Default: MODEL.onnx."
)
@click.option("--raw", is_flag=True, help="Give each detection layer's output, in place of boxes and scores.")
@click.option(
    "--letterbox/--stretch", default=None, help="The resize mode to record. Default: as Darknet does for the cfg."
)
@click.option("--check/--no-check", default=True, help="Compare with ONNX Runtime first, if it is installed.")
def export(model: str, out: Path | None, check: bool, **settings: Any) -> None:
    """Write a model as an ONNX file that takes a batch of any size."""
    if out and out.suffix.lower() != ".onnx":
        raise click.BadParameter("the name must end in .onnx.", param_hint="--out")
    from pydarknet.export import export_onnx

    path, error = export_onnx(model, out, check=check, **settings)
    if error is not None:
        log.info("ONNX Runtime gives the same answers (relative error %.1e)", error)
    elif check:
        log.info("Not checked in ONNX Runtime, which is not installed: pip install onnxruntime")
    log.info("Saved %s (%.1f MB)", path, path.stat().st_size / 1e6)
