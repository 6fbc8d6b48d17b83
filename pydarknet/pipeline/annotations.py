"""Detections as annotations, in the forms that labelling and training tools read."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

from pydarknet.pipeline.records import CORNERS, Record
from pydarknet.support.ownership import OwnFile
from pydarknet.support.text import printable

_MADE_BY = "model-labelled by pydarknet"


def voc_xml(record: Record, image: Path, channels: int) -> bytes:
    """Corners are whole pixels, since most readers of the form accept no others."""
    root = ElementTree.Element("annotation")
    _add(root, folder=image.parent.name, filename=image.name)
    _add(ElementTree.SubElement(root, "source"), annotation=_MADE_BY)
    _add(ElementTree.SubElement(root, "size"), width=record["width"], height=record["height"], depth=channels)
    for box in _distinct(record):
        left, top, right, bottom = (round(box[corner]) for corner in CORNERS)
        if left < right and top < bottom:
            element = ElementTree.SubElement(root, "object")
            _add(element, name=box["name"], pose="Unspecified", truncated=0, difficult=0)
            _add(ElementTree.SubElement(element, "bndbox"), xmin=left, ymin=top, xmax=right, ymax=bottom)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8") + b"\n"


def write_coco(document: OwnFile, records: Callable[[], Iterable[Record]], names: Sequence[str]) -> None:
    """The records are read twice, so that none is held in memory."""

    def images() -> Iterator[tuple[int, Record]]:
        return enumerate((record for record in records() if "image" in record), 1)

    def annotations() -> Iterator[Record]:
        ids = count(1)
        for image_id, record in images():
            for box in _distinct(record):
                size = [round(box["x2"] - box["x1"], 2), round(box["y2"] - box["y1"], 2)]
                place = {"bbox": [box["x1"], box["y1"], *size], "area": round(size[0] * size[1], 2), "iscrowd": 0}
                yield {"id": next(ids), "image_id": image_id, "category_id": box["class_id"] + 1} | place

    with document.writing() as file:
        file.write(b'{"info": {"description": "%b"}, "licenses": []' % _MADE_BY.encode())
        entries = (
            {"id": n, "file_name": each["image"], "width": each["width"], "height": each["height"]}
            for n, each in images()
        )
        _write_list(file, "images", entries)
        _write_list(file, "annotations", annotations())
        _write_list(file, "categories", ({"id": number, "name": name} for number, name in enumerate(names, 1)))
        file.write(b"}\n")


def _distinct(record: Record) -> list[Record]:
    """A box that has two classes keeps only its best, and one with no area is of no use."""
    best: dict[tuple[float, ...], Record] = {}
    for box in record["detections"]:
        if box["x1"] < box["x2"] and box["y1"] < box["y2"]:
            best.setdefault(tuple(box[corner] for corner in CORNERS), box)
    return [*best.values()]


def _add(parent: ElementTree.Element, **children: object) -> None:
    for tag, value in children.items():
        ElementTree.SubElement(parent, tag).text = printable(str(value))  # XML cannot hold control characters


def _write_list(file: BinaryIO, key: str, entries: Iterable[Record]) -> None:
    file.write(b',\n"%b": [' % key.encode())
    for index, entry in enumerate(entries):
        file.write(b",\n"[not index :] + json.dumps(entry).encode())
    file.write(b"\n]")
