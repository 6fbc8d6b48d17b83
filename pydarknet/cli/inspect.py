import re
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pydarknet.cli.console import log
from pydarknet.cli.options import file_options, run_options
from pydarknet.engine.options import EngineOptions

if TYPE_CHECKING:
    from pydarknet.diagnose.inspection import Probe

_STATISTICS = (">min", ">max", ">mean", ">norm", ">ms", "")


def _parse_layers(text: str | None, count: int) -> list[int]:
    chosen: set[int] = set()
    for part in (text or f"0-{count - 1}").replace(" ", "").split(","):
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < count:
            raise click.BadParameter(
                f"write numbers and ranges from 0 to {count - 1}, such as 0,5-9.", param_hint="--layers"
            )
        chosen.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(chosen)


@click.command()
@click.argument("cfg")
@file_options
@click.option("--image", metavar="FILE", help="Run this image, and add each layer's statistics and time.")
@click.option("--layers", metavar="0,5-9", help="Show and dump only these layers.")
@click.option(
    "--dump", type=click.Path(dir_okay=False, path_type=Path), help="Write the layers' outputs to a .npz or .mat file."
)
@click.option("--labels", metavar="FILE", help="Draw these ground-truth boxes on the image as the network sees it.")
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="predictions",
    show_default=True,
    help="Where that picture goes.",
)
@run_options
def inspect(
    cfg: str,
    image: str | None,
    layers: str | None,
    dump: Path | None,
    labels: str | None,
    out: Path,
    letterbox: bool | None,
    resize: str,
    **given: Any,
) -> None:
    """Show a model's layers and, for an image, what each one gives."""
    from pydarknet.cli.layers import LAYER_HEADINGS, layer_row, summary
    from pydarknet.cli.tables import table
    from pydarknet.models.load import ModelSpec, read_architecture
    from pydarknet.models.locate import locate
    from pydarknet.support.diagnostics import Report

    if image is None and (dump or labels):
        raise click.UsageError("--dump and --labels need --image.")
    if dump and dump.suffix.lower() not in (".npz", ".mat"):
        raise click.BadParameter("the name must end in .npz or .mat.", param_hint="--dump")
    options = EngineOptions(**{field.name: given.pop(field.name) for field in fields(EngineOptions)})
    spec = ModelSpec(cfg, **given)
    files = locate(cfg, spec.weights)
    report = Report()
    architecture = read_architecture(files, spec.size, report)
    report.emit()
    assert architecture
    chosen = _parse_layers(layers, len(architecture.layers))
    headings = [*LAYER_HEADINGS]
    rows = [layer_row(layer) for layer in architecture.layers]

    if image is not None:
        from pydarknet.diagnose.inspection import Inspection, dump_arrays

        inspection = Inspection(spec, files, architecture, image, letterbox, resize)
        if labels:
            log.info("Saved %s", inspection.save_truth(labels, out))
        if files.weights or dump or not labels:  # labels alone need no weights
            probes = inspection.probe(options)
            headings += _STATISTICS
            _add_statistics(rows, probes, chosen)
            if dump:
                outputs = {f"layer_{index}": probes[index].output for index in chosen}
                dump_arrays({"input": inspection.planes} | outputs, dump)
                log.info("Saved %s", dump)
    click.echo(table(headings, [rows[index] for index in chosen]))
    click.echo(summary(architecture))


def _add_statistics(rows: list[list[str]], probes: list["Probe"], chosen: list[int]) -> None:
    for index, (row, probe) in enumerate(zip(rows, probes, strict=True)):
        values = (probe.minimum, probe.maximum, probe.mean, probe.norm)
        row += [*(f"{value:.4g}" for value in values), f"{1000 * probe.seconds:.3f}", probe.note]
        if probe.note and index not in chosen:
            log.warning("warning: layer %d: %s", index, probe.note)
