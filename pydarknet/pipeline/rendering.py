"""The last stage: draw a result, save its files and make its record. It can be called from several threads."""

from dataclasses import dataclass

from pydarknet.data.sources import Item
from pydarknet.detections import Detections
from pydarknet.errors import DarknetError
from pydarknet.media.addresses import without_password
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
        found = result.found
        image = result.image
        if found is None:
            return failure(result.item.source, result.problem or "")
        if result.earlier:
            return Outcome(result.earlier, picture=None if image is None else self._draw(found, image), recalled=True)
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

    def _draw(self, found: Detections, image: Image) -> Image | None:
        if not (self.show or "images" in self.outputs.kinds):
            return None
        return found.draw(image, line_width=self.line_width, labels=not self.hide_labels)

    def _save(self, result: Result, found: Detections, image: Image) -> Outcome:
        record = _origin(result) | describe(found)
        picture = self._draw(found, image)
        try:
            saved = [*self.outputs.save(result.item, record.get("frame"), found, image, picture)]
        except StorageError:
            raise
        except DarknetError as error:
            return Outcome(record, str(error), picture=picture)
        return Outcome(record, saved=saved, picture=picture)


def _origin(result: Result) -> Record:
    source = result.item.source
    frame = result.frame
    if frame is None:
        return {"source": source}
    return {"source": without_password(source), "frame": frame.number, "time": round(frame.seconds, 3)}
