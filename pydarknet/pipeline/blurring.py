"""Chooses what `--blur` hides in a video. One clear frame would defeat its purpose, so it hides more than the boxes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pydarknet.pipeline.result import Result
from pydarknet.support.arrays import FloatArray
from pydarknet.vision.boxes import area, intersection

_HOLD_SECONDS = 2
_HOLD_FRAMES = 3  # for a source with very few frames a second
_MARGIN = 0.1  # on each side, as a fraction of the box's size
_GROWTH = 0.6  # of the box's size each second, since a missed object keeps moving
_MOST_MARGIN = 1
_COVERED = 0.7


class _HeldBox(NamedTuple):
    xyxy: FloatArray
    seconds: float
    frames_missed: int = 0


class HoldBoxes:
    """An ordered step. It keeps hiding a box that the detector no longer finds, and widens it as time passes."""

    def __init__(self) -> None:
        self._held: dict[str, list[_HeldBox]] = {}

    def __call__(self, result: Result) -> Result:
        if result.detections is None or result.detections.time is None:
            return result
        now = result.detections.time
        found = result.before_tracking.xyxy
        held = [_HeldBox(xyxy, now) for xyxy in found]
        for box in self._held.get(result.item.sequence, ()):
            is_recent = now - box.seconds <= _HOLD_SECONDS or box.frames_missed < _HOLD_FRAMES
            is_found = (area(intersection(found, box.xyxy)) >= _COVERED * area(box.xyxy)).any()
            if is_recent and not is_found:
                held.append(box._replace(frames_missed=box.frames_missed + 1))
        self._held[result.item.sequence] = held
        widened = [_widened(box.xyxy, min(_MARGIN + _GROWTH * (now - box.seconds), _MOST_MARGIN)) for box in held]
        return replace(result, hidden=np.array(widened, np.float32).reshape(-1, 4))


def _widened(xyxy: FloatArray, margin: float) -> FloatArray:
    size = xyxy[2:] - xyxy[:2]
    return xyxy + margin * np.concatenate([-size, size])
