"""What is done with each image."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydarknet.batch.records import Record, detection_record
from pydarknet.batch.sources import Item
from pydarknet.classifier import Classifier
from pydarknet.detector import Detector
from pydarknet.errors import DarknetError
from pydarknet.media.read import load_image
from pydarknet.media.write import save_image


class Outcome(NamedTuple):
    record: Record
    saved: Path | None = None
    problem: str | None = None
    """What went wrong. The record has an "error" too, unless only saving failed."""


def _failure(item: Item, problem: str) -> Outcome:
    return Outcome({"source": item.source, "error": problem}, problem=problem)


@dataclass(frozen=True)
class DetectJob:
    detector: Detector
    conf: float
    nms: float
    classes: list[int] | None
    agnostic_nms: bool
    pictures: Path | None
    """The folder for annotated images."""

    def __call__(self, item: Item) -> Outcome:
        if item.problem:
            return _failure(item, item.problem)
        try:
            image = load_image(item.source, self.detector.network.channels)
            found = self.detector.detect(
                image, self.conf, self.nms, classes=self.classes, agnostic_nms=self.agnostic_nms
            )
        except DarknetError as error:
            return _failure(item, str(error))
        record = detection_record(item.source, found)
        if self.pictures is None:
            return Outcome(record)
        try:
            picture = found.draw(item.source if image.shape[2] == 1 else image)  # in colour, even for a grey model
            return Outcome(record, save_image(picture, self.pictures / item.relative, Path(item.source)))
        except DarknetError as error:
            return Outcome(record, problem=str(error))


@dataclass(frozen=True)
class ClassifyJob:
    classifier: Classifier
    top: int

    def __call__(self, item: Item) -> Outcome:
        if item.problem:
            return _failure(item, item.problem)
        try:
            best = self.classifier.classify(item.source, self.top)
        except DarknetError as error:
            return _failure(item, str(error))
        predictions = [guess._replace(confidence=round(guess.confidence, 6))._asdict() for guess in best]
        return Outcome({"source": item.source, "predictions": predictions})
