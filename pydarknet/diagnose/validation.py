"""Finds all the problems in a model's files in one pass, without running the model."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydarknet.darknet.architecture import Architecture
from pydarknet.darknet.names import read_data, read_names
from pydarknet.darknet.weights import HEADER_BYTES, read_weights
from pydarknet.models.load import ModelSpec, Names, SizeLike, class_names, read_architecture
from pydarknet.models.locate import is_darknet_cfg, locate
from pydarknet.models.zoo import ZOO
from pydarknet.support.diagnostics import Diagnostic, ModelError, Report
from pydarknet.support.filetypes import DATASET_SUFFIXES, IMAGE_SUFFIXES, suffix_of
from pydarknet.support.reading import PathLike, is_folder, is_hidden, read_start, walk


@dataclass(frozen=True)
class TargetContents:
    """What `validate` must check for one path or zoo name."""

    models: list[PathLike]
    is_dataset: bool


@dataclass(frozen=True)
class ModelValidation:
    diagnostics: list[Diagnostic]
    architecture: Architecture | None
    """None if the cfg has an error."""
    weights: Path | None
    """None if no weights were found."""


def validate(
    cfg: PathLike,
    weights: PathLike | None = None,
    names: Names | None = None,
    *,
    data: PathLike | None = None,
    size: SizeLike | None = None,
    allow_long_weights: bool = False,
) -> list[Diagnostic]:
    """Check a cfg, or every cfg in a folder, with the weights and names that are given or found beside it.

    A data set is checked too if `cfg` is one or holds one, or if `data` lists one.
    Nothing is downloaded. Problems in the files are returned as diagnostics, and are not raised.

    >>> [finding.code for finding in validate("yolov4-tiny", size=300)]
    ['size-mismatch']
    """
    contents = find_contents(cfg)
    findings = []
    for model in contents.models:
        findings += examine(ModelSpec(model, weights, names, size, data, allow_long_weights)).diagnostics
    if contents.is_dataset:
        from pydarknet.diagnose.dataset_validation import validate_dataset  # It loads OpenCV.

        findings += validate_dataset(cfg, given_names(names)).diagnostics
    return [*dict.fromkeys(findings)]


def find_contents(target: PathLike) -> TargetContents:
    """Find the cfgs under a folder, and whether the target is a data set. Any other target is taken as one model."""
    path = Path(target)
    models: list[PathLike] = []
    if target not in ZOO and is_folder(path):
        files = [file for folder in walk(path) for file in folder.iterdir() if not is_hidden(file.name)]
        models += sorted(filter(is_darknet_cfg, files))
        is_dataset = _holds_dataset(path, files, has_model=bool(models))
    else:
        is_dataset = path.suffix.lower() in DATASET_SUFFIXES and not _starts_as_a_cfg(path)
    if not models and not is_dataset:
        models = [target]
    return TargetContents(models, is_dataset)


def _holds_dataset(folder: Path, files: list[Path], has_model: bool) -> bool:
    """A folder with images or a .data file is a data set. If it also holds a model, it must have labels too."""
    if (IMAGE_SUFFIXES | {".data"}).isdisjoint(suffix_of(file.name) for file in files):
        return False
    if not has_model:
        return True
    from pydarknet.data.formats import holds_labels  # It loads OpenCV.

    try:
        return holds_labels(folder)
    except ModelError:
        return True


def given_names(names: Names | None) -> Sequence[str] | None:
    if isinstance(names, str | os.PathLike):
        with Report().catching():  # The model's validation reports this error.
            return read_names(names)
        return None
    return names


def _starts_as_a_cfg(path: Path) -> bool:
    """Recognise a cfg by its content, because browsers save one as .cfg.txt."""
    return bool(re.search(rb"(?im)^\s*\[net(work)?\]", (read_start(path, 1 << 16) or b"").replace(b"\0", b"")))


def model_summary(architecture: Architecture) -> str:
    """Return the line about a model's size that `validate` and `inspect` print."""
    return (
        f"{len(architecture.layers)} layers, {architecture.floats:,} parameters, "
        f"{architecture.bflops:.3f} BFLOPs at {architecture.input}, "
        f"weights file of {HEADER_BYTES + 4 * architecture.floats:,} bytes"
    )


def examine(spec: ModelSpec) -> ModelValidation:
    """Check one model's cfg, weights and names, and the labels that its .data file lists."""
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
            _check_listed_labels(spec.data, architecture.classes, report)
    return ModelValidation(report.ordered(), architecture, weights)


def _check_listed_labels(data: PathLike, classes: int, report: Report) -> None:
    """Check the labels that a .data file lists. Models are often shared without them, so a missing list only warns."""
    from pydarknet.data.darknet import data_file_splits

    if read_data(data).keys().isdisjoint(("train", "valid", "test")):
        return
    for open_split in data_file_splits(Path(data), report).values():
        try:
            open_split().read(classes, report)
        except ModelError as error:
            note = " The labels of this split were not checked."
            report.diagnostics += [
                replace(each, severity="warning", message=each.message + note) for each in error.diagnostics
            ]
