"""Records as text. Every format is written a record at a time, so none holds a run in memory."""

from collections.abc import Sequence
from itertools import count, filterfalse

import numpy as np

from pydarknet.data import coco_ids
from pydarknet.pipeline import darknet_json
from pydarknet.pipeline.records import CORNERS, Record
from pydarknet.support.text import as_json, csv_line, printable
from pydarknet.vision.boxes import xyxy_to_xywh


class Format:
    """The output is `opening`, then the `text` of each record, then `closing`."""

    opening = closing = ""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def text(self, record: Record) -> str:
        raise NotImplementedError


class _PlainText(Format):
    def text(self, record: Record) -> str:
        if "error" in record:
            return ""
        rows = record["detections" if "detections" in record else "predictions"]
        title = printable(record["source"])
        if "frame" in record:
            title += f" frame {record['frame']} at {record['time']:.2f} s"
        if "detections" in record:
            title += f" ({record['width']}x{record['height']}): {len(rows) or 'no'} object{'s' * (len(rows) != 1)}"
        width = max((len(row["name"]) for row in rows), default=0)
        lines = [title]
        for row in rows:
            box = "".join(f"  {key} {row[key]:<5.0f}" for key in CORNERS if key in row)
            track = f" #{row['track_id']:<4}" if "track_id" in row else ""
            lines.append(f"  {printable(row['name']):<{width}}{track}  {row['confidence']:>6.1%} {box}".rstrip())
        return "\n".join(lines) + "\n"


class _JsonLines(Format):
    def text(self, record: Record) -> str:
        return as_json(record) + "\n"


class Csv(Format):
    columns: tuple[str, ...] = (
        "source",
        "frame",
        "time",
        "width",
        "height",
        "class_id",
        "name",
        "confidence",
        *CORNERS,
        "error",
    )

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.opening = csv_line(self.columns)

    def text(self, record: Record) -> str:
        return "".join(csv_line(map((record | box).get, self.columns)) for box in record.get("detections", [{}]))


class _JsonArray(Format):
    opening = "[\n"
    closing = "\n]\n"
    _separator = ",\n"
    _is_empty = True

    def _continued(self, elements: list[str]) -> str:
        if not elements:
            return ""
        lead = "" if self._is_empty else self._separator
        self._is_empty = False
        return lead + self._separator.join(elements)


class _Coco(_JsonArray):
    """COCO's results format, which `COCO.loadRes` reads."""

    def __init__(self, names: Sequence[str]) -> None:
        is_coco = len(names) == len(coco_ids.CATEGORY_IDS) and (names[0], names[-1]) == ("person", "toothbrush")
        self._categories = coco_ids.CATEGORY_IDS if is_coco else range(1, len(names) + 1)
        self._taken: set[int] = set()
        self._unused = filterfalse(self._taken.__contains__, count(1))

    def text(self, record: Record) -> str:
        if "error" in record:
            return ""
        image_id = self._image_id(record)
        origin = {"file_name": record["source"]} | ({"frame": record["frame"]} if "frame" in record else {})
        return self._continued(
            [as_json({"image_id": image_id} | self._box(box) | origin) for box in record["detections"]]
        )

    def _image_id(self, record: Record) -> int:
        number = record["frame"] if "frame" in record else coco_ids.image_id(record["source"])
        if number is None or number in self._taken:
            number = next(self._unused)
        self._taken.add(number)
        return number

    def _box(self, box: Record) -> Record:
        bbox = [box["x1"], box["y1"], round(box["x2"] - box["x1"], 2), round(box["y2"] - box["y1"], 2)]
        return {"category_id": self._categories[box["class_id"]], "bbox": bbox, "score": box["confidence"]}


class _DarknetJson(_JsonArray):
    _separator = darknet_json.SEPARATOR
    _frames = 0

    def text(self, record: Record) -> str:
        self._frames += 1
        if "error" in record:
            return self._continued([darknet_json.failure_text(self._frames, record["source"], record["error"])])
        objects = (self._object(box, record["width"], record["height"]) for box in record["detections"])
        return self._continued([darknet_json.frame_text(self._frames, record["source"], objects)])

    def _object(self, box: Record, width: int, height: int) -> str:
        xywh = xyxy_to_xywh(np.array([box[corner] for corner in CORNERS])) / ([width, height] * 2)
        return darknet_json.object_text(box["class_id"], box["name"], xywh.tolist(), box["confidence"])


FORMATS: dict[str, type[Format]] = {
    "table": _PlainText,
    "jsonl": _JsonLines,
    "csv": Csv,
    "coco": _Coco,
    "darknet-json": _DarknetJson,
}
