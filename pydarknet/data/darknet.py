"""Reads data sets in Darknet's format: a .data file, lists of images, and a label file for each image."""

from functools import partial
from pathlib import Path, PureWindowsPath

from pydarknet.darknet.cfg import Option
from pydarknet.darknet.names import read_data, read_names
from pydarknet.data.dataset import Dataset, Splits
from pydarknet.data.lists import list_entries
from pydarknet.data.names_files import yolo_dataset
from pydarknet.data.paths import PathResolver, split_called
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.text import quoted


def data_file_splits(path: Path, report: Report) -> Splits:
    options = read_data(path)
    resolver = PathResolver([path.parent, path.parent / ".."], Location(str(path)), report)

    def named_by(option: Option) -> Path:
        if found := resolver.find(option.value or ""):
            return found
        raise model_error(option.place, "data-list", f"'{quoted(option.value or '')}' was not found. Fix the path.")

    def open_split(option: Option) -> Dataset:
        named = options.get("names") or options.get("labels")
        listing = named_by(option)
        return open_list(listing, report, read_names(named_by(named)) if named else None, path.parent)

    # CVAT uses each subset's name as a key, such as Validation. Darknet's own key takes precedence.
    splits: Splits = {
        split: partial(open_split, options.get(split, option))
        for key, option in options.items()
        if (split := split_called(key))
    }
    if not splits:
        message = "This file has no 'train=' or 'valid=' line. Add one that names a list of images."
        raise model_error(Location(str(path)), "data-list", message)
    return splits


def open_list(path: Path, report: Report, names: list[str] | None = None, project: Path | None = None) -> Dataset:
    return yolo_dataset(Location(str(path)), images_in_list(path, report, project), project or path.parent, names)


def images_in_list(path: Path, report: Report, project: Path | None = None) -> list[Path]:
    """A list that a script made may name the hidden files that macOS adds."""
    entries = [entry for entry in list_entries(path) if not PureWindowsPath(entry).name.startswith("._")]
    homes = [project or path.parent, path.parent, path.parent / ".."]
    return PathResolver(homes, Location(str(path)), report).images(entries)
