"""Labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydarknet.data.labels import label_path, read_labels
from pydarknet.support.diagnostics import Place, Report, refusal
from pydarknet.support.reading import is_file
from pydarknet.vision.boxes import Labels


@dataclass(frozen=True)
class Dataset:
    place: Place
    images: list[Path]
    names: list[str] | None
    """Class names, if the data set brings its own."""

    def truths(self, names: Sequence[str], report: Report) -> list[Labels]:
        """Each image's labels. `names` are the model's."""
        files = [label_path(image) for image in self.images]
        missing = [file for file in files if not is_file(file)]
        if len(missing) == len(files):
            message = (
                f"none of its images has a label file, such as {missing[0]}. Put them there or in a labels folder."
            )
            raise refusal(self.place, "no-labels", message)
        if missing:
            message = (
                f"{len(missing)} of {len(files)} images have no label file, such as {missing[0]}, and count as empty."
            )
            report.warn(self.place, "no-labels", f"{message} Add an empty file where that is meant.")
        return [read_labels(file, len(names), report) if is_file(file) else Labels.from_lines() for file in files]
