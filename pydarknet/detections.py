"""What a model finds in one image: a detector's boxes, or a classifier's predictions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from pydarknet.errors import ArgumentError, ImageError
from pydarknet.media.drawing import blur_boxes, draw_boxes
from pydarknet.media.images import ImageSource, load_image
from pydarknet.media.label_placement import Label
from pydarknet.media.opencv import cv2
from pydarknet.media.text_rendering import drawable
from pydarknet.support.arrays import FloatArray, Image, IntArray
from pydarknet.vision.boxes import xyxy_to_xywh

_NOTEBOOK_SIDE = 900


class Prediction(NamedTuple):
    """One class that a classifier gives to an image."""

    class_id: int
    name: str
    confidence: float


class Detection(NamedTuple):
    """One box, in pixels of the upright image."""

    class_id: int
    name: str
    confidence: float
    x1: float
    y1: float
    x2: float
    y2: float

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        return self.x1, self.y1, self.x2, self.y2


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The boxes of one image, as parallel arrays sorted by confidence. A box that has two classes appears twice.

    >>> found = Detector("codes").detect("docs/sample.jpg")
    >>> markers = found[found.class_name == "aruco"]
    >>> markers.xyxy.shape
    (2, 4)
    """

    xyxy: FloatArray
    """(N, 4): left, top, right and bottom, in pixels of the upright image."""
    confidence: FloatArray
    class_id: IntArray
    names: Sequence[str]
    """The name of each of the model's classes, by id."""
    width: int
    height: int
    track_id: IntArray | None = None
    """(N,): each box's track id, if the boxes came from a `Tracker`."""
    source: str | None = None
    """The image's path, or the video's path or address, if there is one."""
    frame: int | None = None
    """The frame number in a video, or the index in an iterable of images. Both count from 0."""
    time: float | None = None
    """The frame's time in a video, in seconds."""
    image: Image | None = None
    """The image itself, if `Detector.stream` was called with `keep_images`."""
    is_repeated: bool = False
    """Whether these are an earlier frame's boxes, because `motion` was on and nothing had changed."""
    first_xyxy: FloatArray | None = None
    """(N, 4): where each box's track was first seen, if the boxes came from a `Tracker`."""

    @property
    def class_name(self) -> NDArray[np.str_]:
        """(N,): each box's class name."""
        return np.array([self.names[class_id] for class_id in self.class_id.tolist()], np.str_)

    @property
    def xywhn(self) -> FloatArray:
        """(N, 4): centre x, centre y, width and height, relative to the image, as in YOLO labels."""
        return xyxy_to_xywh(self.xyxy) / np.array([self.width, self.height] * 2, np.float32)

    def __len__(self) -> int:
        return len(self.confidence)

    def __iter__(self) -> Iterator[Detection]:
        for class_id, confidence, box in zip(
            self.class_id.tolist(), self.confidence.tolist(), self.xyxy.tolist(), strict=True
        ):
            yield Detection(class_id, self.names[class_id], confidence, *box)

    @overload
    def __getitem__(self, index: int) -> Detection: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> "Detections": ...
    def __getitem__(self, index: int | slice | list[int] | NDArray[Any]) -> "Detection | Detections":
        """Return one detection by its position, or several by a mask, a slice or a list of positions."""
        if isinstance(index, bool | np.bool_):  # what `found.names == "car"` gives
            advice = 'For one class, write found[found.class_name == "car"].'
            raise ArgumentError(f"The index is {index}, not a mask with a value for each box. {advice}")
        if isinstance(index, int | np.integer):
            return next(iter(self[[int(index)]]))
        return replace(
            self,
            xyxy=self.xyxy[index],
            confidence=self.confidence[index],
            class_id=self.class_id[index],
            track_id=None if self.track_id is None else self.track_id[index],
            first_xyxy=None if self.first_xyxy is None else self.first_xyxy[index],
        )

    def __repr__(self) -> str:
        shown = [f"{box.name} {box.confidence:.0%}" for box in self[:10]]
        if len(self) > len(shown):
            shown.append("...")
        return f"<Detections in {self.width}x{self.height}: {', '.join(shown) or 'none'}>"

    def _repr_png_(self) -> bytes:
        """Return what a notebook shows: the boxes on their image, or on grey if the image is not available."""
        image = np.full((self.height, self.width), 128, np.uint8) if self.image is None else self.image
        if self.image is None and self.source:
            with suppress(ImageError):
                image = load_image(self.source)
        scale = min(_NOTEBOOK_SIDE / max(self.width, self.height), 1)
        size = max(round(scale * self.width), 1), max(round(scale * self.height), 1)
        return cv2.imencode(".png", self.draw(cv2.resize(image, size, interpolation=cv2.INTER_AREA)))[1].tobytes()

    def draw(
        self, image: ImageSource, *, line_width: int | None = None, labels: bool = True, blur: bool = False
    ) -> Image:
        """Return a BGR copy of the image with the boxes on it. The image may be a resized version of the original.

        With `blur`, what is in each box is hidden instead.
        """
        canvas = load_image(image).copy()
        if blur:
            blur_boxes(canvas, self._corners_on(canvas))
        else:
            self.draw_on(canvas, line_width=line_width, labels=labels)
        return canvas

    def draw_on(self, canvas: Image, *, line_width: int | None = None, labels: bool = True) -> None:
        """Do the same as `draw`, but change a BGR array in place."""
        colours = self.class_id if self.track_id is None else self.track_id
        draw_boxes(canvas, self._corners_on(canvas), colours.tolist(), self._labels() if labels else [], line_width)

    def _corners_on(self, canvas: Image) -> FloatArray:
        return self.xyxy * np.array([canvas.shape[1] / self.width, canvas.shape[0] / self.height] * 2, np.float32)

    def _labels(self) -> list[Label]:
        names = [drawable(found.name, f"class {found.class_id}") for found in self]
        if self.track_id is not None:
            return [Label(f"{name} {number}", str(number)) for name, number in zip(names, self.track_id, strict=True)]
        return [Label(f"{name} {score:.0%}", name) for name, score in zip(names, self.confidence.tolist(), strict=True)]
