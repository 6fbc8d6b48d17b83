"""What became of an image or a frame: a plain record, and what was saved."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pydarknet.detections import Detections
from pydarknet.support.arrays import Image

Record: TypeAlias = dict[str, Any]

CORNERS = ("x1", "y1", "x2", "y2")


class Outcome(NamedTuple):
    record: Record
    problem: str | None = None
    """What went wrong. The record has an "error" too, unless only saving failed."""
    saved: Sequence[tuple[str, str]] = ()
    """The kind and the path of each file that was written."""
    picture: Image | None = None
    """The annotated image, if a window or a video needs it."""
    recalled: bool = False
    """Whether the record is from an earlier run."""
    seconds: float = 0
    """A frame's time, which its record has only to the millisecond."""
    found: Detections | None = None
    """In place of a record, for a Python caller."""

    @property
    def entry(self) -> Record:
        """What the journal keeps. An image whose files are missing is marked, so that a resumed run does it again."""
        is_unsaved = self.problem and self.record.keys().isdisjoint(("error", "frame"))
        return self.record | {"unsaved": self.problem} if is_unsaved else self.record


Outcomes: TypeAlias = Generator[Outcome, None, None]


def failure(source: str, problem: str) -> Outcome:
    return Outcome({"source": source, "error": problem}, problem)


def describe(found: Detections) -> Record:
    boxes = [
        {"class_id": box.class_id, "name": box.name, "confidence": round(box.confidence, 4)}
        | {corner: round(value, 2) for corner, value in zip(CORNERS, box.xyxy, strict=True)}
        for box in found
    ]
    if found.track_id is not None:
        boxes = [box | {"track_id": number} for box, number in zip(boxes, found.track_id.tolist(), strict=True)]
    return {"width": found.width, "height": found.height, "detections": boxes}


def detections_in(record: Record, names: Sequence[str]) -> Detections:
    boxes = record["detections"]
    xyxy = np.array([[box[corner] for corner in CORNERS] for box in boxes], np.float32).reshape(-1, 4)
    confidence = np.array([box["confidence"] for box in boxes], np.float32)
    class_id = np.array([box["class_id"] for box in boxes], np.int64)
    has_tracks = boxes and "track_id" in boxes[0]
    track_id = np.array([box["track_id"] for box in boxes], np.int64) if has_tracks else None
    origin = (record.get(key) for key in ("source", "frame", "time"))
    return Detections(xyxy, confidence, class_id, names, record["width"], record["height"], track_id, *origin)
