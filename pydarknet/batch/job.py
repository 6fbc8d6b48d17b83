"""What is done with each image or frame. A job can be called from several threads, and sent to another machine."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pydarknet.arrays import Image
from pydarknet.batch.outputs import Outputs
from pydarknet.batch.records import Outcome, Record, describe, detections_in, failure
from pydarknet.batch.sources import Item
from pydarknet.batch.tiling import Tiling
from pydarknet.classifier import Classifier
from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.errors import DarknetError
from pydarknet.locate import ModelFiles
from pydarknet.media.read import load_image
from pydarknet.media.video import Frame, without_password
from pydarknet.media.write import StorageError


@dataclass(frozen=True)
class DetectJob:
    detector: Detector
    outputs: Outputs
    conf: float = 0.25
    nms: float = 0.45
    classes: list[int] | None = None
    agnostic_nms: bool = False
    flip: bool = False
    tiling: Tiling | None = None
    line_width: int | None = None
    hide_labels: bool = False
    show: bool = False

    def __call__(self, item: Item) -> Outcome:
        if item.problem:
            return failure(item.source, item.problem)
        try:
            image = load_image(item.source, self.detector.network.channels)
            found = self._detect(image)
            if image.shape[2] != 3 and (self.show or self.outputs.kinds & {"images", "crops"}):
                image = load_image(item.source)  # in colour, even for a grey model
        except DarknetError as error:
            return failure(item.source, str(error) if item.source in str(error) else f"{item.source}: {error}")
        outcome = self._deliver(item, {"source": item.source} | describe(found), found, image)
        return outcome if self.show else outcome._replace(picture=None)

    def frame(self, item: Item, frame: Frame, known: Record | None = None) -> Outcome:
        """A frame whose record is `known` from an earlier run is only drawn."""
        if known:
            picture = self._draw(detections_in(known, self.detector.names), frame.image)
            return Outcome(known, picture=picture, recalled=True)
        found = self._detect(frame.image)
        place = {"source": without_password(item.source), "frame": frame.number, "time": round(frame.seconds, 3)}
        return self._deliver(item, place | describe(found), found, frame.image)

    def prepare(self) -> None:
        """Compile and pack once, before several threads would each set out to."""
        network = self.detector.network
        network.forward(np.empty((0, network.channels, *network.size[::-1]), np.float32))

    def settings(self, files: ModelFiles) -> Record:
        """All that decides the records and the saved files, by option name. A resumed run must have the same."""
        return {
            "cfg": _digest(files.cfg),
            "weights": files.zoo.sha256 if files.zoo and not files.weights else _digest(files.require_weights()),
            "names": [*self.detector.names],
            "size": [*self.detector.network.size],
            "letterbox": self.detector.letterbox,
            "conf": self.conf,
            "nms": self.nms,
            "classes": self.classes and sorted({*self.classes}),
            "agnostic-nms": self.agnostic_nms,
            "flip": self.flip,
            "tile": bool(self.tiling),
            "tile-size": self.tiling and [*self.tiling.size],
            "tile-overlap": self.tiling and self.tiling.overlap,
            "save": sorted(self.outputs.kinds),
            "line-width": self.line_width,
            "hide-labels": self.hide_labels,
        }

    def _detect(self, image: Image) -> Detections:
        if self.tiling:
            return self.tiling.detect(self._detect_in_view, image, self.nms, self.agnostic_nms)
        return self._detect_in_view(image)

    def _detect_in_view(self, image: Image) -> Detections:
        return self.detector.detect(
            image, self.conf, self.nms, classes=self.classes, agnostic_nms=self.agnostic_nms, flip=self.flip
        )

    def _draw(self, found: Detections, image: Image) -> Image | None:
        if not (self.show or "images" in self.outputs.kinds):
            return None
        return found.draw(image, line_width=self.line_width, labels=not self.hide_labels)

    def _deliver(self, item: Item, record: Record, found: Detections, image: Image) -> Outcome:
        picture = self._draw(found, image)
        try:
            saved = [*self.outputs.save(item, record.get("frame"), found, image, picture)]
        except StorageError:
            raise
        except DarknetError as error:
            return Outcome(record, str(error), picture=picture)
        return Outcome(record, saved=saved, picture=picture)


@dataclass(frozen=True)
class ClassifyJob:
    classifier: Classifier
    top: int

    def __call__(self, item: Item) -> Outcome:
        if item.problem:
            return failure(item.source, item.problem)
        try:
            best = self.classifier.classify(item.source, self.top)
        except DarknetError as error:
            return failure(item.source, str(error))
        predictions = [guess._replace(confidence=round(guess.confidence, 6))._asdict() for guess in best]
        return Outcome({"source": item.source, "predictions": predictions})


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
