"""The last stage: draw a result, save its files and make its record. It can be called from several threads."""

from dataclasses import dataclass

from pydarknet.data.sources import Item
from pydarknet.detections import Detections
from pydarknet.errors import DarknetError
from pydarknet.media.frames import Frame
from pydarknet.media.images import load_image
from pydarknet.pipeline.detecting import Result
from pydarknet.pipeline.outputs import Outputs
from pydarknet.pipeline.records import Outcome, Record, describe, failure
from pydarknet.support.arrays import Image
from pydarknet.support.writing import StorageError


@dataclass(frozen=True)
class RenderStage:
    outputs: Outputs
    line_width: int | None = None
    hide_labels: bool = False
    show: bool = False
    """Whether pictures are wanted for a window."""
    autocontrast: bool = False

    def __call__(self, result: Result) -> Outcome:
        outcome = self._render(result)
        return outcome._replace(seconds=result.frame.seconds) if result.frame else outcome

    def _render(self, result: Result) -> Outcome:
        found = result.found
        image = result.image
        if found is None:
            return failure(result.item.source, result.problem or "")
        if result.earlier:
            picture = None if image is None else self._draw(result, found, image)
            return Outcome(result.earlier, picture=picture, recalled=True)
        assert image is not None
        try:
            image = self._in_colour(result.item, image)
        except DarknetError as error:
            return failure(result.item.source, str(error))
        outcome = self._save(result, found, image)
        return outcome if self.show or result.frame else outcome._replace(picture=None)

    def _in_colour(self, item: Item, image: Image) -> Image:
        """Even if the model is grey."""
        is_seen = self.show or self.outputs.kinds & {"images", "crops"}
        return load_image(item.source, autocontrast=self.autocontrast) if is_seen and image.shape[2] != 3 else image

    def _draw(self, result: Result, found: Detections, image: Image) -> Image | None:
        if not (self.show or "images" in self.outputs.kinds):
            return None
        if result.overlay:
            image = image.copy()
            result.overlay(image)
        return found.draw(image, line_width=self.line_width, labels=not self.hide_labels)

    def _save(self, result: Result, found: Detections, image: Image) -> Outcome:
        record = _origin(found, result.frame) | describe(found) | result.notes
        picture = self._draw(result, found, image)
        number = result.frame.number if result.frame else None
        try:
            saved = [*self.outputs.save(result.item, number, found, image, picture)]
        except StorageError:
            raise
        except DarknetError as error:
            return Outcome(record, str(error), picture=picture)
        if copy := self.outputs.dataset_image(result.item, number):
            record["image"] = copy
        return Outcome(record, saved=saved, picture=picture)


def _origin(found: Detections, frame: Frame | None) -> Record:
    clock = frame.clock.isoformat(timespec="milliseconds") if frame and frame.clock else None
    origin = {"source": found.source, "frame": found.frame, "time": found.time, "clock": clock}
    return {key: value for key, value in origin.items() if value is not None}
