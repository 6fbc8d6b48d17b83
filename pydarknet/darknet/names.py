"""Class names, and the .data files that point to them."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydarknet.darknet.cfg import Option
from pydarknet.support.diagnostics import Place, Report, refusal
from pydarknet.support.reading import PathLike, find_named_file, is_file, read_lines
from pydarknet.support.text import quoted


def read_names(path: PathLike) -> list[str]:
    """One name a line. As in Darknet, a blank line among them is a class."""
    return [line.strip() for line in read_lines(path)]


def check_names(names: Sequence[str], classes: int, place: Place, report: Report) -> None:
    counts = f"has {len(names)} names, but the model has {classes} classes"
    if len(names) < classes:
        report.error(place, "names-count", f"{counts}. Use the names that it was trained with, one a line.")
    elif len(names) > classes:
        report.warn(place, "names-count", f"{counts}; the rest are ignored. Check that these are its own names.")
    if "" in names[:classes]:
        index = names.index("")
        message = f"a blank line counts as class {index}, as in Darknet. Remove it, or later names are off by one."
        report.warn(Place(place.file, index + 1), "blank-name", message)


def read_data(path: PathLike) -> dict[str, Option]:
    """The options of a .data file. Unlike Darknet, we keep the spaces inside a path."""
    options: dict[str, Option] = {}
    for number, text in enumerate(read_lines(path), 1):
        key, equals, value = re.split(r"(?:^|\s)[#;]", text, maxsplit=1)[0].partition("=")
        if equals and value.strip():
            options.setdefault(key.strip(), Option(value.strip().strip('"'), Place(str(path), number, text)))
    return options


def names_file_in(data: PathLike, classes: int, report: Report) -> Path:
    """The names file that a .data file points to."""
    options = read_data(data)
    declared = options.get("classes")
    if declared and not re.match(rf"0*{classes}(?![0-9])", declared.value or ""):
        message = (
            f"classes={quoted(declared.value or '')}, but the model has {classes}. Use the model's own .data file."
        )
        report.warn(declared.place, "data-classes", message)
    named = options.get("names") or options.get("labels")
    if named is None or named.value is None:
        raise refusal(Place(str(data)), "data-names", "has no 'names=' line. Add one, or pass --names.")
    path = find_named_file(named.value, data)
    if not is_file(path):
        message = f"'{quoted(named.value)}' is neither in the working folder nor beside this file. Fix the path."
        raise refusal(named.place, "unreadable-file", message)
    return path
