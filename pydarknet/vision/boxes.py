"""The two box formats, the overlap of boxes, and tables of boxes with named columns.

`xywh` is a centre and a size. `xyxy` is left, top, right and bottom. The four values are the last axis of an array.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pydarknet.graph.detection import CANDIDATE_COLUMNS
from pydarknet.support.arrays import BoolArray, FloatArray, IntArray

_Self = TypeVar("_Self", bound="_BoxRows")


def xywh_to_xyxy(xywh: FloatArray) -> FloatArray:
    centres = xywh[..., :2]
    halves = xywh[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def xyxy_to_xywh(xyxy: FloatArray) -> FloatArray:
    low, high = xyxy[..., :2], xyxy[..., 2:]
    return np.concatenate([(low + high) / 2, high - low], axis=-1)


def area(xyxy: FloatArray) -> FloatArray:
    """Return each box's area. It is 0 if a side is negative, as in the `intersection` of boxes that do not overlap."""
    return (xyxy[..., 2:] - xyxy[..., :2]).clip(0).prod(axis=-1)


def intersection(first: FloatArray, second: FloatArray) -> FloatArray:
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., 2:], second[..., 2:])
    return np.concatenate([low, high], axis=-1)


def iou(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the intersection over union of `xyxy` boxes. They broadcast: `iou(a[:, None], b)` compares every pair."""
    shared = area(intersection(first, second))
    union = area(first) + area(second) - shared
    return shared / np.where(union > 0, union, 1)


class ScoredBoxes(NamedTuple):
    """The objects in an image after NMS, best first, as parallel arrays. The boxes are in pixels."""

    xyxy: FloatArray
    confidence: FloatArray
    class_id: IntArray

    @classmethod
    def none(cls) -> "ScoredBoxes":
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    def where(self, mask: BoolArray) -> "ScoredBoxes":
        return ScoredBoxes(self.xyxy[mask], self.confidence[mask], self.class_id[mask])


@dataclass(frozen=True, eq=False)
class _BoxRows:
    """A table with a row of floats for each box. Named columns are views, and boxes are relative to the image size."""

    rows: FloatArray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self: _Self, chosen: slice | ArrayLike) -> _Self:
        return type(self)(self.rows[chosen])  # type: ignore[index]

    @classmethod
    def of(cls: type[_Self], *columns: ArrayLike) -> _Self:
        """Build a table from its columns, in the order in which the class lists them."""
        return cls(np.column_stack(columns).astype(np.float32))

    @classmethod
    def join(cls: type[_Self], parts: Iterable[_Self]) -> _Self:
        return cls(np.concatenate([part.rows for part in parts]))


class Candidates(_BoxRows):
    """A network's detections before NMS.

    Each row has a class, a score and a box. A box with two classes has two rows.
    """

    @classmethod
    def none(cls) -> "Candidates":
        return cls(np.zeros((0, CANDIDATE_COLUMNS), np.float32))

    @property
    def class_id(self) -> IntArray:
        return self.rows[:, 0].astype(np.int64)

    @property
    def score(self) -> FloatArray:
        return self.rows[:, 1]

    @property
    def xywh(self) -> FloatArray:
        return self.rows[:, 2:]


class Labels(_BoxRows):
    """The ground truth of an image. Each row has a class and a box, as in a YOLO label file."""

    @classmethod
    def from_lines(cls, lines: Sequence[Sequence[float]] = ()) -> "Labels":
        return cls(np.array(lines, np.float32).reshape(-1, 5))

    @property
    def class_id(self) -> IntArray:
        return self.rows[:, 0].astype(np.int64)

    @property
    def xywh(self) -> FloatArray:
        return self.rows[:, 1:]


class BoxTable(_BoxRows):
    """One row for each box, as in OpenCV: the box, its objectness, and a score for every class."""

    @property
    def xywh(self) -> FloatArray:
        return self.rows[:, :4]

    @property
    def objectness(self) -> FloatArray:
        return self.rows[:, 4]

    @property
    def scores(self) -> FloatArray:
        return self.rows[:, 5:]
