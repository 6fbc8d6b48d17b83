"""Everything that is wrong with a model's files, in one pass and without running it."""

from dataclasses import dataclass
from pathlib import Path

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.names import read_data
from pydarknet.darknet.weights import read_weights
from pydarknet.data.labels import label_path, read_labels
from pydarknet.data.lists import read_image_list
from pydarknet.models.load import ModelSpec, Names, SizeLike, class_names, read_architecture
from pydarknet.models.locate import is_darknet_cfg, locate
from pydarknet.models.zoo import ZOO
from pydarknet.support.diagnostics import Diagnostic, Report
from pydarknet.support.reading import PathLike, find_named_file, is_file, is_folder, walk
from pydarknet.support.text import quoted


@dataclass(frozen=True)
class Verdict:
    diagnostics: list[Diagnostic]
    architecture: Architecture | None
    """None if the cfg has an error."""
    weights: Path | None
    """None if none were found."""


def validate(
    cfg: PathLike,
    weights: PathLike | None = None,
    names: Names | None = None,
    *,
    data: PathLike | None = None,
    size: SizeLike | None = None,
    allow_long_weights: bool = False,
) -> list[Diagnostic]:
    """Check a cfg, or every cfg in a folder, with the weights and names given or found beside it.

    With `data`, the labels of its image lists are checked too. Nothing is downloaded, and bad files raise nothing.

    >>> [finding.code for finding in validate("yolov4-tiny", size=300)]
    ['size-mismatch']
    """
    verdicts = (examine(ModelSpec(each, weights, names, size, data, allow_long_weights)) for each in cfgs_in(cfg))
    return [diagnostic for verdict in verdicts for diagnostic in verdict.diagnostics]


def cfgs_in(target: PathLike) -> list[PathLike]:
    """The cfgs under a folder; anything else, or a folder with none, stands for itself."""
    if target in ZOO or not is_folder(Path(target)):
        return [target]
    found = (path for folder in walk(Path(target)) for path in folder.glob("*.[cC][fF][gG]"))
    return [*sorted(filter(is_darknet_cfg, found))] or [target]


def examine(spec: ModelSpec) -> Verdict:
    report = Report()
    architecture = None
    weights = None
    with report.catching():
        files = locate(spec.model, spec.weights)
        weights = files.weights
        architecture = read_architecture(files, spec.size, report)
        if architecture and files.weights:
            with report.catching():
                read_weights(files.weights, architecture, report, spec.allow_long_weights)
        if architecture and (spec.names or spec.data or architecture.heads):
            with report.catching():
                class_names(spec, files, architecture.classes, report)
        if architecture and spec.data and architecture.heads:
            _check_labels(spec.data, architecture.classes, report)
    return Verdict(report.ordered(), architecture, weights)


def _check_labels(data: PathLike, classes: int, report: Report) -> None:
    options = read_data(data)
    for option in (options[key] for key in ("train", "valid") if key in options):
        listing = find_named_file(option.value or "", data)
        if not is_file(listing):
            message = f"'{quoted(str(listing))}' was not found, so its labels were not checked. Fix the path."
            report.warn(option.place, "data-list", message)
            continue
        for labels in filter(is_file, map(label_path, read_image_list(listing))):
            with report.catching():
                read_labels(labels, classes, report)
