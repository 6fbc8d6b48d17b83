"""Maps Darknet's class indices and file names to COCO's category ids and image ids."""

import re
from pathlib import Path

_RETIRED = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
CATEGORY_IDS = tuple(number for number in range(1, 91) if number not in _RETIRED)
"""The id of each of COCO's 80 classes, in Darknet's order."""


def image_id(path: str | Path) -> int | None:
    """Return the number at the end of a name such as 000000000139.jpg or COCO_val2014_000000000139.jpg."""
    match = re.fullmatch(r"(?:.*_)?([0-9]+)", Path(path).stem)
    return int(match[1]) if match else None
