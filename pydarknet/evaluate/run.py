"""Runs a detector on a data set, and scores the results."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

from pydarknet.data.classes import are_placeholders
from pydarknet.data.dataset import Truth, emit_briefly
from pydarknet.data.formats import find_splits, open_split
from pydarknet.data.image_checks import report_unreadable
from pydarknet.data.sources import Item
from pydarknet.detector import Detector
from pydarknet.errors import ArgumentError, ImageError, NanOutputError
from pydarknet.evaluate.scores import Criteria, Evaluation, Sample, darknet_scores
from pydarknet.pipeline.cores import share_cores
from pydarknet.pipeline.inference import DetectStage
from pydarknet.pipeline.options import DetectOptions
from pydarknet.pipeline.parallel import ordered_map
from pydarknet.support.diagnostics import Report
from pydarknet.support.progress import progress_bar
from pydarknet.support.reading import PathLike
from pydarknet.vision.boxes import Candidates

# The settings of `darknet detector map`, and of `darknet detector valid`, which writes results for COCO's tools.
DETECTION = {"darknet": DetectOptions(conf=0.005, nms=0.45, clip=False), "coco": DetectOptions(conf=0.001, nms=0.6)}
_SPLITS = (None, "train", "valid", "test")


def evaluate(
    detector: Detector,
    dataset: PathLike,
    *,
    split: str | None = None,
    classes: Iterable[int | str] | None = None,
    protocol: str = "darknet",
    iou: float = 0.5,
    points: int = 0,
    conf: float = 0.25,
    flip: bool = False,
) -> Evaluation:
    """Score a detector on a data set's validation split, using all of the detector's cores.

    Each keyword has the same meaning as the `pydarknet eval` option of that name. No files are written.

    >>> evaluate(Detector("codes"), "photos/").map  # doctest: +SKIP
    """
    _check_arguments(split, protocol, iou, points, conf)
    if protocol == "coco":  # if pycocotools is missing, fail before the slow part
        from pydarknet.evaluate.coco import with_coco_scores
    report = Report()
    with report.catching():
        images = open_split(find_splits(dataset, report), split or "valid", dataset, exactly=bool(split))
        if images.names and len(images.names) == len(detector.names) and are_placeholders(detector.names):
            detector = copy(detector)
            detector.names = tuple(images.names)
        wanted = None if classes is None else sorted({*detector.class_ids(classes)})
        truths = images.truths(detector.names, report, wanted)
    emit_briefly(report)
    options = replace(DETECTION[protocol], flip=flip, classes=wanted)
    with progress_bar(len(truths), "image") as bar:
        samples = []
        try:
            for sample in detect_samples(detector, options, images.images, truths):
                samples.append(sample)
                bar.update()
        except NanOutputError as error:
            raise ImageError(str(error)) from error  # callers catch this type for every failure on an image
    criteria = Criteria(iou, points, conf, wanted)
    evaluation = replace(darknet_scores(samples, detector.names, criteria), crowds=images.crowds())
    return with_coco_scores(evaluation, images) if protocol == "coco" else evaluation


def detect_samples(
    detector: Detector, options: DetectOptions, images: Sequence[Path], truths: Sequence[Truth]
) -> Iterator[Sample]:
    """An unreadable image is skipped with a warning. It is an error if no image can be read."""
    single, workers = share_cores(detector)
    stage = DetectStage(single, options)
    stage.prepare()
    report = Report()
    items = (Item(str(image), image) for image in images)
    with closing(ordered_map(lambda item: replace(stage.image(item), image=None), items, workers)) as results:
        for image, truth, result in zip(images, truths, results, strict=True):
            if result.failure is None:
                found = result.found
                boxes = Candidates.of(found.class_id, found.confidence, found.xywhn)
                yield Sample(image, (found.width, found.height), truth, boxes)
            elif result.failure.kind is NanOutputError:
                raise NanOutputError(result.failure.message)
            elif len(report.diagnostics) == len(images) - 1:
                raise ImageError(result.failure.message)
            else:
                report_unreadable(image, result.failure.message, report)
    emit_briefly(report)


def _check_arguments(split: str | None, protocol: str, iou: float, points: int, conf: float) -> None:
    if split not in _SPLITS:
        raise ArgumentError(f"split must be 'train', 'valid' or 'test', but it is {split!r}.")
    if protocol not in DETECTION:
        raise ArgumentError(f"protocol must be 'darknet' or 'coco', but it is {protocol!r}.")
    if not all(isinstance(value, Real) and 0 <= value <= 1 for value in (iou, conf)):
        raise ArgumentError(f"iou and conf must be numbers from 0 to 1, but they are {iou!r} and {conf!r}.")
    if not (isinstance(points, Integral) and 0 <= points <= 10_000):
        raise ArgumentError(f"points must be a whole number from 0 to 10,000, but it is {points!r}.")
