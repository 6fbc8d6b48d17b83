"""Data sets in COCO's JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pydarknet.data.coco_ids import CATEGORY_IDS
from pydarknet.data.dataset import Dataset
from pydarknet.support.diagnostics import Place, Report, refusal
from pydarknet.support.reading import is_file, read_bytes
from pydarknet.support.text import decode_lines, quoted
from pydarknet.vision.boxes import Labels

_MAX_JSON_BYTES = 2 << 30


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

    def truths(self, names: Sequence[str], report: Report) -> list[Labels]:
        ids = self.class_ids(names)
        rows = (
            [[ids[item["category_id"]], *item["box"]] for item in items if not item.get("iscrowd")]
            for items in self.objects
        )
        return [*map(Labels.from_lines, rows)]


def open_coco(path: Path) -> CocoDataset:
    place = Place(str(path))
    try:
        document = json.loads("\n".join(decode_lines(read_bytes(path, _MAX_JSON_BYTES))))
        images = {image["id"]: image for image in document["images"]}
        # A name becomes a line of a .names file.
        categories = {int(entry["id"]): " ".join(str(entry["name"]).split()) for entry in document["categories"]}
        objects: dict[Any, list[dict[str, Any]]] = {key: [] for key in images}
        for item in document["annotations"]:
            image = images[item["image_id"]]
            left, top, width, height = map(float, item["bbox"])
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
    home = annotations.absolute().parent
    split = annotations.stem.rpartition("_")[2]
    folders = (root / inner for root in (home, home.parent) for inner in ("", "images", split, f"images/{split}"))
    return next(filter(is_file, (folder / name.replace("\\", "/") for folder in folders)), Path(name))
