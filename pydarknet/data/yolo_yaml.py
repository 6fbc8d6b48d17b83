"""Finds the splits of a data set that is described by a YAML file."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from pydarknet.data.darknet import images_in_list
from pydarknet.data.dataset import Dataset, Splits
from pydarknet.data.names_files import yolo_dataset
from pydarknet.data.paths import PathResolver, files_under, is_image, photographs, split_called, split_in
from pydarknet.data.yaml_file import YamlFile
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.reading import is_file, is_folder
from pydarknet.support.text import quoted


def yaml_splits(path: Path, report: Report) -> Splits:
    """Return the splits. A missing one is skipped, because tools list all three even if they wrote fewer."""
    file = YamlFile.read(path)
    place = Location(str(path))
    root = file.keys.get("path")
    resolver = PathResolver([path.parent, *([path.parent / root] if isinstance(root, str) else [])], place, report)
    splits: Splits = {}
    for key, value in file.keys.items():
        if (split := split_called(key)) and value not in ("", "null", "~"):
            entries = value if isinstance(value, list) else [value]
            if not all(isinstance(entry, str) for entry in entries):
                raise model_error(place, "data-list", f"'{key}' must be a path, or a list of paths.")
            found = {entry: _find(entry, path.parent, resolver) for entry in entries}
            paths = [*filter(None, found.values())]
            # Keep a missing train split. Otherwise, training would use the validation images instead.
            if paths or split == "train":
                splits.setdefault(split, partial(_open, file, paths, report))
            for entry in (entry for entry in found if found[entry] is None):
                report.warn(place, "data-list", f"'{key}: {quoted(entry)}' was not found. Fix the path.")
    if not splits:
        message = "This file lists no images. Add 'train:' and 'val:' lines that each give a folder."
        raise model_error(place, "data-list", message)
    return splits


def _find(entry: str, home: Path, resolver: PathResolver) -> Path | None:
    beside = home / entry.removeprefix("../")  # Roboflow adds a ../ that is wrong.
    if is_folder(beside):
        return beside
    # A match on `images` alone would include the images of every split.
    found = resolver.find(entry, lambda path: is_folder(path) or is_file(path), from_here=False)
    is_other_split = found and is_folder(found) and split_in(entry) and not split_in("/".join(found.parts[-3:]))
    return None if is_other_split else found


def _open(file: YamlFile, paths: list[Path], report: Report) -> Dataset:
    images: list[Path] = []
    for path in paths:
        if is_folder(path):
            images += photographs(files_under(path), path)
        else:
            images += [path] if is_image(path) else images_in_list(path, report)
    dataset = yolo_dataset(Location(str(file.path)), images, file.path.parent, file.names)
    return replace(dataset, has_keypoints="kpt_shape" in file.keys)
