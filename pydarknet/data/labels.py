"""Finds and reads each image's YOLO label file, and checks the boxes of every format."""

import math
from collections.abc import Sequence
from pathlib import Path

from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.reading import PathLike, is_file, read_lines
from pydarknet.support.text import plural
from pydarknet.vision.boxes import Labels

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")

_ROUNDING = 0.01  # Labelling tools write boxes that extend slightly beyond the edges.
_SURELY_PIXELS = 2  # A larger coordinate must be in pixels.


def label_path(image: Path) -> Path:
    return find_annotation_file(image, ".txt", "labels")


def find_annotation_file(image: Path, suffix: str, folder: str) -> Path:
    """Find an image's annotation file: beside it, or in the `folder` that mirrors `images` or `JPEGImages`."""
    beside = image.with_suffix(suffix) if image.name else image
    parts = beside.absolute().parts
    spellings = (folder, folder.title(), folder.upper())
    mirrors = (
        Path(*parts[:index], spelling, *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index].lower() in IMAGE_FOLDERS
        for spelling in spellings
    )
    inner = (beside.parent / spelling / beside.name for spelling in spellings)
    return next(filter(is_file, (beside, *mirrors, *inner)), beside)


def read_labels(path: PathLike, classes: int | None, report: Report, has_keypoints: bool = False) -> Labels:
    """Read a YOLO label file. Invalid lines are reported and skipped."""
    rows = []
    for number, text in enumerate(read_lines(path), 1):
        if fields := text.partition("#")[0].split():
            place = Location(str(path), number, text)
            values = _numbers(fields[:5] if has_keypoints else fields)
            if error := _line_error(values, classes):
                report.error(place, *error)
            elif box := usable_box(_box_in(values[1:]), place, report):
                rows.append([values[0], *box])
    return Labels.from_lines(rows)


def from_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]


def usable_box(box: Sequence[float], place: Location, report: Report, what: str = "This box") -> Sequence[float] | None:
    """Clip a relative box (centre and size) if it extends too far. Return None if it has no area in the image."""
    x, y, width, height = box
    overshoots = max(box) > 1 + _ROUNDING or min(x, y) < -_ROUNDING
    if overshoots:
        box = from_corners(max(x - width / 2, 0), max(y - height / 2, 0), min(x + width / 2, 1), min(y + height / 2, 1))
    if min(box[2:]) <= 0:
        report.warn(place, "label-empty", f"{what} has no area inside the image, so it is skipped.")
        return None
    if overshoots:
        report.warn(place, "label-clipped", f"{what} extends beyond the image, so it is clipped.")
    return box


def _numbers(fields: list[str]) -> list[float]:
    try:
        return [float(field.replace(",", ".")) for field in fields]
    except ValueError:
        return []


def _box_in(values: list[float]) -> list[float]:
    """Return the box, or the bounding box of a polygon. One extra number at the end is a score, and is ignored."""
    if len(values) < 6:
        return values[:4]
    xs, ys = values[:-1:2], values[1::2]
    return from_corners(min(xs), min(ys), max(xs), max(ys))


def _line_error(values: list[float], classes: int | None) -> tuple[str, str] | None:
    """Return the diagnostic code and the message if a label line is invalid."""
    if len(values) < 5 or not all(map(math.isfinite, values)) or not values[0].is_integer():
        message = "This line must have five numbers separated by spaces: class, centre x, centre y, width and height."
        return "label-format", message
    label = values[0]
    if not 0 <= label < (classes or 100_000):
        if not classes:
            return "label-class", f"Class {label:g} is out of range. Class ids start at 0."
        known = f"With {plural(classes, 'class', 'classes')}, the valid ids are 0 to {classes - 1}."
        return "label-class", f"Class {label:g} is out of range. {known}"
    if max(_box_in(values[1:])) > _SURELY_PIXELS:
        return "label-range", "These look like pixel coordinates. Divide them by the image's width and height."
    return None
