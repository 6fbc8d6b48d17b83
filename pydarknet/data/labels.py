"""The YOLO label file that goes with each image, and the rules that every box is held to."""

import math
from collections.abc import Sequence
from pathlib import Path

from pydarknet.support.diagnostics import Place, Report
from pydarknet.support.reading import PathLike, is_file, read_lines
from pydarknet.vision.boxes import Labels

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")

_ROUNDING = 0.01  # labelling tools overshoot the edges a little
_SURELY_PIXELS = 2


def label_path(image: Path) -> Path:
    return companion_of(image, ".txt", "labels")


def companion_of(image: Path, suffix: str, folder: str) -> Path:
    """A file that goes with an image: beside it, or in the `folder` that mirrors `images` or `JPEGImages`."""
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
    """Bad lines are reported and left out."""
    rows = []
    for number, text in enumerate(read_lines(path), 1):
        if fields := text.partition("#")[0].split():
            place = Place(str(path), number, text)
            values = _numbers(fields[:5] if has_keypoints else fields)
            if fault := _fault(values, classes):
                report.error(place, *fault)
            elif box := usable_box(_box_in(values[1:]), place, report):
                rows.append([values[0], *box])
    return Labels.from_lines(rows)


def from_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]


def usable_box(box: Sequence[float], place: Place, report: Report, what: str = "this box") -> Sequence[float] | None:
    """A relative box in centre form, clipped if it reaches too far; None if nothing is left of it."""
    x, y, width, height = box
    overshoots = max(box) > 1 + _ROUNDING or min(x, y) < -_ROUNDING
    if overshoots:
        box = from_corners(max(x - width / 2, 0), max(y - height / 2, 0), min(x + width / 2, 1), min(y + height / 2, 1))
    if min(box[2:]) <= 0:
        report.warn(place, "label-empty", f"{what} has no area within the image, and is left out.")
        return None
    if overshoots:
        report.warn(place, "label-clipped", f"{what} reaches beyond the image, and is clipped.")
    return box


def _numbers(fields: list[str]) -> list[float]:
    try:
        return [float(field.replace(",", ".")) for field in fields]
    except ValueError:
        return []


def _box_in(values: list[float]) -> list[float]:
    """A box, or a polygon's bounds. One number more is a score."""
    if len(values) < 6:
        return values[:4]
    xs, ys = values[:-1:2], values[1::2]
    return from_corners(min(xs), min(ys), max(xs), max(ys))


def _fault(values: list[float], classes: int | None) -> tuple[str, str] | None:
    if len(values) < 5 or not all(map(math.isfinite, values)) or not values[0].is_integer():
        return "label-format", "expected five numbers with spaces between: class, centre x, centre y, width, height."
    label = values[0]
    if not 0 <= label < (classes or 100_000):
        known = f"there are {classes} classes, 0 to {classes - 1}" if classes else "classes count from 0"
        return "label-class", f"class {label:g} is out of range: {known}."
    if max(_box_in(values[1:])) > _SURELY_PIXELS:
        return "label-range", "these look like pixel coordinates. Divide them by the image's width and height."
    return None
