"""The time that tracking goes by."""

_LONGEST_STEP = 0.6  # seconds; a time lapse is tracked as if its frames were this far apart
_LEAST_INTERVAL = 1e-3
_GAP_FRAMES = 3


class FrameClock:
    """In a time lapse, this clock runs slowly, so that a track outlasts a few frames."""

    def __init__(self, lost_seconds: float) -> None:
        self.time = 0.0
        """The last frame's own time."""
        self.elapsed = 0.0
        self._lost_seconds = lost_seconds
        self._last_interval: float | None = None

    def advance(self, time: float) -> float:
        """Return the step to a frame. A gap that is far longer than the frames' interval keeps its real length."""
        interval = max(time - self.time, _LEAST_INTERVAL)
        is_gap = self._last_interval is not None and interval > _GAP_FRAMES * max(self._last_interval, _LONGEST_STEP)
        step = interval if is_gap else min(interval, _LONGEST_STEP, self._lost_seconds)
        self._last_interval = interval if self.elapsed else None  # nothing comes before the first frame
        self.time = time
        self.elapsed += step
        return step
