"""`detector test`: an image's boxes as text, JSON, labels and a picture."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pydarknet.compat.binary.boxes import DarknetBoxes, find_boxes
from pydarknet.compat.binary.outputs import POSITION, encoded, json_results, save_labels
from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.media.images import load_image
from pydarknet.media.saving import save_image
from pydarknet.pipeline import darknet_json
from pydarknet.support.arrays import Image
from pydarknet.vision.boxes import xywh_to_xyxy

_PICTURE = Path("predictions.jpg")
_LAYER_TYPES = {"detection": 5, "region": 27, "yolo": 28, "Gaussian_yolo": 29}
_LEAST_IN_JSON = 0.005
_log = logging.getLogger("pydarknet")


@dataclass
class ImageReporter:
    """Use it in a `with` block, at whose end the JSON is written, however the run ends."""

    detector: Detector
    threshold: float
    ext_output: bool
    save_labels: bool
    json_path: Path | None
    _frames: list[str] = field(default_factory=list)
    _picture: Path = _PICTURE

    def __enter__(self) -> "ImageReporter":
        if self.json_path:
            json_results(self.json_path).claim()
            if not self.json_path.exists():
                self._write_json(self.json_path)  # to fail now, not after the last image
        return self

    def __exit__(self, *_: object) -> None:
        if self.json_path:
            self._write_json(self.json_path)

    def report(self, path: str) -> str:
        """Look at an image, save what is to be saved, and return what Darknet would print."""
        image = load_image(path, self.detector.network.channels)
        start = time.perf_counter()
        boxes = find_boxes(self.detector, image, self.threshold)
        milliseconds = 1000 * (time.perf_counter() - start)
        if self.json_path:
            self._frames.append(self._frame(path, boxes))
        if self.save_labels:
            save_labels(Path(path), _labels(boxes))
        self._save_picture(image, boxes, Path(path))
        heads = (
            f" Detection layer: {layer.index} - type = {_LAYER_TYPES[layer.section.kind]} \n"
            for layer in self.detector.network.architecture.outputs
        )
        return "".join([*heads, f"{path}: Predicted in {milliseconds:f} milli-seconds.\n", *self._lines(boxes)])

    def _shown(self, boxes: DarknetBoxes) -> DarknetBoxes:
        hidden = [name.startswith("dont_show") for name in self.detector.names]
        return boxes._replace(scores=np.where(hidden, 0, boxes.scores))

    def _lines(self, boxes: DarknetBoxes) -> Iterator[str]:
        """Boxes from left to right, each with its best class first."""
        width, height = boxes.size
        shown = self._shown(boxes).scores
        edges = xywh_to_xyxy(boxes.xywh)
        for box in np.argsort(edges[:, 0], kind="stable"):
            if not shown[box].any():
                continue
            pixels = np.multiply([*edges[box, :2], *boxes.xywh[box, 2:]], [width, height] * 2).tolist()
            where = POSITION.format(*map(_round, pixels))
            for label in dict.fromkeys([shown[box].argmax(), *np.flatnonzero(boxes.scores[box])]):
                yield f"{self.detector.names[label]}: {100 * boxes.scores[box, label]:.0f}%{where * self.ext_output}\n"

    def _frame(self, path: str, boxes: DarknetBoxes) -> str:
        found = self._shown(boxes).candidates()
        objects = (
            darknet_json.object_text(label, self.detector.names[label], xywh, score)
            for label, xywh, score in zip(
                found.class_id.tolist(), found.xywh.tolist(), found.score.tolist(), strict=True
            )
            if score > _LEAST_IN_JSON
        )
        return darknet_json.frame_text(len(self._frames) + 1, path, objects)

    def _write_json(self, path: Path) -> None:
        json_results(path).write(encoded(f"[\n{darknet_json.SEPARATOR.join(self._frames)}\n]"))

    def _save_picture(self, image: Image, boxes: DarknetBoxes, source: Path) -> None:
        shown = self._shown(boxes).candidates()
        shown = shown[np.argsort(-shown.score)]
        xyxy = xywh_to_xyxy(shown.xywh).clip(0, 1) * (boxes.size * 2)
        found = Detections(xyxy, shown.score, shown.class_id, self.detector.names, *boxes.size)
        saved = save_image(found.draw(image), _PICTURE, source)
        if saved not in (_PICTURE, self._picture):
            _log.warning("warning: %s is kept as it is; the picture is in %s.", _PICTURE, saved)
        self._picture = saved


def _labels(boxes: DarknetBoxes) -> str:
    best = zip(boxes.scores.argmax(axis=1), boxes.xywh.tolist(), strict=True)
    return "".join(f"{label} {x:.4f} {y:.4f} {w:.4f} {h:.4f}\n" for label, (x, y, w, h) in best)


def _round(value: float) -> float:
    """As C does: halves away from zero, and to -0 from just below it."""
    return math.copysign(math.floor(abs(value) + 0.5), value)
