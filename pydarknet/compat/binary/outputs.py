"""Where results and labels go. Darknet writes over anything; here a user's file is never lost."""

import re
import warnings
from itertools import chain, count
from pathlib import Path

from pydarknet.data.labels import label_path
from pydarknet.errors import DarknetWarning
from pydarknet.support.ownership import OwnFile, claim_first, holds, starts_with
from pydarknet.support.writing import write_file

POSITION = "\t(left_x: {:4.0f}   top_y: {:4.0f}   width: {:4.0f}   height: {:4.0f})"
_ANOTHER_OUT = "Choose another -out"
# Darknet's own layouts, to the space: a user's annotations are an array of objects too.
_JSON_RESULTS = starts_with(
    rb'\s*\[\s*(\]\s*$|$|\{\r?\n "frame_id":\d+, \r?\n "filename":'
    rb'|\{"image_id":\d+, "category_id":\d+, "bbox":\[[^]]*\], "score":)'
)
_VOC_RESULTS = starts_with(rb"[^\n]+( -?[0-9]+\.[0-9]{6}){5}\r?\n")

_LABEL_FOLDERS = r"(?<=/)(images(?=/(train|val)201[47]/)|JPEGImages(?=/))"


def json_results(path: Path) -> OwnFile:
    return OwnFile(path, _ANOTHER_OUT, _JSON_RESULTS)


def voc_results(path: Path) -> OwnFile:
    return OwnFile(path, _ANOTHER_OUT, _VOC_RESULTS)


def encoded(text: str) -> bytes:
    """Bytes of a file name that are not UTF-8 become escapes, which keeps JSON valid."""
    return text.encode("utf-8", "backslashreplace")


def save_labels(image: Path, text: str) -> None:
    """Write where Darknet would or, if the image already has other labels, beside that."""
    usual = Path(re.sub(_LABEL_FOLDERS, "labels", image.with_suffix(".txt").as_posix(), count=1))
    data = text.encode()
    own = usual if usual.exists() else label_path(image)  # which a new file must not hide, either
    spares = (usual.with_suffix(f".detected{number if number > 1 else ''}.txt") for number in count(1))
    candidates = chain([own if own.exists() else usual], spares)
    path = claim_first(candidates, holds(data))
    if not path.exists():
        write_file(path, data, "Leave out -save_labels")
    if path not in (usual, own):
        warnings.warn(f"{own} is kept as it is; the new labels are in {path}.", DarknetWarning, stacklevel=2)
