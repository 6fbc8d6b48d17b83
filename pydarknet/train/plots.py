"""The chart of a run's loss and its validation scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pydarknet.media.charts import Series, line_chart, save_chart

_SMOOTHING_STEPS = 50


def save_loss_chart(losses: Sequence[float], scores: Sequence[tuple[int, float]], measure: str, path: Path) -> None:
    steps = np.arange(1, len(losses) + 1)
    totals = np.cumsum([0, *losses])
    earlier = np.maximum(steps - _SMOOTHING_STEPS, 0)
    mean = (totals[steps] - totals[earlier]) / (steps - earlier)
    series = [Series("each step", steps, np.array(losses), opacity=0.35), Series("running mean", steps, mean)]
    top = max(2 * float(np.percentile(losses, 80)), 1e-6)  # the first steps would flatten all the rest
    score = Series(measure, *np.transpose(scores)) if scores else None
    save_chart(line_chart(series, "step", "loss", (len(losses), top), score), path)
