"""Finds the problems in a data set, and counts its images and boxes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydarknet.data.dataset import Dataset
from pydarknet.data.formats import find_splits, open_split
from pydarknet.data.image_checks import image_sizes
from pydarknet.support.diagnostics import Diagnostic, Location, Report
from pydarknet.support.reading import PathLike, file_sha256


@dataclass(frozen=True)
class SplitCounts:
    images: int
    boxes: dict[str, int]
    """The number of boxes of each class."""


@dataclass(frozen=True)
class DatasetValidation:
    diagnostics: list[Diagnostic]
    splits: dict[str, SplitCounts] = field(default_factory=dict)


def validate_dataset(source: PathLike, names: Sequence[str] | None = None) -> DatasetValidation:
    """Read and check every label and image. If a model's `names` are given, check that the classes match them."""
    report = Report()
    counts = {}
    first_seen: dict[str, tuple[str, Path]] = {}
    with report.catching():
        splits = find_splits(source, report)
        for split in splits:
            with report.catching():
                dataset = open_split(splits, split, source, exactly=True)
                sizes = image_sizes(dataset.images, report)
                for image in (image for image, size in zip(dataset.images, sizes, strict=True) if size):
                    other_split, other = first_seen.setdefault(file_sha256(image), (split, image))
                    if other_split != split:
                        _report_leak(image, split, other, other_split, report)
                counts[split] = SplitCounts(len(sizes), _count_boxes(dataset, names, report))
    return DatasetValidation(report.ordered(), counts)


def _count_boxes(dataset: Dataset, names: Sequence[str] | None, report: Report) -> dict[str, int]:
    own = dataset.names or names
    truths = dataset.read(len(own) if own else None, report)
    if names:
        with report.catching():
            dataset.class_ids(truths, names, report, is_partial=False)
    ids = Counter(class_id for truth in truths for labels in truth for class_id in labels.class_id.tolist())
    if not ids and not report.errors:
        report.warn(dataset.place, "no-labels", "This data set holds no boxes.")
    boxes = dict.fromkeys(dataset.names or (), 0)
    for class_id in sorted(ids):
        name = own[class_id] if own else f"class_{class_id}"
        boxes[name] = boxes.get(name, 0) + ids[class_id]
    return boxes


def _report_leak(image: Path, split: str, other: Path, other_split: str, report: Report) -> None:
    other_name = "" if image == other else f", as {other}"
    message = (
        f"This image is in the {split} split, and also in the {other_split} split{other_name}. "
        "Scores on it will be too high."
    )
    report.warn(Location(str(image)), "split-leak", message)
