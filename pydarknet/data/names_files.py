"""Finds the file that lists a data set's class names."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from pydarknet.darknet.names import read_names
from pydarknet.data.dataset import Dataset
from pydarknet.data.pairing import IMAGE_FOLDERS, label_folders
from pydarknet.data.paths import split_in
from pydarknet.data.yaml_file import YamlFile
from pydarknet.support.diagnostics import Location, ModelError, model_error
from pydarknet.support.reading import absolute, is_file, is_hidden

_YAML_FILES = ("data.yaml", "dataset.yaml")
_USUAL_FILES = ("classes.txt", "_darknet.labels", "classes.names", "labels.txt")
_OTHER_FILES = re.compile(
    r"(?i).*\.(names|labels|ya?ml)|(\w+[_.-])?(class(es)?|names|labels?)([_-]?(names|list))?\.txt"
)


def yolo_dataset(place: Location, images: list[Path], top: Path, names: list[str] | None = None) -> Dataset:
    """Return a data set with YOLO labels. Without `names`, look for them between the images and the folder `top`."""
    if names:
        return Dataset(place, images, names)
    folders = [each for folder in {image.parent: 0 for image in images} for each in label_folders(folder, "labels")]
    if usual := _read_all([*_usual_file_around(top), *filter(None, map(_usual_file_in, folders))]):
        _check_agreement(usual)
        return Dataset(place, images, _longest_extension(usual.values()))
    others = _read_all(path for folder in _nearby(folders, top) for path in _other_files_in(folder))
    distinct = {tuple(listed): path for path, listed in others.items()}
    if len(distinct) == 1:
        return Dataset(place, images, next(iter(others.values())))
    return Dataset(place, images, None, possible_names=distinct)


def names_in(folder: Path) -> list[str]:
    """Return the class names in a data set's top folder. A .names file is used there too, if it is the only one."""
    path = _top_file_in(folder)
    return read_names(path) if path else []


def _usual_file_around(top: Path) -> list[Path]:
    """Look in a folder. If it is only part of a data set, as `valid/images` is, look in its parents too."""
    home = Path(absolute(str(top)))
    for folder in (home, *home.parents[:3]):
        for path in (folder / name for name in _YAML_FILES):
            if is_file(path) and YamlFile.read(path).names:
                return [path]
        if found := _top_file_in(folder):
            return [found]
        is_split = re.fullmatch(r"[A-Za-z]+[0-9]*", folder.name) and split_in(folder.name)
        if not (is_split or folder.name.lower() in IMAGE_FOLDERS):
            break
    return []


def _top_file_in(folder: Path) -> Path | None:
    own = [path for path in _files_in(folder) if path.suffix == ".names"]
    return _usual_file_in(folder) or _usual_file_in(folder / "labels") or (own[0] if len(own) == 1 else None)


def _usual_file_in(folder: Path) -> Path | None:
    return next(filter(is_file, (folder / name for name in _USUAL_FILES)), None)


def _nearby(folders: Iterable[Path], top: Path) -> list[Path]:
    """Return the folders from `folders` up to `top`, and those directly inside `top`."""
    home = Path(absolute(str(top)))
    whole = [Path(absolute(str(folder))) for folder in folders]
    above = [parent for folder in whole for parent in folder.parents if parent.is_relative_to(home)]
    return [*dict.fromkeys([*whole, *above, home, *_files_in(home)])]


def _other_files_in(folder: Path) -> list[Path]:
    return [path for path in _files_in(folder) if _OTHER_FILES.fullmatch(path.name) and _holds_names(path)]


def _holds_names(path: Path) -> bool:
    """A file such as label.txt may hold an image's boxes, and train_names.txt may list images."""
    with suppress(ModelError):
        names = _read(path)
        return bool(names) and not re.search(r"(?i)\.(jpe?g|png)\b|^[0-9]+(\s+[-0-9.,e]+){4}", names[0])
    return False


def _files_in(folder: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        return sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    return []


def _read(path: Path) -> list[str]:
    return YamlFile.read(path).names or [] if path.suffix.lower() in (".yaml", ".yml") else read_names(path)


def _read_all(paths: Iterable[Path]) -> dict[Path, list[str]]:
    return {path: names for path in dict.fromkeys(paths) if (names := _read(path))}


def _longest_extension(lists: Iterable[list[str]]) -> list[str]:
    """labelImg appends each new class, so a later folder's list may continue the first list."""
    first, *others = lists
    return max([first, *(names for names in others if names[: len(first)] == first)], key=len)


def _check_agreement(files: dict[Path, list[str]]) -> None:
    distinct: dict[Sequence[str], Path] = {tuple(names): path for path, names in files.items()}
    for (first, first_path), (second, second_path) in combinations(distinct.items(), 2):
        if any(name in second and second.index(name) != first.index(name) for name in first):
            message = (
                f"This file and {first_path} list the same classes in different orders, so a class id does not mean "
                "the same class in every label file. Renumber the labels, or remove the file that is wrong."
            )
            raise model_error(Location(str(second_path)), "label-class", message)
