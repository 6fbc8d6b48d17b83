"""The common interface to labelled images in every format."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from pydarknet.data.classes import match_classes
from pydarknet.data.labels import label_path, read_labels
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.reading import is_file
from pydarknet.vision.boxes import Labels

_COUNTED = {"label-clipped": "boxes", "label-empty": "boxes", "bad-image": "images"}


class Truth(NamedTuple):
    labels: Labels
    difficult: Labels = Labels.from_lines()
    """Objects that evaluation ignores: detecting one is not a false positive, and missing one is not a miss."""


@dataclass(frozen=True)
class Dataset:
    """One split of a data set. This base class reads YOLO label files, and subclasses read the other formats."""

    place: Location
    images: list[Path]
    names: list[str] | None
    """The class names, if the data set has its own."""
    has_keypoints: bool = field(default=False, kw_only=True)
    """Whether keypoints follow each box in the label files. They could otherwise be mistaken for a polygon."""

    def read(self, classes: int | None, report: Report) -> list[Truth]:
        """Read each image's objects, with the data set's own class ids. Valid ids are below `classes`."""
        files = [label_path(image) for image in self.images]
        present = self._check_present(files, report)
        return [
            Truth(self._read_file(file, classes, report) if file in present else Labels.from_lines()) for file in files
        ]

    def truths(self, names: Sequence[str], report: Report, wanted: Collection[int] | None = None) -> list[Truth]:
        """Read each image's objects, with the class ids of a model's `names`. Keep only `wanted` classes, if given."""
        own = self.read(len(self.names or names), report)
        ids = self.class_ids(own, names, report, is_partial=wanted is not None)
        if wanted is not None:
            ids = [index if index in wanted else -1 for index in ids]
        return [Truth(*(_renumbered(labels, ids) for labels in truth)) for truth in own]

    def class_ids(self, own: Sequence[Truth], names: Sequence[str], report: Report, is_partial: bool) -> list[int]:
        """Return the model's class id for each class of the data set, or -1 if the model lacks that class."""
        if not self.names:
            return [*range(len(names))]
        used = {class_id for truth in own for class_id in truth.labels.class_id.tolist()}
        return match_classes(self.names, used, names, is_partial, self.place, report)

    def _read_file(self, file: Path, classes: int | None, report: Report) -> Labels:
        with report.catching():
            return read_labels(file, classes, report, has_keypoints=self.has_keypoints)
        return Labels.from_lines()

    def _check_present(self, files: Sequence[Path], report: Report) -> set[Path]:
        missing = [file for file in files if not is_file(file)]
        if len(missing) == len(files):
            message = (
                f"None of the images has a label file. For example, {missing[0]} is missing. "
                "Put the label files beside the images or in a labels folder."
            )
            raise model_error(self.place, "no-labels", message)
        if missing:
            message = (
                f"There is no label file for {len(missing)} of the {len(files)} images. For example, {missing[0]} is "
                "missing. Such images count as having no objects. If that is correct, add empty label files."
            )
            report.warn(self.place, "no-labels", message)
        return {*files}.difference(missing)


Splits: TypeAlias = dict[str, Callable[[], Dataset]]
"""A function that opens each split: "train", "valid" and "test", or "all" if the data set has no splits."""


def emit_briefly(report: Report) -> None:
    """Do the same as `Report.emit`, but report each kind of skipped or clipped item only once, with a count."""
    findings = report.ordered()
    counts = Counter(found.code for found in findings if found.code in _COUNTED)
    brief = Report([found for found in findings if found.code not in _COUNTED])
    for code, count in counts.items():
        first = next(found for found in findings if found.code == code)
        message = first.message
        if count > 1:
            message += f" There are {count} such {_COUNTED[code]}, and `pydarknet validate` lists them all."
        brief.diagnostics.append(replace(first, message=message))
    brief.emit()


def _renumbered(labels: Labels, ids: Sequence[int]) -> Labels:
    new = np.array(ids, np.int64)[labels.class_id]
    return Labels.of(new, labels.xywh)[new >= 0]
