"""Parses the text of a cfg into sections of options, and keeps the line number of each."""

import re
from dataclasses import dataclass, field

from pydarknet.darknet.keys import ALIASES, KEYS
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.filetypes import mistaken_type
from pydarknet.support.reading import PathLike, read_bytes, read_start
from pydarknet.support.text import decode_lines, quoted, suggestion

MAX_BYTES = 4 << 20
MAX_LAYERS = 10_000
_FIRST_BYTES = 512
_WEIGHTS_HEADER = rb"([\0-\x08]\0\0\0){2}"
_SUGGESTED_KEYS = 200  # Suggestions are slow, and a file with more problems than this is not just misspelt.


@dataclass(frozen=True)
class Option:
    value: str | None
    """The text after `=`. It is None if the line has no `=`, and the default then applies."""
    place: Location


@dataclass(frozen=True)
class Section:
    kind: str
    place: Location
    options: dict[str, Option] = field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    net: Section
    layers: tuple[Section, ...]
    side_files: dict[str, list[str]] = field(default_factory=dict)
    """The lines of the files that sections name. They are kept so that changing the input size reads no files."""


def read_config(path: PathLike, report: Report) -> Config:
    """Check that a file is a cfg, and parse it."""
    if (start := read_start(path, _FIRST_BYTES)) is not None:  # A wrong file may be too large to read whole.
        _refuse_wrong_type(start, Location(str(path)))
    return decode_config(read_bytes(path, MAX_BYTES), str(path), report)


def decode_config(data: bytes, file: str, report: Report) -> Config:
    """Parse a cfg that is in memory. `file` is the name that messages use for it."""
    _refuse_wrong_type(data[:_FIRST_BYTES], Location(file))
    lines = decode_lines(data)
    if any("\0" in line for line in lines):
        raise model_error(
            Location(file), "wrong-file-type", "This file is not a cfg: it is a binary file. Check the path."
        )
    return parse_config(lines, file, report)


def parse_config(lines: list[str], file: str, report: Report) -> Config:
    sections: list[Section] = []
    for number, text in enumerate(lines, 1):
        # Darknet deletes white space anywhere in a line. Unlike Darknet, we also allow a comment at the end.
        line = re.split("[#;]", "".join(text.split()), maxsplit=1)[0]
        place = Location(file, number, text)
        if line.startswith("["):
            if len(sections) > MAX_LAYERS:
                raise model_error(place, "limit", f"The cfg has more than {MAX_LAYERS:,} layers, which is the limit.")
            kind = line[1:-1] if line.endswith("]") else line
            sections.append(Section(ALIASES.get(kind, kind), place))
        elif line and sections:
            _add_option(sections[-1], line, place, report)
        elif line:
            raise model_error(place, "no-net", "This line comes before any section. A cfg must start with [net].")
    if not sections or sections[0].kind != "net":
        place = sections[0].place if sections else Location(file, 1)
        raise model_error(
            place, "no-net", "A cfg must start with a [net] section that gives width, height and channels."
        )
    if len(sections) == 1:
        raise model_error(sections[0].place, "no-layers", "No layer follows [net]. The file may have been cut short.")
    return Config(sections[0], tuple(sections[1:]))


def _add_option(section: Section, line: str, place: Location, report: Report) -> None:
    key, equals, value = line.partition("=")
    name = quoted(key)
    known = KEYS.get(section.kind)
    if known is not None and key not in known:
        hint = suggestion(key, known) if len(report.diagnostics) < _SUGGESTED_KEYS else ""
        message = f"[{section.kind}] has no key '{name}', so the line is ignored, as in Darknet."
        report.warn(place, "unknown-key", message + (hint or " Remove the line."))
    elif key in section.options:
        first = section.options[key].place.line
        message = f"'{name}' is set on line {first} and again on line {place.line}."
        report.warn(place, "duplicate-key", f"{message} The first value is used, as in Darknet. Remove one line.")
    else:
        if not value:
            report.warn(place, "missing-value", f"'{name}' has no value, so the default applies. Write {name}=VALUE.")
        if value or not equals:  # Darknet ignores `key=`, but a bare `key` hides later lines with that key.
            section.options[key] = Option(value or None, place)


def _refuse_wrong_type(start: bytes, place: Location) -> None:
    if problem := mistaken_type(start):
        raise model_error(place, "wrong-file-type", f"This file is not a cfg: it {problem}.")
    if re.match(_WEIGHTS_HEADER, start):
        message = "This file is not a cfg: it looks like a weights file. The cfg and the weights may be swapped."
        raise model_error(place, "wrong-file-type", message)
