"""Gives each object an id that it keeps from frame to frame."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np

from pydarknet.detections import Detections
from pydarknet.errors import ArgumentError, DarknetError
from pydarknet.support.arrays import IntArray
from pydarknet.vision.nms import non_max_suppression

_LIBRARY_RATE = 30
"""The library counts `lost_track_buffer` in frames at this rate."""
_HIGH_CONFIDENCE = 5 / 6
"""A fraction of `start_conf`. Only a box with this confidence can recover a lost track."""
_FRAMES_TO_CONFIRM = 3
_SAME_OBJECT_IOU = 0.7
_LEAST_INTERVAL = 1e-3


class Tracker:
    """BoT-SORT from the `trackers` library, for a fixed camera. Give it the boxes of each frame, in order.

    It uses low-confidence boxes to continue a track, so detect with `conf=0.1`.

    >>> found = Detector("codes").detect("docs/sample.jpg", conf=0.1)
    >>> tracker = Tracker(frame_rate=30)
    >>> tracker.update(found).track_id[:2]
    array([1, 2])
    """

    def __init__(self, frame_rate: float = 30, *, start_conf: float = 0.6, lost_seconds: float = 2.0) -> None:
        """A box with a confidence of `start_conf` can start a track. A track ends after `lost_seconds` with no box.

        `frame_rate` gives the time between frames, unless their boxes have a `time`, as those of `Detector.stream` do.
        """
        _check_range("frame_rate", frame_rate, 1000)
        _check_range("start_conf", start_conf, 1)
        _check_range("lost_seconds", lost_seconds, 3600)
        try:
            from trackers import BoTSORTTracker
        except ModuleNotFoundError as error:
            raise DarknetError("Tracking needs an extra. Install it with: pip install 'pydarknet[track]'") from error
        self._tracker = BoTSORTTracker(
            lost_track_buffer=math.ceil(lost_seconds * _LIBRARY_RATE),
            frame_rate=frame_rate,
            track_activation_threshold=start_conf,
            high_conf_det_threshold=_HIGH_CONFIDENCE * start_conf,
            minimum_consecutive_frames=_FRAMES_TO_CONFIRM,
            # These are below the library's defaults, for objects that move far or come out from behind others.
            minimum_iou_threshold_first_assoc=0.1,
            minimum_iou_threshold_unconfirmed_assoc=0.15,
            enable_cmc=False,
        )
        self._interval = 1 / frame_rate
        self._time = -self._interval

    def update(self, found: Detections) -> Detections:
        """Return the boxes that belong to confirmed tracks, best first, with `track_id`. Ids count from 1."""
        if not isinstance(found, Detections):
            raise ArgumentError(f"A tracker takes what `Detector.detect` returns, not {type(found).__name__}.")
        ids = self.identify(found)
        return replace(found, track_id=ids)[ids > 0]

    def identify(self, found: Detections) -> IntArray:
        """Update the tracker, and return an id for every box. A box that belongs to no track gets 0."""
        import supervision

        time = self._time + self._interval if found.time is None else found.time
        self._time = max(time, self._time + _LEAST_INTERVAL)
        objects = _one_box_per_object(found)
        boxes = supervision.Detections(found.xyxy[objects], confidence=found.confidence[objects], data={"at": objects})
        tracked = self._tracker.update(boxes, timestamp=self._time)
        ids = np.zeros(len(found), np.int64)
        if len(tracked):
            ids[tracked.data["at"]] = tracked.tracker_id + 1
        return ids


def _one_box_per_object(found: Detections) -> IntArray:
    """A van is often detected as both a car and a truck, and must not get two tracks."""
    one_group = np.zeros(len(found), np.int64)
    kept = non_max_suppression(
        found.xyxy.astype(np.float32), found.confidence, one_group, _SAME_OBJECT_IOU, exponent=None
    )
    return kept[(found.xyxy[kept, 2:] > found.xyxy[kept, :2]).all(axis=1)]


def _check_range(name: str, value: float, most: float) -> None:
    if not (isinstance(value, Real) and 0 < value <= most):
        raise ArgumentError(f"{name} must be a number above 0 and at most {most}, but it is {value!r}.")
