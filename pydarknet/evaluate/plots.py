"""Precision-recall charts."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from pydarknet.evaluate.scores import ClassScore, Evaluation
from pydarknet.media.charts import Series, line_chart, save_chart
from pydarknet.media.text_rendering import drawable

CLASSES_PLOTTED = 10


def most_common_first(evaluation: Evaluation) -> list[ClassScore]:
    return sorted((score for score in evaluation.classes if score.truths), key=lambda score: -score.truths)


def curves(scores: Sequence[ClassScore]) -> Figure:
    series = [Series(drawable(score.name, f"class {score.class_id}"), *score.curve) for score in scores]
    return line_chart(series, "recall", "precision", (1, 1.02))


def save_plots(evaluation: Evaluation, folder: Path) -> Path:
    """Save a chart for each class, and one for the most common classes together. Return the path of that last one."""
    ranked = most_common_first(evaluation)
    for score in ranked:
        save_chart(curves([score]), folder / f"precision-recall/class-{score.class_id}.png")
    return save_chart(curves(ranked[:CLASSES_PLOTTED]), folder / "precision-recall.png")
