"""Everything that is wrong with a model's files, in one pass and without running it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.names import read_data, read_names
from pydarknet.darknet.weights import read_weights
from pydarknet.models.load import ModelSpec, Names, SizeLike, class_names, read_architecture
from pydarknet.models.locate import is_darknet_cfg, locate
from pydarknet.models.zoo import ZOO
from pydarknet.support.diagnostics import Diagnostic, ModelError, Report
from pydarknet.support.filetypes import DATASET_SUFFIXES, IMAGE_SUFFIXES, suffix_of
from pydarknet.support.reading import PathLike, is_folder, read_start, walk

if TYPE_CHECKING:
    from pydarknet.diagnose.datasets import Census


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

    A data set is checked too, if `cfg` is one or holds one, or `data` lists one.
    Nothing is downloaded, and bad files raise nothing.

    >>> [finding.code for finding in validate("yolov4-tiny", size=300)]
    ['size-mismatch']
    """
    verdicts = (examine(ModelSpec(each, weights, names, size, data, allow_long_weights)) for each in cfgs_in(cfg))
    findings = [diagnostic for verdict in verdicts for diagnostic in verdict.diagnostics]
    if is_dataset(cfg):
        findings += examine_dataset(cfg, given_names(names)).diagnostics
    return [*dict.fromkeys(findings)]


def is_dataset(target: PathLike) -> bool:
    """A folder with no model must be one if it has images. With a model, it is one only if it has labels."""
    path = Path(target)
    if target in ZOO or not is_folder(path):
        return path.suffix.lower() in DATASET_SUFFIXES and not _starts_as_a_cfg(path)
    suffixes = {suffix_of(file.name) for folder in walk(path) for file in folder.iterdir()}
    if not suffixes & (IMAGE_SUFFIXES | {".data"}):
        return False
    from pydarknet.data.forms import holds_labels  # it loads OpenCV

    try:
        return not _cfgs_under(path) or holds_labels(path)
    except ModelError:
        return True


def examine_dataset(source: PathLike, names: Sequence[str] | None) -> "Census":
    from pydarknet.diagnose import datasets

    return datasets.examine_dataset(source, names)


def given_names(names: Names | None) -> Sequence[str] | None:
    if isinstance(names, str | os.PathLike):
        with Report().catching():  # a model's check reports it
            return read_names(names)
        return None
    return names


def _starts_as_a_cfg(path: Path) -> bool:
    """Browsers save one as .cfg.txt."""
    return bool(re.search(rb"(?im)^\s*\[net(work)?\]", (read_start(path, 1 << 16) or b"").replace(b"\0", b"")))


def _cfgs_under(top: Path) -> list[PathLike]:
    return [*sorted(filter(is_darknet_cfg, (path for folder in walk(top) for path in folder.glob("*.[cC][fF][gG]"))))]


def cfgs_in(target: PathLike) -> list[PathLike]:
    """The cfgs under a folder; anything else, or a folder with none, stands for itself unless it is a data set."""
    found = _cfgs_under(Path(target)) if target not in ZOO and is_folder(Path(target)) else []
    return found or ([] if is_dataset(target) else [target])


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
            _check_listed(spec.data, architecture.classes, report)
    return Verdict(report.ordered(), architecture, weights)


def _check_listed(data: PathLike, classes: int, report: Report) -> None:
    """A model is often handed on without the images that its .data file lists, so their absence is only a warning."""
    from pydarknet.data.darknet import data_file_splits

    if read_data(data).keys().isdisjoint(("train", "valid", "test")):
        return
    for open_split in data_file_splits(Path(data), report).values():
        try:
            open_split().read(classes, report)
        except ModelError as error:
            note = " Its labels were not checked."
            report.diagnostics += [
                replace(each, severity="warning", message=each.message + note) for each in error.diagnostics
            ]
