"""Labelled images, in the forms that people keep them: a .data file, a list, a folder, or COCO's JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.darknet.coco import CATEGORY_IDS
from pydarknet.darknet.labels import label_path, read_image_list, read_labels
from pydarknet.darknet.names import read_data, read_names
from pydarknet.diagnostics import Place, Report, quoted, refusal
from pydarknet.files import IMAGE_SUFFIXES, PathLike, decode_lines, find_named_file, is_file, is_folder, read_bytes

_MAX_JSON_BYTES = 2 << 30


@dataclass(frozen=True)
class Dataset:
    place: Place
    images: list[Path]
    names: list[str] | None
    """Class names, if the data set brings its own."""

    def truths(self, names: Sequence[str], report: Report) -> list[FloatArray]:
        """For each image, rows of class, centre x, centre y, width and height. `names` are the model's."""
        files = [label_path(image) for image in self.images]
        missing = [file for file in files if not is_file(file)]
        if len(missing) == len(files):
            message = (
                f"none of its images has a label file, such as {missing[0]}. Put them there or in a labels folder."
            )
            raise refusal(self.place, "no-labels", message)
        if missing:
            message = (
                f"{len(missing)} of {len(files)} images have no label file, such as {missing[0]}, and count as empty."
            )
            report.warn(self.place, "no-labels", f"{message} Add an empty file where that is meant.")
        return [
            read_labels(file, len(names), report) if is_file(file) else np.zeros((0, 5), np.float32) for file in files
        ]


@dataclass(frozen=True)
class CocoDataset(Dataset):
    category_ids: list[int]
    objects: list[list[dict[str, Any]]]
    """Each image's annotations, with "box" added: relative and in centre form."""

    def class_ids(self, names: Sequence[str]) -> dict[int, int]:
        """Each category's class in the model: by name, else in order, else as COCO's own 80 are numbered."""
        own = self.names or []
        if set(own) <= set(names):
            return {category: names.index(name) for category, name in zip(self.category_ids, own, strict=True)}
        if len(own) == len(names):
            return {category: index for index, category in enumerate(self.category_ids)}
        if len(names) == len(CATEGORY_IDS) and set(self.category_ids) <= set(CATEGORY_IDS):
            return {category: CATEGORY_IDS.index(category) for category in self.category_ids}
        message = (
            f"has {len(own)} categories, which match the model's {len(names)} classes neither by name nor in number."
        )
        raise refusal(self.place, "label-class", f"{message} Pass the right --names.")

    def truths(self, names: Sequence[str], report: Report) -> list[FloatArray]:
        ids = self.class_ids(names)
        rows = (
            [[ids[item["category_id"]], *item["box"]] for item in items if not item.get("iscrowd")]
            for items in self.objects
        )
        return [np.array(boxes, np.float32).reshape(-1, 5) for boxes in rows]


def open_dataset(source: PathLike, split: Literal["train", "valid"]) -> Dataset:
    """`split` is the list that a .data file stands for."""
    path, place = Path(source), Place(str(source))
    if is_folder(path):
        dataset = Dataset(place, _images_under(path), _names_in(path))
    elif path.suffix.lower() == ".json":
        dataset = _open_coco(path)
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
    found = (path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def _names_in(folder: Path) -> list[str] | None:
    files = [*filter(is_file, [folder / "classes.txt", folder / "labels/classes.txt"])][:1] or [*folder.glob("*.names")]
    return read_names(files[0]) if len(files) == 1 else None


def _open_data(path: Path, split: str) -> Dataset:
    options = read_data(path)
    if split not in options:
        raise refusal(Place(str(path)), "data-list", f"has no '{split}=' line. Add one that names a list of images.")
    listing, named = find_named_file(options[split].value or "", path), options.get("names") or options.get("labels")
    names = read_names(find_named_file(named.value or "", path)) if named else None
    return Dataset(Place(str(listing)), read_image_list(listing), names)


def _open_coco(path: Path) -> CocoDataset:
    place = Place(str(path))
    try:
        document = json.loads("\n".join(decode_lines(read_bytes(path, _MAX_JSON_BYTES))))
        images = {image["id"]: image for image in document["images"]}
        # A name becomes a line of a .names file.
        categories = {int(entry["id"]): " ".join(str(entry["name"]).split()) for entry in document["categories"]}
        objects: dict[Any, list[dict[str, Any]]] = {key: [] for key in images}
        for item in document["annotations"]:
            image, (left, top, width, height) = images[item["image_id"]], map(float, item["bbox"])
            if item["category_id"] not in categories or not np.isfinite([left, top, width, height]).all():
                raise ValueError(f"annotation {item.get('id')} has an unknown category or no usable bbox")
            box = [(left + width / 2) / image["width"], (top + height / 2) / image["height"]]
            objects[item["image_id"]].append(item | {"box": [*box, width / image["width"], height / image["height"]]})
        files = [_coco_image(path, image["file_name"]) for image in images.values()]
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError, RecursionError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        message = f"is not a COCO data set with images, annotations and categories: {quoted(str(problem))}."
        raise refusal(place, "label-format", message) from error
    ids = sorted(categories)
    return CocoDataset(place, files, [categories[key] for key in ids], ids, [*objects.values()])


def _coco_image(annotations: Path, name: str) -> Path:
    """Beside the JSON, or where COCO keeps it: annotations/instances_val2017.json goes with val2017/."""
    home, split = annotations.absolute().parent, annotations.stem.rpartition("_")[2]
    folders = (root / inner for root in (home, home.parent) for inner in ("", "images", split, f"images/{split}"))
    return next(filter(is_file, (folder / name.replace("\\", "/") for folder in folders)), Path(name))
