"""Reads and checks a model's files. Running a model and validating it both come through here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

from pydarknet.darknet.architecture import Architecture, Size
from pydarknet.darknet.cfg import read_config
from pydarknet.darknet.checks import build
from pydarknet.darknet.names import check_names, names_file_in, read_names
from pydarknet.darknet.weights import read_weights
from pydarknet.diagnostics import Place, Report
from pydarknet.errors import ArgumentError
from pydarknet.files import PathLike
from pydarknet.graph.params import Weights
from pydarknet.locate import ModelFiles, locate

SizeLike: TypeAlias = int | Sequence[int]
"""One side of a square, or width and height."""
Names: TypeAlias = PathLike | Sequence[str]
"""A .names file, or the names themselves."""


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    weights: Weights
    names: tuple[str, ...]


def load_model(
    model: PathLike,
    weights: PathLike | None = None,
    size: SizeLike | None = None,
    *,
    named: bool = False,
    names: Names | None = None,
    data: PathLike | None = None,
    allow_long_weights: bool = False,
) -> Model:
    """A model that passed every check. Its class names are looked for only if it is to be `named`."""
    files, report = locate(model, weights), Report()
    architecture = read_architecture(files, size, report)
    labels: tuple[str, ...] = ()
    arrays: Weights = {}
    if architecture:
        with report.catching():
            labels = class_names(files, architecture.classes, names, data, report) if named else ()
        with report.catching():
            arrays = read_weights(files.require_weights(), architecture, report, allow_long_weights)
    report.settle()
    assert architecture
    return Model(architecture, arrays, labels)


def read_architecture(files: ModelFiles, size: SizeLike | None, report: Report) -> Architecture | None:
    with report.catching():
        return build(read_config(files.cfg, report), None if size is None else as_size(size), report)
    return None


def class_names(
    files: ModelFiles, classes: int, names: Names | None, data: PathLike | None, report: Report
) -> tuple[str, ...]:
    if names is None:
        names = files.find_names(classes) if data is None else names_file_in(data, classes, report)
    if names is None:
        return tuple(f"class_{index}" for index in range(classes))
    if isinstance(names, str | os.PathLike):
        place, listed = Place(str(names)), read_names(names)
    else:
        place, listed = Place("names"), [str(name) for name in names]
    check_names(listed, classes, place, report)
    return tuple(listed[:classes])


def as_size(size: SizeLike) -> Size:
    sides = [*size] if isinstance(size, Sequence) else [size, size]
    if len(sides) != 2 or not all(isinstance(side, Integral) and side > 0 for side in sides):
        raise ArgumentError(f"size must be a whole number above 0, or a (width, height) pair of them; got {size!r}.")
    return int(sides[0]), int(sides[1])
