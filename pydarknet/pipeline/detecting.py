"""The first stage: find the objects in an image or a frame. It can be called from several threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from pydarknet.data.sources import Item
from pydarknet.detections import Detections
from pydarknet.errors import DarknetError
from pydarknet.media.frames import Frame
from pydarknet.media.images import load_image
from pydarknet.network import Network
from pydarknet.pipeline.records import Record, detections_in
from pydarknet.support.arrays import Image
from pydarknet.vision.tiling import Tiling


@dataclass(frozen=True)
class Result:
    """One image or frame on its way through the pipeline."""

    item: Item
    found: Detections | None = None
    """None if there is a `problem`."""
    image: Image | None = None
    frame: Frame | None = None
    problem: str | None = None
    earlier: Record | None = None
    """Its record, if an earlier run has done it."""
    notes: Record = field(default_factory=dict)
    """What a step adds to its record."""
    overlay: Callable[[Image], None] | None = None
    """What a step draws on its picture, under the boxes."""


class Finder(Protocol):
    """What the pipeline needs of a `Detector`, whose `stream` is built on it."""

    network: Network
    names: Sequence[str]
    letterbox: bool
    resize: str

    @property
    def detect(self) -> Callable[..., Detections]: ...


@dataclass(frozen=True)
class DetectOptions:
    conf: float = 0.25
    nms: float = 0.45
    clip: bool = True
    classes: list[int] | None = None
    agnostic_nms: bool = False
    flip: bool = False
    tiling: Tiling | None = None
    autocontrast: bool = False


@dataclass(frozen=True)
class DetectStage:
    detector: Finder
    options: DetectOptions

    def prepare(self) -> None:
        network = self.detector.network
        network.engine.prepare(network.size)

    def image(self, item: Item) -> Result:
        if item.problem:
            return Result(item, problem=item.problem)
        try:
            image = load_image(item.source, self.detector.network.channels, autocontrast=self.options.autocontrast)
            return Result(item, _located(self.detect(image), item.source, item.position), image)
        except DarknetError as error:
            return Result(item, problem=str(error) if item.source in str(error) else f"{item.source}: {error}")

    def frame(self, item: Item, frame: Frame) -> Result:
        image = load_image(frame.image, autocontrast=True) if self.options.autocontrast else frame.image
        return Result(item, _located(self.detect(image), item.source, (frame.number, frame.seconds)), image, frame)

    def recall(self, item: Item, record: Record, frame: Frame | None = None) -> Result:
        """What an earlier run found. Given its `frame`, it can be drawn again."""
        found = detections_in(record, self.detector.names)
        return Result(item, found, frame.image if frame else None, frame, earlier=record)

    def detect(self, image: Image) -> Detections:
        options = self.options
        return self.detector.detect(
            image,
            options.conf,
            options.nms,
            options.clip,
            classes=options.classes,
            agnostic_nms=options.agnostic_nms,
            flip=options.flip,
            tile=options.tiling or False,
        )


def _located(found: Detections, source: str, position: tuple[int, float] | None) -> Detections:
    frame, seconds = position or (None, None)
    return replace(found, image=None, source=source, frame=frame, time=None if seconds is None else round(seconds, 3))
