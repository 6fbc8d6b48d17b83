"""Reads YOLO label files, and checks the boxes of every format."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.reading import PathLike, read_lines
from pydarknet.support.text import plural
from pydarknet.vision.boxes import Labels

_ROUNDING = 0.01  # Labelling tools write boxes that extend slightly beyond the edges.
_SURELY_PIXELS = 2  # A larger coordinate must be in pixels.
_BOX_FIELDS = 5
_KEYPOINT_REACH = 0.7  # how far a keypoint may be from its box's centre, as a fraction of the box's size


class LabelLine(NamedTuple):
    place: Location
    fields: list[str]


def read_labels(path: PathLike, classes: int | None, report: Report) -> Labels:
    """Read a YOLO label file. Invalid lines are reported and skipped."""
    lines = read_label_lines(path)
    return parse_labels(lines, classes, report, has_keypoints=look_like_keypoints(lines))


def read_label_lines(path: PathLike) -> list[LabelLine]:
    lines = (Location(str(path), number, text) for number, text in enumerate(read_lines(path), 1))
    return [LabelLine(place, fields) for place in lines if (fields := place.text.partition("#")[0].split())]


def parse_labels(lines: Sequence[LabelLine], classes: int | None, report: Report, has_keypoints: bool) -> Labels:
    rows = []
    for place, fields in lines:
        values = _numbers(fields[:_BOX_FIELDS] if has_keypoints else fields)
        if error := _line_error(values, classes):
            report.error(place, *error)
        elif box := usable_box(_box_in(values[1:]), place, report):
            rows.append([values[0], *box])
    return Labels.from_lines(rows)


def look_like_keypoints(lines: Sequence[LabelLine]) -> bool:
    """Return whether the long lines hold a box and its keypoints, and not a polygon.

    Such lines all have the same length, and their points lie in their boxes. A small polygon's points can also lie in
    the "box" of its first two points. But then its second point does too, whereas a box's size is not a point in it.
    """
    long_lines = [line.fields for line in lines if len(line.fields) > _BOX_FIELDS + 1]
    if len({len(fields) for fields in long_lines}) != 1:
        return False
    rows = [values[1:] for values in map(_numbers, long_lines) if values]
    if rows and all(map(_has_visibility_flags, rows)):
        return True
    holding = [row for row in rows if all(_is_in(row, x, y) for x, y in zip(row[4::2], row[5::2], strict=False))]
    size_outside = sum(not _is_in(row, row[2], row[3]) for row in holding)
    return len(holding) >= 0.9 * len(rows) and size_outside > 0.3 * len(rows)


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


def _has_visibility_flags(row: Sequence[float]) -> bool:
    """Return whether the box is followed by triples of x, y and a flag that is 0, 1 or 2."""
    return (len(row) - 4) % 3 == 0 and {*row[6::3]} <= {0, 1, 2} and any(value % 1 for value in row[4::3])


def _is_in(box: Sequence[float], x: float, y: float) -> bool:
    """A keypoint that is not visible is written as 0, 0 or as -1, -1, and counts as inside."""
    is_near = abs(x - box[0]) <= _KEYPOINT_REACH * box[2] and abs(y - box[1]) <= _KEYPOINT_REACH * box[3]
    return is_near or max(x, y) <= 0
