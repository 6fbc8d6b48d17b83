"""COCO's protocol, computed by pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from pydarknet.data.coco import CocoDataset
from pydarknet.data.dataset import Dataset
from pydarknet.errors import DarknetError
from pydarknet.evaluate.scores import Evaluation
from pydarknet.support.arrays import Size
from pydarknet.vision.boxes import Candidates, Labels

try:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval
except ImportError as error:
    raise DarknetError("the coco protocol needs pycocotools: pip install 'pydarknet[eval]'.") from error

_STATISTICS = "map map50 map75 map_small map_medium map_large ar1 ar10 ar100 ar_small ar_medium ar_large".split()


def with_coco_scores(
    evaluation: Evaluation,
    dataset: Dataset,
    found: Sequence[Candidates],
    truths: Sequence[Labels],
    sizes: Sequence[Size],
) -> Evaluation:
    """Replace the average precisions by COCO's. A COCO data set's own areas and crowds are respected."""
    names = [score.name for score in evaluation.classes]
    if isinstance(dataset, CocoDataset):
        ids = dataset.class_ids(names)
        objects = [
            _annotation(image, ids[item["category_id"]], item["box"], sizes[image])
            | {key: item[key] for key in ("area", "iscrowd") if key in item}
            for image, items in enumerate(dataset.objects)
            for item in items
        ]
    else:
        objects = [
            _annotation(image, label, box, sizes[image])
            for image, truth in enumerate(truths)
            for label, box in zip(truth.class_id.tolist(), truth.xywh.tolist(), strict=True)
        ]
    boxes = [
        _annotation(image, label, box, sizes[image]) | {"score": score}
        for image, own in enumerate(found)
        for label, box, score in zip(own.class_id.tolist(), own.xywh.tolist(), own.score.tolist(), strict=True)
    ]
    with redirect_stdout(io.StringIO()):
        judge = COCOeval(_index(objects, len(sizes), len(names)), _index(boxes, len(sizes), len(names)), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    by_class = judge.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1)).tolist()  # all areas, 100 boxes an image
    classes = [
        replace(score, ap=ap if ap >= 0 else None) for score, ap in zip(evaluation.classes, by_class, strict=True)
    ]
    summary = {name: float(value) for name, value in zip(_STATISTICS, judge.stats, strict=True) if value >= 0}
    return replace(evaluation, protocol="coco", summary=dict.fromkeys(_STATISTICS[:3], 0.0) | summary, classes=classes)


def _annotation(image: int, label: int, box: Sequence[float], size: Size) -> dict[str, Any]:
    x, y, width, height = np.multiply(box, size * 2).tolist()
    bbox = [x - width / 2, y - height / 2, width, height]
    return {"image_id": image, "category_id": label, "bbox": bbox, "area": width * height, "iscrowd": 0}


def _index(annotations: list[dict[str, Any]], images: int, classes: int) -> Any:
    index = COCO()
    index.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": label} for label in range(classes)],
        "annotations": [item | {"id": number} for number, item in enumerate(annotations, 1)],
    }
    index.createIndex()
    return index
