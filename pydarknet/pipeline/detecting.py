"""The first stage: find the objects in an image or a frame. It can be called from several threads."""

from dataclasses import dataclass

from pydarknet.data.sources import Item
from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.errors import DarknetError
from pydarknet.media.images import load_image
from pydarknet.media.video import Frame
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
    detector: Detector
    options: DetectOptions

    def prepare(self) -> None:
        network = self.detector.network
        network.engine.prepare(network.size)

    def image(self, item: Item) -> Result:
        if item.problem:
            return Result(item, problem=item.problem)
        try:
            image = load_image(item.source, self.detector.network.channels, autocontrast=self.options.autocontrast)
            return Result(item, self._detect(image), image)
        except DarknetError as error:
            return Result(item, problem=str(error) if item.source in str(error) else f"{item.source}: {error}")

    def frame(self, item: Item, frame: Frame) -> Result:
        image = load_image(frame.image, autocontrast=True) if self.options.autocontrast else frame.image
        return Result(item, self._detect(image), image, frame)

    def recall(self, item: Item, record: Record, frame: Frame | None = None) -> Result:
        """What an earlier run found. Given its `frame`, it can be drawn again."""
        found = detections_in(record, self.detector.names)
        return Result(item, found, frame.image if frame else None, frame, earlier=record)

    def _detect(self, image: Image) -> Detections:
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
