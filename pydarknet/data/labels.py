"""The YOLO label file that goes with each image."""

import math
import re
from pathlib import Path

from pydarknet.support.diagnostics import Place, Report
from pydarknet.support.reading import PathLike, is_file, read_lines
from pydarknet.vision.boxes import Labels

_ROUNDING = 0.01  # labelling tools overshoot the edges a little


def label_path(image: Path) -> Path:
    """Where an image's labels are: beside it, or in the `labels` folder that mirrors `images` or `JPEGImages`."""
    beside = image.with_suffix(".txt") if image.name else image
    parts = beside.absolute().parts
    mirrors = (
        Path(*parts[:index], "labels", *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index] in ("images", "JPEGImages")
    )
    return next(filter(is_file, (beside, *mirrors, beside.parent / "labels" / beside.name)), beside)


def read_labels(path: PathLike, classes: int, report: Report) -> Labels:
    """Bad lines are reported and left out."""
    rows = []
    for number, text in enumerate(read_lines(path), 1):
        if fields := re.split("#", text, maxsplit=1)[0].split():
            values = _numbers(fields)
            if fault := _fault(values, classes):
                report.error(Place(str(path), number, text), *fault)
            else:
                rows.append(values)
    return Labels.from_lines(rows)


def _numbers(fields: list[str]) -> list[float]:
    try:
        return [float(field) for field in fields]
    except ValueError:
        return []


def _fault(values: list[float], classes: int) -> tuple[str, str] | None:
    if len(values) != 5 or not all(map(math.isfinite, values)) or not values[0].is_integer():
        return "label-format", "expected five numbers with spaces between: class, centre x, centre y, width, height."
    label, *box = values
    if not 0 <= label < classes:
        return "label-class", f"class {label:g} is out of range: the model has {classes} classes, 0 to {classes - 1}."
    if max(box) > 1 + _ROUNDING:
        return "label-range", "these look like pixel coordinates. Divide them by the image's width and height."
    if min(box[:2]) < -_ROUNDING or min(box[2:]) <= 0:
        return "label-range", "a box needs a centre from 0 to 1 and a size above 0. Correct or remove the line."
    return None
