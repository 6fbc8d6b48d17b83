"""Running a detector over a data set and scoring it."""

from contextlib import closing
from dataclasses import dataclass, replace

from pydarknet.data.dataset import Dataset
from pydarknet.data.sources import Item
from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.errors import ImageError
from pydarknet.evaluate.scores import Evaluation, darknet_scores
from pydarknet.pipeline.detecting import DetectOptions, DetectStage, Result
from pydarknet.pipeline.stages import process
from pydarknet.support.arrays import Size
from pydarknet.support.diagnostics import Report
from pydarknet.support.progress import progress_bar
from pydarknet.vision.boxes import Candidates

# Those of `darknet detector map`, and of `valid`, which writes COCO's input.
_DETECTION = {"darknet": DetectOptions(conf=0.005, nms=0.45, clip=False), "coco": DetectOptions(conf=0.001, nms=0.6)}


@dataclass(frozen=True)
class EvalOptions:
    protocol: str = "darknet"
    iou: float = 0.5
    points: int = 0
    conf: float = 0.25
    flip: bool = False


def evaluate(detector: Detector, dataset: Dataset, options: EvalOptions, workers: int = 1) -> Evaluation:
    if options.protocol == "coco":  # before the long part, in case it is not installed
        from pydarknet.evaluate.coco import with_coco_scores
    report = Report()
    truths = dataset.truths(detector.names, report)
    report.emit()
    stage = DetectStage(detector, replace(_DETECTION[options.protocol], flip=options.flip))
    found, sizes = _detect_all(stage, dataset, workers)
    evaluation = darknet_scores(found, truths, detector.names, options.iou, options.points, options.conf)
    return with_coco_scores(evaluation, dataset, found, truths, sizes) if options.protocol == "coco" else evaluation


def _detect_all(stage: DetectStage, dataset: Dataset, workers: int) -> tuple[list[Candidates], list[Size]]:
    """Each image's boxes and size."""
    stage.prepare()
    items = (Item(str(image), image) for image in dataset.images)
    found = []
    sizes = []
    results = process(items, stage.image, (), _detections, workers)
    with closing(results), progress_bar(len(dataset.images), "image") as bar:
        for boxes in results:
            found.append(Candidates.of(boxes.class_id, boxes.confidence, boxes.xywhn))
            sizes.append((boxes.width, boxes.height))
            bar.update()
    return found, sizes


def _detections(result: Result) -> Detections:
    if result.found is None:
        raise ImageError(result.problem)
    return result.found
