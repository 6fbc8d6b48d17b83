"""Reads data sets in COCO's JSON format."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydarknet.data.classes import are_placeholders
from pydarknet.data.coco_ids import CATEGORY_IDS
from pydarknet.data.dataset import Dataset, Truth
from pydarknet.data.labels import usable_box
from pydarknet.data.paths import PathResolver
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.reading import read_bytes, read_start
from pydarknet.support.text import decode_lines, quoted
from pydarknet.vision.boxes import Labels

_MAX_JSON_BYTES = 2 << 30
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")


@dataclass(frozen=True)
class CocoDataset(Dataset):
    category_ids: list[str]
    objects: list[list[dict[str, Any]]]
    """Each image's annotations, with "class" and "box" added. A box is a centre and a size, relative to the image."""

    def read(self, classes: int | None, report: Report) -> list[Truth]:
        def rows(items: list[dict[str, Any]]) -> list[list[float]]:
            boxes = [usable_box(item["box"], self.place, report, f"Annotation {item['id']}") for item in items]
            return [[item["class"], *box] for item, box in zip(items, boxes, strict=True) if box]

        return [
            Truth(Labels.from_lines(rows([item for item in items if not item["iscrowd"]]))) for items in self.objects
        ]

    def class_ids(self, own: Sequence[Truth], names: Sequence[str], report: Report, is_partial: bool) -> list[int]:
        """Match by COCO's official ids if the data set uses only those and the model has 80 unnamed classes."""
        official = [*map(str, CATEGORY_IDS)]
        if len(names) == len(official) and are_placeholders(names) and {*self.category_ids} <= {*official}:
            return [*map(official.index, self.category_ids)]
        return super().class_ids(own, names, report, is_partial)


def is_coco(path: Path) -> bool:
    """Return whether a file that was found in a folder looks like COCO annotations for object detection."""
    if path.suffix.lower() != ".json" or path.name.startswith(_OTHER_TASKS):
        return False
    start = b"".join((read_start(path, 1 << 16) or b"").split(b"\0"))
    return not start.lstrip().startswith(b"[") and (b'"file_name"' in start or b'"category_id"' in start)


def open_coco(path: Path, report: Report, keep_parents: bool = False) -> CocoDataset:
    place = Location(str(path))
    try:
        document = json.loads("\n".join(decode_lines(read_bytes(path, _MAX_JSON_BYTES))))
        images = {_key(image["id"]): image for image in document["images"]}
        categories = _categories(document, keep_parents)
        classes = {key: index for index, key in enumerate(categories)}
        objects: dict[str, list[dict[str, Any]]] = {key: [] for key in images}
        for number, item in enumerate(document["annotations"]):
            item = {"id": number} | item | {"iscrowd": int(item.get("iscrowd") or 0)}
            image = _key(item["image_id"])
            category = _key(item["category_id"])
            if image not in images or category not in classes:
                raise ValueError(f"annotation {item['id']} has an unknown image or category")
            objects[image].append(item | {"class": classes[category], "box": _box(item, images[image])})
        file_names = [str(image["file_name"]) for image in images.values()]
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        message = f"This file is not a COCO data set with images, annotations and categories: {quoted(str(problem))}."
        raise model_error(place, "label-format", message) from error
    files = PathResolver(_image_folders(path), place, report).images(file_names, from_here=False)
    return CocoDataset(place, files, [*categories.values()], [*categories], [*objects.values()])


def _key(value: object) -> str:
    """Normalise an id. Different tools write the same id as 1, 1.0 or "1"."""
    return str(value).removesuffix(".0")


def _categories(document: Any, keep_parents: bool) -> dict[str, str]:
    """Return the class names by id, in id order. Skip unused parent categories, such as Roboflow's project name."""
    names = {_key(entry["id"]): " ".join(str(entry["name"]).split()) for entry in document["categories"]}
    parents = set() if keep_parents else {str(entry.get("supercategory")) for entry in document["categories"]}
    roots = {_key(entry["id"]) for entry in document["categories"] if entry.get("supercategory") != entry["name"]}
    used = {_key(item["category_id"]) for item in document["annotations"]}
    kept = [key for key, name in names.items() if key in used or not (name in parents and key in roots)]
    return {key: names[key] for key in sorted(kept, key=lambda key: key.zfill(20))}


def _box(item: dict[str, Any], image: dict[str, Any]) -> list[float]:
    left, top, width, height = map(float, item["bbox"])
    if not all(map(math.isfinite, (left, top, width, height))):
        raise ValueError(f"annotation {item['id']} has no valid bbox")
    image_width, image_height = float(image["width"]), float(image["height"])
    x, y = left + width / 2, top + height / 2
    return [x / image_width, y / image_height, width / image_width, height / image_height]


def _image_folders(annotations: Path) -> list[Path]:
    """Return the folders that may hold the images: beside the JSON file, or in COCO's layout.

    In that layout, the images of annotations/instances_val2017.json are in val2017/.
    """
    home = annotations.absolute().parent
    split = annotations.stem.rpartition("_")[2]
    roots = (home.parent, home) if home.name.lower() == "annotations" else (home, home.parent)
    return [root / inner for root in roots for inner in ("", split, f"images/{split}", "images", "data")]
