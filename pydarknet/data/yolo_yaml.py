"""Reads data sets that are described by a YAML file, in the format of Ultralytics and Roboflow."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from pydarknet.data.darknet import open_list
from pydarknet.data.dataset import Dataset, Splits
from pydarknet.data.paths import PathResolver, files_under, is_image, split_called, split_in
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.reading import is_file, is_folder, read_lines
from pydarknet.support.text import quoted

_MAX_BYTES = 4 << 20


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
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            message = f"This file is not valid YAML: {quoted(str(getattr(error, 'problem', error)))}."
            raise model_error(Location(str(path), mark and mark.line + 1), "label-format", message) from error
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

    def splits(self, report: Report) -> Splits:
        """Return the splits. A missing one is skipped, because tools list all three even if they wrote fewer."""
        place = Location(str(self.path))
        home = self.path.parent
        root = self.keys.get("path")
        resolver = PathResolver([home, *([home / root] if isinstance(root, str) else [])], place, report)
        splits: Splits = {}
        for key, value in self.keys.items():
            if (split := split_called(key)) and value not in ("", "null", "~"):
                entries = [str(entry) for entry in value] if isinstance(value, list) else [str(value)]
                paths = [*filter(None, (self._find(entry, resolver) for entry in entries))]
                # Keep a missing train split. Otherwise, training would use the validation images instead.
                if paths or split == "train":
                    splits.setdefault(split, partial(self._open, paths, report))
                if len(paths) < len(entries):
                    report.warn(place, "data-list", f"'{key}: {quoted(str(value))}' was not found. Fix the path.")
        if not splits:
            message = "This file lists no images. Add 'train:' and 'val:' lines that each give a folder."
            raise model_error(place, "data-list", message)
        return splits

    def _find(self, entry: str, resolver: PathResolver) -> Path | None:
        beside = self.path.parent / entry.removeprefix("../")  # Roboflow adds a ../ that is wrong.
        if is_folder(beside):
            return beside
        # A match on `images` alone would include the images of every split.
        found = resolver.find(entry, lambda path: is_folder(path) or is_file(path), from_here=False)
        is_other_split = found and split_in(entry) and not split_in("/".join(found.parts[-3:]))
        return None if is_other_split else found

    def _open(self, paths: list[Path], report: Report) -> Dataset:
        images: list[Path] = []
        for path in paths:
            images += filter(is_image, files_under(path)) if is_folder(path) else open_list(path, report).images
        return Dataset(Location(str(self.path)), images, self.names, has_keypoints="kpt_shape" in self.keys)
