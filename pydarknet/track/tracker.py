"""Stable ids for the boxes of successive frames."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np

from pydarknet.detections import Detections
from pydarknet.errors import ArgumentError, DarknetError
from pydarknet.support.arrays import IntArray
from pydarknet.vision.nms import survivors

_LIBRARY_RATE = 30
"""The library counts `lost_track_buffer` in frames at this rate."""
_SURE = 5 / 6
"""Of `start_conf`. Only a box that scores this can bring a lost track back."""
_FRAMES_TO_CONFIRM = 3
_SAME_OBJECT = 0.7
_LEAST_INTERVAL = 1e-3


class Tracker:
    """BoT-SORT, from the `trackers` library, for a camera that stands still. Give it each frame's boxes in turn.

    It uses weak boxes to carry a track on, so detect with `conf=0.1`.

    >>> found = Detector("codes").detect("docs/sample.jpg", conf=0.1)
    >>> tracker = Tracker(frame_rate=30)
    >>> tracker.update(found).track_id[:2]
    array([1, 2])
    """

    def __init__(self, frame_rate: float = 30, *, start_conf: float = 0.6, lost_seconds: float = 2.0) -> None:
        """A box that scores `start_conf` can begin a track, which ends when it has been unseen for `lost_seconds`.

        Frames are taken to come at `frame_rate`, unless their boxes carry a time, as those of `Detector.stream` do.
        """
        for name, value, most in (("frame_rate", frame_rate, 1000), ("start_conf", start_conf, 1)):
            _check_range(name, value, most)
        _check_range("lost_seconds", lost_seconds, 3600)
        try:
            from trackers import BoTSORTTracker
        except ModuleNotFoundError as error:
            raise DarknetError("tracking needs an extra: pip install 'pydarknet[track]'") from error
        self._tracker = BoTSORTTracker(
            lost_track_buffer=math.ceil(lost_seconds * _LIBRARY_RATE),
            frame_rate=frame_rate,
            track_activation_threshold=start_conf,
            high_conf_det_threshold=_SURE * start_conf,
            minimum_consecutive_frames=_FRAMES_TO_CONFIRM,
            # Lower than the library's, for things that move far between frames or come out from behind others.
            minimum_iou_threshold_first_assoc=0.1,
            minimum_iou_threshold_unconfirmed_assoc=0.15,
            enable_cmc=False,
        )
        self._interval = 1 / frame_rate
        self._time = -self._interval

    def update(self, found: Detections) -> Detections:
        """The boxes that belong to confirmed tracks, best first, with `track_id`. Ids count from 1."""
        if not isinstance(found, Detections):
            raise ArgumentError(f"a tracker takes what `Detector.detect` returns, not {type(found).__name__}.")
        ids = self.identify(found)
        return replace(found, track_id=ids)[ids > 0]

    def identify(self, found: Detections) -> IntArray:
        """As `update`, but returns an id for every box: 0 for those of no track."""
        import supervision

        time = self._time + self._interval if found.time is None else found.time
        self._time = max(time, self._time + _LEAST_INTERVAL)
        objects = _one_box_an_object(found)
        boxes = supervision.Detections(found.xyxy[objects], confidence=found.confidence[objects], data={"at": objects})
        tracked = self._tracker.update(boxes, timestamp=self._time)
        ids = np.zeros(len(found), np.int64)
        if len(tracked):
            ids[tracked.data["at"]] = tracked.tracker_id + 1
        return ids


def _one_box_an_object(found: Detections) -> IntArray:
    """A van is often both a car and a truck, and must not get a track as each."""
    one_group = np.zeros(len(found), np.int64)
    kept = survivors(found.xyxy.astype(np.float32), found.confidence, one_group, _SAME_OBJECT, exponent=None)
    return kept[(found.xyxy[kept, 2:] > found.xyxy[kept, :2]).all(axis=1)]


def _check_range(name: str, value: float, most: float) -> None:
    if not (isinstance(value, Real) and 0 < value <= most):
        raise ArgumentError(f"{name} must be a number above 0, up to {most}; got {value!r}.")
