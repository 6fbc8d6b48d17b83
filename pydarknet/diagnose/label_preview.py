"""Draws a data set's labels on a sample of its images, as `eval` and `train` read them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pydarknet.media.drawing import draw_boxes
from pydarknet.media.images import load_image
from pydarknet.media.label_placement import Label
from pydarknet.media.opencv import cv2
from pydarknet.media.signature import signed
from pydarknet.media.text_rendering import drawable
from pydarknet.support.ownership import OutputFile
from pydarknet.vision.boxes import Labels, xywh_to_xyxy

IMAGES_PER_SPLIT = 16
_LONGEST_SIDE = 1280
_LONGEST_STEM = 50


def save_previews(
    folder: Path, split: str, labelled: Sequence[tuple[Path, Labels]], names: Sequence[str] | None
) -> list[Path]:
    paths = []
    for number, index in enumerate(_sample([labels for _, labels in labelled]), 1):
        image, labels = labelled[index]
        file = OutputFile(folder / f"{split}-{number:02d}-{image.stem[:_LONGEST_STEM]}.jpg")
        file.write(_drawn(image, labels, names))
        paths.append(file.path)
    return paths


def _sample(labels: Sequence[Labels]) -> list[int]:
    """Choose an image of each class, and then images from all parts of the split."""
    of_each_class = {class_id: index for index, each in enumerate(labels) for class_id in each.class_id.tolist()}
    spread = np.linspace(0, len(labels) - 1, min(IMAGES_PER_SPLIT, len(labels))).round().astype(int).tolist()
    chosen = dict.fromkeys([*[*of_each_class.values()][: IMAGES_PER_SPLIT // 2], *spread[::2], *spread])
    return sorted([*chosen][:IMAGES_PER_SPLIT])


def _drawn(path: Path, labels: Labels, names: Sequence[str] | None) -> bytes:
    image = load_image(path)
    scale = min(_LONGEST_SIDE / max(image.shape), 1)
    size = max(round(scale * image.shape[1]), 1), max(round(scale * image.shape[0]), 1)
    canvas = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    class_ids = labels.class_id.tolist()
    texts = [drawable(names[each], f"class {each}") if names else f"class {each}" for each in class_ids]
    corners = xywh_to_xyxy(labels.xywh) * np.array(size * 2, np.float32)
    draw_boxes(canvas, corners, class_ids, [Label(text, text) for text in texts])
    return signed(cv2.imencode(".jpg", canvas)[1].tobytes())
