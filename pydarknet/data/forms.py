"""Tells the form of a data set, and reads Darknet's own: a .data file, a list or a folder."""

from pathlib import Path
from typing import Literal

from pydarknet.darknet.names import read_data, read_names
from pydarknet.data.coco import open_coco
from pydarknet.data.dataset import Dataset
from pydarknet.data.folders import FileFinder
from pydarknet.data.lists import read_image_list
from pydarknet.support.diagnostics import Place, refusal
from pydarknet.support.filetypes import IMAGE_SUFFIXES
from pydarknet.support.reading import PathLike, find_named_file, is_file, is_folder
from pydarknet.support.text import quoted


def open_dataset(source: PathLike, split: Literal["train", "valid"]) -> Dataset:
    """`split` is the list that a .data file stands for."""
    path = Path(source)
    place = Place(str(source))
    if is_folder(path):
        dataset = Dataset(place, _images_under(path), _names_in(path))
    elif path.suffix.lower() == ".json":
        dataset = open_coco(path)
    elif path.suffix.lower() == ".data":
        dataset = _open_data(path, split)
    else:
        dataset = Dataset(place, read_image_list(path), None)
    if not dataset.images:
        raise refusal(
            dataset.place, "no-images", "holds no images. Give a .data file, a list, a folder or a COCO .json."
        )
    if missing := [image for image in dataset.images if not is_file(image)]:
        message = (
            f"{len(missing)} of its {len(dataset.images)} images were not found, such as '{quoted(str(missing[0]))}'."
        )
        raise refusal(dataset.place, "no-images", f"{message} Fix the paths.")
    return dataset


def _images_under(folder: Path) -> list[Path]:
    return [Path(found.path) for found in FileFinder(IMAGE_SUFFIXES).under(str(folder)) if not found.problem]


def _names_in(folder: Path) -> list[str] | None:
    files = [*filter(is_file, [folder / "classes.txt", folder / "labels/classes.txt"])][:1] or [*folder.glob("*.names")]
    return read_names(files[0]) if len(files) == 1 else None


def _open_data(path: Path, split: str) -> Dataset:
    options = read_data(path)
    if split not in options:
        raise refusal(Place(str(path)), "data-list", f"has no '{split}=' line. Add one that names a list of images.")
    listing = find_named_file(options[split].value or "", path)
    named = options.get("names") or options.get("labels")
    names = read_names(find_named_file(named.value or "", path)) if named else None
    return Dataset(Place(str(listing)), read_image_list(listing), names)
