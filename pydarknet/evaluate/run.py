"""Running a detector over a data set and scoring it."""

from pathlib import Path

import numpy as np

from pydarknet.darknet.dataset import Dataset
from pydarknet.detector import Detector
from pydarknet.diagnostics import Report
from pydarknet.evaluate.scores import Evaluation, darknet_scores
from pydarknet.media.chart import Series, line_chart
from pydarknet.media.draw import class_colour
from pydarknet.media.text import drawable
from pydarknet.media.write import save_image
from pydarknet.progress import progress_bar

# The lowest score, NMS threshold and clipping of `darknet detector map`, and of `valid`, which writes COCO's input.
_DETECTION = {"darknet": (0.005, 0.45, False), "coco": (0.001, 0.6, True)}
_CLASSES_PLOTTED = 10


def evaluate(
    detector: Detector,
    dataset: Dataset,
    protocol: str = "darknet",
    iou: float = 0.5,
    points: int = 0,
    conf: float = 0.25,
    flip: bool = False,
) -> Evaluation:
    if protocol == "coco":  # before the long part, in case it is not installed
        from pydarknet.evaluate.coco import with_coco_scores
    report = Report()
    truths = dataset.truths(detector.names, report)
    report.settle()
    found, sizes = [], []
    with progress_bar(len(dataset.images), "image") as bar:
        for image in dataset.images:
            boxes = detector.detect(image, *_DETECTION[protocol], flip=flip)
            found.append(np.column_stack([boxes.class_id.astype(np.float32), boxes.confidence, boxes.xywhn]))
            sizes.append((boxes.width, boxes.height))
            bar.update()
    evaluation = darknet_scores(found, truths, detector.names, iou, points, conf)
    return with_coco_scores(evaluation, dataset, found, truths, sizes) if protocol == "coco" else evaluation


def save_plots(evaluation: Evaluation, folder: Path) -> Path:
    """One precision-recall chart of the commonest classes, which is returned, and one for each class."""
    ranked = sorted((score for score in evaluation.classes if score.truths), key=lambda score: -score.truths)
    lines = {
        score.class_id: Series(drawable(score.name, f"class {score.class_id}"), *score.curve, class_colour(rank))
        for rank, score in enumerate(ranked)
    }

    def save(series: list[Series], name: str) -> Path:
        return save_image(line_chart(series, "recall", "precision", (1, 1)), folder / name)

    for class_id, line in lines.items():
        save([line], f"precision-recall/class-{class_id}.png")
    return save([*lines.values()][:_CLASSES_PLOTTED], "precision-recall.png")
