"""Reads data sets in Pascal VOC's format: an XML file for each image, and lists in ImageSets/Main."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from pydarknet.data.darknet import names_in
from pydarknet.data.dataset import Dataset, Splits, Truth
from pydarknet.data.labels import find_annotation_file, from_corners, usable_box
from pydarknet.data.lists import list_entries
from pydarknet.data.paths import is_image, split_in
from pydarknet.errors import ImageError
from pydarknet.media.images import load_image
from pydarknet.support.diagnostics import Location, ModelError, Report, model_error
from pydarknet.support.reading import is_file, read_bytes
from pydarknet.support.text import decode_lines, quoted
from pydarknet.vision.boxes import Labels

_MAX_BYTES = 64 << 20
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class _VocObject(NamedTuple):
    name: str
    box: list[float]
    is_difficult: bool


@dataclass(frozen=True)
class VocDataset(Dataset):
    xmls: dict[Path, Path]
    """The XML file of each image."""
    objects: dict[Path, list[_VocObject] | ModelError]
    """The objects in each XML file, or the error from reading it."""

    def read(self, classes: int | None, report: Report) -> list[Truth]:
        files = [self.xmls.get(image, image.with_suffix(".xml")) for image in self.images]
        self._check_present(files, report)
        return [self._truth(file, report) for file in files]

    def _truth(self, file: Path, report: Report) -> Truth:
        assert self.names is not None
        objects = self.objects.get(file, [])
        if isinstance(objects, ModelError):
            report.diagnostics += objects.diagnostics
            objects = []
        rows: dict[bool, list[list[float]]] = {False: [], True: []}
        for number, (name, box, is_difficult) in enumerate(objects, 1):
            if usable := usable_box(box, Location(str(file)), report, f"Object {number}"):
                rows[is_difficult].append([self.names.index(name), *usable])
        return Truth(Labels.from_lines(rows[False]), Labels.from_lines(rows[True]))


def xml_files(files: Sequence[Path]) -> dict[Path, Path]:
    """Return the XML file of each image.

    Labelling tools use different folders, so the file may be anywhere if no other image or XML file has its name.
    """
    images = [*filter(is_image, files)]
    xmls = [path for path in files if path.suffix == ".xml"]
    counts = Counter(path.stem for path in (*images, *xmls))
    paired = {xml.stem: xml for xml in xmls if counts[xml.stem] == 2}
    found = {image: paired.get(image.stem) or find_annotation_file(image, ".xml", "annotations") for image in images}
    return {image: xml for image, xml in found.items() if is_file(xml)}


def voc_splits(root: Path, groups: dict[str, list[Path]], files: Sequence[Path], report: Report) -> Splits:
    """Return the splits. They come from the ImageSets lists in `files`, or else from `groups`, the images by folder."""
    images = [image for group in groups.values() for image in group]
    xmls = xml_files(files)
    objects = {xml: _parsed(xml, image) for image, xml in xmls.items()}
    used = {each.name for found in objects.values() if isinstance(found, list) for each in found}
    listed = names_in(root) or []
    names = listed if used <= {*listed} else sorted(used)  # Every split must have the same names.

    def open_images(place: Path, chosen: list[Path]) -> Dataset:
        return VocDataset(Location(str(place)), chosen, names, xmls, objects)

    def open_lists(lists: list[Path]) -> Dataset:
        return open_images(lists[0], [image for path in lists for image in _listed(path, images, report)])

    if lists := _image_sets(files):
        return {split: partial(open_lists, paths) for split, paths in lists.items()}
    return {split: partial(open_images, root, group) for split, group in groups.items()}


def _image_sets(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Return the ImageSets/Main lists of each split. Lists such as cat_train.txt are for classifiers, and are skipped.

    If there is a trainval list but no train list, the val list is dropped, because trainval includes its images.
    """
    lists: dict[str, list[Path]] = {}
    for path in files:
        if [part.lower() for part in path.parts[-3:-1]] == ["imagesets", "main"] and path.stem.isalpha():
            lists.setdefault(split_in(path.stem) or path.stem.lower(), []).append(path)
    splits: dict[str, list[Path]] = {split: lists[split] for split in ("train", "valid", "test") if split in lists}
    if "trainval" in lists and "train" not in lists:
        splits = {split: paths for split, paths in splits.items() if split != "valid"} | {"train": lists["trainval"]}
    return splits


def _listed(path: Path, images: Sequence[Path], report: Report) -> list[Path]:
    own = [image for image in images if image.is_relative_to(path.parents[2])]
    by_name = {key: image for image in own for key in (image.stem, image.name)}
    entries = list_entries(path)
    found = [by_name.get(entry.replace("\\", "/").rpartition("/")[2]) for entry in entries]
    for entry in (entry for entry, image in zip(entries, found, strict=True) if image is None):
        report.warn(Location(str(path)), "bad-image", f"The image '{quoted(entry)}' was not found, so it is skipped.")
    return [*filter(None, found)]


def _parsed(xml: Path, image: Path) -> list[_VocObject] | ModelError:
    try:
        root = ElementTree.fromstring("\n".join(decode_lines(read_bytes(xml, _MAX_BYTES))).strip())
        if root.tag != "annotation":
            raise ValueError(f"its root element is <{root.tag}>, not <annotation>")
        size = [_number(root, f"size/{side}", default="0") for side in ("width", "height")]
        elements = root.findall("object")
        if elements and min(size) <= 0:  # labelImg writes a size of 0 when it does not know the size.
            size = [*load_image(image, 1).shape[1::-1]]
        return [_object(element, size) for element in elements]
    except ImageError:
        return []  # The error is reported when the image is read again.
    except ModelError as error:
        return error
    except (ElementTree.ParseError, ValueError) as error:
        message = f"This file is not a Pascal VOC annotation: {quoted(str(error))}."
        return model_error(Location(str(xml)), "label-format", message)


def _object(element: ElementTree.Element, size: list[float]) -> _VocObject:
    name = " ".join(element.findtext("name", "").split())
    if not name:
        raise ValueError("an object has no <name>")
    corners = [_number(element, f"bndbox/{corner}") / side for corner, side in zip(_CORNERS, size * 2, strict=True)]
    return _VocObject(name, from_corners(*corners), element.findtext("difficult", "").strip().lower() in ("1", "true"))


def _number(element: ElementTree.Element, tag: str, default: str = "nan") -> float:
    value = float((element.findtext(tag, "").strip() or default).replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(f"an object has no number in <{tag}>")
    return value
