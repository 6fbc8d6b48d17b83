"""Precision-recall charts."""

from collections.abc import Sequence
from pathlib import Path

from pydarknet.evaluate.scores import ClassScore, Evaluation
from pydarknet.media.charts import Series, line_chart, save_chart
from pydarknet.media.lettering import drawable

_CLASSES_PLOTTED = 10


def save_plots(evaluation: Evaluation, folder: Path) -> Path:
    """One chart of the commonest classes, which is returned, and one for each class."""
    ranked = sorted((score for score in evaluation.classes if score.truths), key=lambda score: -score.truths)
    for score in ranked:
        _save([score], folder / f"precision-recall/class-{score.class_id}.png")
    return _save(ranked[:_CLASSES_PLOTTED], folder / "precision-recall.png")


def _save(scores: Sequence[ClassScore], path: Path) -> Path:
    series = [Series(drawable(score.name, f"class {score.class_id}"), *score.curve) for score in scores]
    return save_chart(line_chart(series, "recall", "precision", (1, 1.02)), path)
