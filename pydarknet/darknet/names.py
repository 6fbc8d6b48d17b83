"""Reads class names, and the .data files that point to them."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydarknet.darknet.cfg import Option
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.reading import PathLike, find_named_file, is_file, read_lines
from pydarknet.support.text import plural, quoted


def read_names(path: PathLike) -> list[str]:
    """Read one name from each line. As in Darknet, a blank line between names counts as a class."""
    return [line.strip() for line in read_lines(path)]


def check_names(names: Sequence[str], classes: int, place: Location, report: Report) -> None:
    counts = f"This list has {plural(len(names), 'name')}, but the model has {plural(classes, 'class', 'classes')}."
    if len(names) < classes:
        report.error(place, "names-count", f"{counts} Use the names that the model was trained with, one on each line.")
    elif len(names) > classes:
        advice = "Check that these names belong to this model."
        report.warn(place, "names-count", f"{counts} The extra names are ignored. {advice}")
    if "" in names[:classes]:
        index = names.index("")
        message = f"This blank line counts as class {index}, as in Darknet. Remove it, or later names are off by one."
        report.warn(Location(place.file, index + 1), "blank-name", message)


def read_data(path: PathLike) -> dict[str, Option]:
    """Read the options of a .data file. Unlike Darknet, keep the spaces inside a path."""
    options: dict[str, Option] = {}
    for number, text in enumerate(read_lines(path), 1):
        key, equals, value = re.split(r"(?:^|\s)[#;]", text, maxsplit=1)[0].partition("=")
        if equals and value.strip():
            options.setdefault(key.strip(), Option(value.strip().strip('"'), Location(str(path), number, text)))
    return options


def names_file_in(data: PathLike, classes: int, report: Report) -> Path:
    """Return the path of the names file that a .data file points to."""
    options = read_data(data)
    declared = options.get("classes")
    if declared and not re.match(rf"0*{classes}(?![0-9])", declared.value or ""):
        message = (
            f"This file has classes={quoted(declared.value or '')}, but the model has {classes}. "
            "Use the .data file that belongs to this model."
        )
        report.warn(declared.place, "data-classes", message)
    named = options.get("names") or options.get("labels")
    if named is None or named.value is None:
        message = "This file has no 'names=' line. Add one, or use --names if the command has that option."
        raise model_error(Location(str(data)), "data-names", message)
    path = find_named_file(named.value, data)
    if not is_file(path):
        message = f"'{quoted(named.value)}' was not found in the working folder or beside this file. Fix the path."
        raise model_error(named.place, "unreadable-file", message)
    return path
