"""Parses label files that hold JSON or XML. Their contents are unchecked, so any value may have any type."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from pydarknet.support.diagnostics import Location, model_error
from pydarknet.support.reading import read_bytes, read_start
from pydarknet.support.text import decode_lines

_MAX_BYTES = 2 << 30
_START_BYTES = 1 << 16


def read_json(path: Path) -> Any:
    try:
        return json.loads(_read_text(path))
    except json.JSONDecodeError as error:
        message = f"This file is not valid JSON at column {error.colno}. It may be cut short. Export it again."
        raise model_error(Location(str(path), error.lineno), "label-format", message) from error
    except (ValueError, RecursionError) as error:
        message = "This file holds a number that is too long, or lists that are nested too deeply. Export it again."
        raise model_error(Location(str(path)), "label-format", message) from error


def read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(_read_text(path).strip())
    except ElementTree.ParseError as error:
        message = f"This file is not valid XML: {ErrorString(error.code)}. Correct it, or export it again."
        raise model_error(Location(str(path), error.position[0]), "label-format", message) from error


def start_of(path: Path) -> bytes:
    """Return the start of a file, in which ASCII words can be searched for even if the file is UTF-16."""
    return (read_start(path, _START_BYTES) or b"").replace(b"\0", b"")


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _read_text(path: Path) -> str:
    return "\n".join(decode_lines(read_bytes(path, _MAX_BYTES)))
