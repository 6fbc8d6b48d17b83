"""Parses the YAML file that describes a data set in the format of Ultralytics and Roboflow."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pydarknet.support.diagnostics import Location, model_error
from pydarknet.support.reading import read_lines
from pydarknet.support.text import quoted

_MAX_BYTES = 4 << 20
_MAX_EXPANDED = 2 * _MAX_BYTES


@dataclass(frozen=True)
class YamlFile:
    path: Path
    keys: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "YamlFile":
        text = "\n".join(read_lines(path, _MAX_BYTES)).expandtabs(2)
        try:
            # BaseLoader reads every value as text. Otherwise, a class called `no` would become False.
            keys = yaml.load(text, yaml.BaseLoader)
            size = _expanded_size(keys, {})
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            message = f"This file is not valid YAML: {quoted(str(getattr(error, 'problem', error)))}."
            raise model_error(Location(str(path), mark and mark.line + 1), "label-format", message) from error
        except (RecursionError, ValueError, OverflowError) as error:
            message = "This file is not valid YAML: it is nested too deeply, or has an invalid escape sequence."
            raise model_error(Location(str(path)), "label-format", message) from error
        if size > _MAX_EXPANDED:
            message = f"The aliases in this file expand to more than the limit of {_MAX_EXPANDED >> 20} MB."
            raise model_error(Location(str(path)), "limit", message)
        return cls(path, keys if isinstance(keys, dict) else {})

    @property
    def names(self) -> list[str] | None:
        names = self.keys.get("names")
        if isinstance(names, dict) and all(re.fullmatch("[0-9]{1,5}", key) for key in names):
            by_id = {int(key): name for key, name in names.items()}
            names = [by_id.get(index, f"class_{index}") for index in range(max(by_id, default=-1) + 1)]
        if names and not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise model_error(Location(str(self.path)), "label-format", "'names' must be a list, or map ids to names.")
        return [" ".join(name.split()) for name in names] if names else None


def _expanded_size(value: Any, sizes: dict[int, int]) -> int:
    """Return the length that a value would have with its aliases written out. `sizes` holds those already measured."""
    if not isinstance(value, list | dict):
        return 1 + len(value or "")
    if id(value) not in sizes:
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        sizes[id(value)] = 1 + sum(_expanded_size(part, sizes) for part in parts)
    return sizes[id(value)]
