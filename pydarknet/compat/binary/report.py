"""`detector test`: an image's boxes as text, JSON, labels and a picture."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pydarknet.arrays import Image
from pydarknet.compat.binary.boxes import Boxes, find_boxes
from pydarknet.compat.binary.outputs import JSON_RESULTS, check_replaceable, encoded, json_text, save_labels, writing
from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.heads.nms import corners
from pydarknet.media.read import load_image
from pydarknet.media.write import save_image

_PICTURE = Path("predictions.jpg")
_LAYER_TYPES = {"detection": 5, "region": 27, "yolo": 28, "Gaussian_yolo": 29}
_LEAST_IN_JSON = 0.005
_log = logging.getLogger("pydarknet")


@dataclass
class Reporter:
    """Use it in a `with` block, at whose end the JSON is written, however the run ends."""

    detector: Detector
    threshold: float
    ext_output: bool
    save_labels: bool
    json_path: Path | None
    _frames: list[str] = field(default_factory=list)
    _picture: Path = _PICTURE

    def __enter__(self) -> "Reporter":
        if self.json_path:
            check_replaceable(self.json_path, JSON_RESULTS)
            if not self.json_path.exists():
                self._write_json(self.json_path)  # to fail now, not after the last image
        return self

    def __exit__(self, *_: object) -> None:
        if self.json_path:
            self._write_json(self.json_path)

    def report(self, path: str) -> str:
        """Look at an image, save what is to be saved, and return what Darknet would print."""
        image, start = load_image(path, self.detector.network.channels), time.perf_counter()
        boxes = find_boxes(self.detector, image, self.threshold)
        milliseconds = 1000 * (time.perf_counter() - start)
        if self.json_path:
            self._frames.append(self._frame(path, boxes))
        if self.save_labels:
            save_labels(Path(path), _labels(boxes))
        self._save_picture(image, boxes, Path(path))
        heads = (
            f" Detection layer: {layer.index} - type = {_LAYER_TYPES[layer.section.kind]} \n"
            for layer in self.detector.network._architecture.outputs
        )
        return "".join([*heads, f"{path}: Predicted in {milliseconds:f} milli-seconds.\n", *self._lines(boxes)])

    def _shown(self, boxes: Boxes) -> Boxes:
        hidden = [name.startswith("dont_show") for name in self.detector.names]
        return boxes._replace(scores=np.where(hidden, 0, boxes.scores))

    def _lines(self, boxes: Boxes) -> Iterator[str]:
        """Boxes from left to right, each with its best class first."""
        (width, height), shown = boxes.size, self._shown(boxes).scores
        edges = corners(boxes.xywh)
        for box in np.argsort(edges[:, 0], kind="stable"):
            if not shown[box].any():
                continue
            pixels = np.multiply([*edges[box, :2], *boxes.xywh[box, 2:]], [width, height] * 2).tolist()
            where = "\t(left_x: {:4.0f}   top_y: {:4.0f}   width: {:4.0f}   height: {:4.0f})".format(
                *map(_round, pixels)
            )
            for label in dict.fromkeys([shown[box].argmax(), *np.flatnonzero(boxes.scores[box])]):
                yield f"{self.detector.names[label]}: {100 * boxes.scores[box, label]:.0f}%{where * self.ext_output}\n"

    def _frame(self, path: str, boxes: Boxes) -> str:
        objects = ", \n".join(
            f'  {{"class_id":{label:.0f}, "name":{json_text(self.detector.names[int(label)])}, "relative_coordinates":'
            f'{{"center_x":{x:f}, "center_y":{y:f}, "width":{w:f}, "height":{h:f}}}, "confidence":{score:f}}}'
            for label, score, x, y, w, h in self._shown(boxes).rows().tolist()
            if score > _LEAST_IN_JSON
        )
        number, name = len(self._frames) + 1, json_text(path)
        return f'{{\n "frame_id":{number}, \n "filename":{name}, \n "objects": [ \n{objects}\n ] \n}}'

    def _write_json(self, path: Path) -> None:
        with writing(path) as file:
            file.write(encoded("[\n" + ", \n".join(self._frames) + "\n]"))

    def _save_picture(self, image: Image, boxes: Boxes, source: Path) -> None:
        rows = self._shown(boxes).rows()
        rows = rows[np.argsort(-rows[:, 1])]
        xyxy = corners(rows[:, 2:]).clip(0, 1) * (boxes.size * 2)
        found = Detections(xyxy, rows[:, 1], rows[:, 0].astype(np.int64), self.detector.names, *boxes.size)
        saved = save_image(found.draw(image), _PICTURE, source)
        if saved not in (_PICTURE, self._picture):
            _log.warning("warning: %s is kept as it is; the picture is in %s.", _PICTURE, saved)
        self._picture = saved


def _labels(boxes: Boxes) -> str:
    best = zip(boxes.scores.argmax(axis=1), boxes.xywh.tolist(), strict=True)
    return "".join(f"{label} {x:.4f} {y:.4f} {w:.4f} {h:.4f}\n" for label, (x, y, w, h) in best)


def _round(value: float) -> float:
    """As C does: halves away from zero, and to -0 from just below it."""
    return math.copysign(math.floor(abs(value) + 0.5), value)
