"""`detector valid`: results files for the COCO and Pascal VOC evaluation servers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pydarknet.compat.binary.boxes import DarknetBoxes, find_boxes
from pydarknet.compat.binary.outputs import encoded, json_results, voc_results
from pydarknet.compat.binary.validation_set import OnError, open_validation_set, readable_images
from pydarknet.darknet.cfg import Section
from pydarknet.darknet.names import read_data
from pydarknet.darknet.options import SectionOptions
from pydarknet.data.coco_ids import CATEGORY_IDS, image_id
from pydarknet.detector import Detector
from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.reading import PathLike
from pydarknet.vision.boxes import xywh_to_xyxy

_THRESHOLD = 0.001
_NMS = 0.6


def write_results(detector: Detector, data: PathLike, stem: str | None, on_error: OnError) -> list[Path]:
    """Detect objects in the .data file's `valid` list, and return the paths of the results files.

    There is one file for `eval=coco`, and otherwise one for each class.
    """
    options = SectionOptions(Section("data", Location(str(data)), read_data(data)), Report())
    if options.text("map"):
        message = "Mapping a class tree to a data set's classes with 'map=' is not supported. Remove the line."
        options.refuse("map", "bad-value", message)
    kind = options.choice("eval", ("coco", "voc"), "voc")
    folder = Path(options.text("results") or "results")
    paths = open_validation_set(data).images
    results = (
        (paths[index], find_boxes(detector, image, _THRESHOLD, _NMS, in_pixels=True))
        for index, image in readable_images(paths, detector.network.channels, on_error)
    )
    if kind == "coco":
        return [_write_coco(results, folder / f"{stem or 'coco_results'}.json", len(detector.names))]
    names = (re.sub(r'[\\/:*?"<>|\0]', "_", name) for name in detector.names)
    return _write_voc(results, [folder / f"{stem or 'comp4_det_test_'}{name}.txt" for name in names])


def _write_coco(results: Iterator[tuple[Path, DarknetBoxes]], path: Path, classes: int) -> Path:
    categories = CATEGORY_IDS if classes <= len(CATEGORY_IDS) else range(1, classes + 1)
    records = (
        f'{{"image_id":{_image_id(image)}, "category_id":{categories[label]}, '
        f'"bbox":[{left:f}, {top:f}, {right - left:f}, {bottom - top:f}], "score":{score:f}}}'
        for image, boxes in results
        for label, score, (left, top, right, bottom) in _in_pixels(boxes, origin=0)
    )
    with json_results(path).writing() as file:
        file.write(b"[\n")
        for number, record in enumerate(records):
            if number > 0:
                file.write(b",\n")
            file.write(record.encode())
        file.write(b"\n]\n")
    return path


def _write_voc(results: Iterator[tuple[Path, DarknetBoxes]], paths: Sequence[Path]) -> list[Path]:
    contents = {path: bytearray() for path in paths}  # classes with the same name share a file
    for path in contents:
        voc_results(path).check_writable()
    for image, boxes in results:
        for label, score, (left, top, right, bottom) in _in_pixels(boxes, origin=1):
            contents[paths[label]] += encoded(f"{image.stem} {score:f} {left:f} {top:f} {right:f} {bottom:f}\n")
    for path, lines in contents.items():
        voc_results(path).write(bytes(lines))
    return [*contents]


def _in_pixels(boxes: DarknetBoxes, origin: int) -> Iterator[tuple[int, float, list[float]]]:
    """Return each box's class, score and corners, clipped to the image. Pixels are numbered from `origin`."""
    found = boxes.candidates()
    limits = boxes.size * 2
    xyxy = np.clip(xywh_to_xyxy(found.xywh) * limits + origin, origin, limits)
    return zip(found.class_id.tolist(), found.score.tolist(), xyxy.tolist(), strict=True)


def _image_id(path: Path) -> int:
    """Return the number at the start of the file's name, as Darknet does.

    If there is none, as in COCO_val2014_000042.jpg, return the number at the end. Darknet gives 0 in that case.
    """
    match = re.match("[0-9]+", path.name)
    return int(match[0]) if match else image_id(path) or 0
