"""The rule that fuzzing checks for data sets: any bytes in a label file must give a result or a DarknetError."""

import json
import shutil
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from pydarknet import DarknetError, DarknetWarning
from pydarknet.data.formats import find_splits, open_split
from pydarknet.diagnose.dataset_validation import validate_dataset
from pydarknet.media.opencv import cv2
from pydarknet.support.diagnostics import Report

_NAMES = ["ant", "bee"]
_YOLO_LABELS = "0 0.5 0.5 0.25 0.5\n1 0.1 0.1 0.4 0.1 0.3 0.6\n"
_COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 40, "height": 30}],
    "categories": [{"id": 1, "name": "ant", "supercategory": "none"}],
    "annotations": [
        {"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 5, 20, 10], "attributes": {"rotation": 30}, "area": 9},
        {"id": 2, "image_id": 1, "category_id": 1, "bbox": [], "segmentation": [[1, 1, 9, 2, 5, 8]], "iscrowd": 1},
    ],
}
_LABELME = {"shapes": [{"label": "ant", "points": [[9, 9], [12, 9]], "shape_type": "circle"}], "imageWidth": 40}
_CREATEML_BOX = {"label": "ant", "coordinates": {"x": 9, "y": 9, "width": 4, "height": 6}}
_VOC = (
    "<annotation><size><width>40</width><height>30</height></size><object><name>ant</name><difficult>0</difficult>"
    "<bndbox><xmin>4</xmin><ymin>5</ymin><xmax>24</xmax><ymax>15</ymax></bndbox></object></annotation>"
)
_CVAT = (
    '<annotations><image name="a.png" subset="Train" width="40" height="30"><box label="ant" xtl="4" ytl="5" xbr="24" '
    'ybr="15" rotation="9"/><polygon label="bee" points="1,1;9,2;5,8"/></image></annotations>'
)
_WITH_YOLO = {"images/a.txt": _YOLO_LABELS, "list.txt": "images/a.png\n", "obj.names": "ant\nbee\n"}

SEEDS: list[tuple[str, str, dict[str, str]]] = [
    ("images/a.txt", _YOLO_LABELS, {}),
    ("classes.txt", "ant\nbee\n", _WITH_YOLO),
    ("data.yaml", "path: .\nshared: &a [images]\ntrain: *a\nval: list.txt\nnames: {0: ant, 1: bee}\n", _WITH_YOLO),
    ("obj.data", "classes=2\ntrain=list.txt\nvalid=list.txt\nnames=obj.names\n", _WITH_YOLO),
    ("train.txt", "# images\nimages/a.png\nC:\\old\\a.png\n", _WITH_YOLO),
    ("Annotations/a.xml", _VOC, {}),
    ("ImageSets/Main/val.txt", "a\n", {"Annotations/a.xml": _VOC}),
    ("result.json", json.dumps(_COCO), {}),
    ("images/a.json", json.dumps(_LABELME), {}),
    ("annotations.json", json.dumps([{"image": "a.png", "annotations": [_CREATEML_BOX]}]), {}),
    ("annotations.xml", _CVAT, {}),
]
"""For each reader: the file that is mutated, its valid content, and the other files that the data set needs."""


def try_dataset(folder: Path, reader: int, content: bytes) -> int:
    """Read a data set in which one file holds `content`, and return the number of boxes."""
    name, _, others = SEEDS[reader % len(SEEDS)]
    root = folder / "set"
    shutil.rmtree(root, ignore_errors=True)
    files = {other: text.encode() for other, text in others.items()} | {name: content}
    files["images/a.png"] = cv2.imencode(".png", np.zeros((30, 40), np.uint8))[1].tobytes()
    for relative, data in files.items():
        (root / relative).parent.mkdir(parents=True, exist_ok=True)
        (root / relative).write_bytes(data)
    with warnings.catch_warnings(), suppress(DarknetError):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DarknetWarning)
        validate_dataset(root, _NAMES)
        report = Report()
        truths = open_split(find_splits(root, report), "valid", root).truths(_NAMES, report)
        assert all(np.isfinite(truth.labels.rows).all() for truth in truths)
        return sum(len(truth.labels) for truth in truths)
    return 0
