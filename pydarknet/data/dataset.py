"""Labelled images, whatever form they came in."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from pydarknet.data.classes import match_classes
from pydarknet.data.labels import label_path, read_labels
from pydarknet.support.diagnostics import Place, Report, refusal
from pydarknet.support.reading import is_file
from pydarknet.vision.boxes import Labels

_COUNTED = {"label-clipped": "boxes", "label-empty": "boxes", "bad-image": "images"}


class Truth(NamedTuple):
    labels: Labels
    difficult: Labels = Labels.from_lines()
    """Objects that it is no mistake to find and no fault to miss."""


@dataclass(frozen=True)
class Dataset:
    """One split. This base reads YOLO label files; other forms have readers of their own."""

    place: Place
    images: list[Path]
    names: list[str] | None
    """Class names, if the data set brings its own."""
    has_keypoints: bool = field(default=False, kw_only=True)
    """They follow each box, and could be taken for a polygon."""

    def read(self, classes: int | None, report: Report) -> list[Truth]:
        """Each image's objects, in the data set's own numbering. `classes` is how many there may be."""
        files = [label_path(image) for image in self.images]
        present = self._check_present(files, report)
        return [
            Truth(self._read_file(file, classes, report) if file in present else Labels.from_lines()) for file in files
        ]

    def truths(self, names: Sequence[str], report: Report, wanted: Collection[int] | None = None) -> list[Truth]:
        """In the numbering of a model's `names`. If only some of those are `wanted`, other objects are left out."""
        own = self.read(len(self.names or names), report)
        ids = self.class_ids(own, names, report, is_partial=wanted is not None)
        if wanted is not None:
            ids = [index if index in wanted else -1 for index in ids]
        return [Truth(*(_renumbered(labels, ids) for labels in truth)) for truth in own]

    def class_ids(self, own: Sequence[Truth], names: Sequence[str], report: Report, is_partial: bool) -> list[int]:
        """The model's id for each of its own, or -1."""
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
            advice = "Put them there or in a labels folder"
            raise refusal(
                self.place, "no-labels", f"none of its images has a label file, such as {missing[0]}. {advice}."
            )
        if missing:
            message = (
                f"{len(missing)} of {len(files)} images have no label file, such as {missing[0]}, and count as empty."
            )
            report.warn(self.place, "no-labels", f"{message} Add an empty file where that is meant.")
        return {*files}.difference(missing)


Splits: TypeAlias = dict[str, Callable[[], Dataset]]
"""By "train", "valid" and "test", or "all" if it is not split. Each is read only when it is called for."""


def emit_briefly(report: Report) -> None:
    """As `Report.emit`, but a fault that a run can pass over is given once, with its count."""
    findings = report.ordered()
    counts = Counter(found.code for found in findings if found.code in _COUNTED)
    brief = Report([found for found in findings if found.code not in _COUNTED])
    for code, count in counts.items():
        first = next(found for found in findings if found.code == code)
        others = f" There are {count} such {_COUNTED[code]}; `pydarknet validate` lists them." * (count > 1)
        brief.diagnostics.append(replace(first, message=first.message + others))
    brief.emit()


def _renumbered(labels: Labels, ids: Sequence[int]) -> Labels:
    new = np.array(ids, np.int64)[labels.class_id]
    return Labels.of(new, labels.xywh)[new >= 0]
