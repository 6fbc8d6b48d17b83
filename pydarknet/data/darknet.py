"""Reads data sets in Darknet's format: a .data file, lists of images, and a label file for each image."""

from functools import partial
from pathlib import Path

from pydarknet.darknet.cfg import Option
from pydarknet.darknet.names import read_data, read_names
from pydarknet.data.dataset import Dataset, Splits
from pydarknet.data.labels import label_path
from pydarknet.data.lists import list_entries
from pydarknet.data.paths import PathResolver, split_called
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.reading import is_file
from pydarknet.support.text import quoted

_NAMES_FILES = ("classes.txt", "_darknet.labels", "classes.names", "labels.txt")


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
    place = Location(str(path))
    homes = [project or path.parent, path.parent, path.parent / ".."]
    images = PathResolver(homes, place, report).images(list_entries(path))
    return Dataset(place, images, names or names_beside(images))


def names_beside(images: list[Path]) -> list[str] | None:
    """Return the class names that a labelling tool saved beside the label files or beside the images."""
    folders = [folder for image in images[:1] for folder in (label_path(image).parent, image.parent)]
    return next(filter(None, map(_listed_in, folders)), None)


def names_in(folder: Path) -> list[str] | None:
    """Return the class names in a data set's top folder. A .names file is used there too, if it is the only one."""
    own = [*folder.glob("*.names")]
    return _listed_in(folder) or _listed_in(folder / "labels") or (read_names(own[0]) if len(own) == 1 else None)


def _listed_in(folder: Path) -> list[str] | None:
    return next((read_names(folder / name) for name in _NAMES_FILES if is_file(folder / name)), None)
