"""Finds labels that are valid one by one, but cannot be right as a whole."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pydarknet.media.images import upright_size
from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.text import plural
from pydarknet.vision.boxes import Labels, xywh_to_xyxy

_FAR_OUTSIDE = 0.03  # of the image's side
_MOST_OUTSIDE = 0.2  # of the boxes
_ENOUGH_FOR_A_PATTERN = 10
_ADVICE = "Check the labels with `pydarknet validate --preview`."


def check_plausible(images: Sequence[Path], labels: Sequence[Labels], place: Location, report: Report) -> None:
    if not any(map(len, labels)):
        return
    xyxy = xywh_to_xyxy(Labels.join(labels).xywh)
    outside = int(((xyxy < -_FAR_OUTSIDE) | (xyxy > 1 + _FAR_OUTSIDE)).any(axis=1).sum())
    if all(_are_under_a_pixel(image, boxes) for image, boxes in zip(images, labels, strict=True) if len(boxes)):
        message = (
            "Every box is smaller than one pixel. The coordinates may have been divided by the image's size once too "
            "often. YOLO labels need fractions of the image, and every other format needs pixels."
        )
        report.error(place, "label-scale", message)
    elif outside > _MOST_OUTSIDE * len(xyxy):
        message = (
            f"{outside} of {plural(len(xyxy), 'box', 'boxes')} reach far beyond their images. The numbers may be "
            "corners where the format needs a centre or a size, or their order may be wrong."
        )
        report.warn(place, "label-layout", f"{message} {_ADVICE}")
    elif len(xyxy) >= _ENOUGH_FOR_A_PATTERN and np.ptp(xyxy, axis=0).any() and xyxy.max() < 0.1:
        message = "Every box is in the top left corner of its image. The coordinates may have the wrong scale."
        report.warn(place, "label-layout", f"{message} {_ADVICE}")


def _are_under_a_pixel(image: Path, labels: Labels) -> bool:
    size = upright_size(image)
    return size is not None and bool((labels.xywh[:, 2:] * size < 1.001).all())
