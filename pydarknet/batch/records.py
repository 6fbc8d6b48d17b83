"""Results as plain records, and the text formats that show them."""

import json
from typing import Any, TypeAlias

from pydarknet.detections import Detections
from pydarknet.diagnostics import printable

Record: TypeAlias = dict[str, Any]


def detection_record(source: str, found: Detections) -> Record:
    boxes = [
        {"class_id": box.class_id, "name": box.name, "confidence": round(box.confidence, 4)}
        | {corner: round(value, 2) for corner, value in zip(("x1", "y1", "x2", "y2"), box.xyxy, strict=True)}
        for box in found
    ]
    return {"source": source, "width": found.width, "height": found.height, "detections": boxes}


def as_json(record: Record) -> str:
    """One line. Bytes of a file name that are not text become JSON escapes."""
    return json.dumps(record, ensure_ascii=False).encode("utf-8", "backslashreplace").decode()


def as_table(record: Record) -> str:
    rows = record["detections" if "detections" in record else "predictions"]
    title = printable(record["source"])
    if "detections" in record:
        title += f" ({record['width']}x{record['height']}): {len(rows) or 'no'} object{'s' * (len(rows) != 1)}"
    width = max((len(row["name"]) for row in rows), default=0)
    lines = [title]
    for row in rows:
        box = "".join(f"  {key} {row[key]:<5.0f}" for key in ("x1", "y1", "x2", "y2") if key in row)
        lines.append(f"  {printable(row['name']):<{width}}  {row['confidence']:>6.1%} {box}".rstrip())
    return "\n".join(lines)
