"""Where results and labels go. Darknet writes over anything; here a user's file is never lost."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from pydarknet.darknet.labels import label_path
from pydarknet.errors import DarknetError, DarknetWarning
from pydarknet.files import atomic_write, is_file

JSON_RESULTS = rb"\s*\[\s*(\{|\]|$)"
VOC_RESULTS = rb"[^\n]+( -?[0-9]+\.[0-9]{6}){5}\r?\n"

_LABEL_FOLDERS = r"(?<=/)(images(?=/(train|val)201[47]/)|JPEGImages(?=/))"


def json_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def encoded(text: str) -> bytes:
    """Bytes of a file name that are not UTF-8 become escapes, which keeps JSON valid."""
    return text.encode("utf-8", "backslashreplace")


def check_replaceable(path: Path, earlier_results: bytes) -> None:
    """Refuse a file that is there, unless it is empty or its start matches the pattern `earlier_results`."""
    if not path.exists():
        return
    if is_file(path):
        with path.open("rb") as file:
            start = file.read(512)
        if not start or re.match(earlier_results, start):
            return
    raise DarknetError(f"{path}: is not a file of earlier results, so it is left alone. Choose another -out.")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    try:
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise DarknetError(f"{path}: cannot be written: {error.strerror}.") from error


def save_labels(image: Path, text: str) -> None:
    """Write where Darknet would or, if the image already has other labels, beside that."""
    usual = Path(re.sub(_LABEL_FOLDERS, "labels", image.with_suffix(".txt").as_posix(), count=1))
    data = text.encode()
    own = usual if usual.exists() else label_path(image)  # which a new file must not hide, either
    spares = (usual.with_suffix(f".detected{number if number > 1 else ''}.txt") for number in count(1))
    candidates = chain([own if own.exists() else usual], spares)
    path = next(path for path in candidates if not path.exists() or (is_file(path) and path.read_bytes() == data))
    if not path.exists():
        with writing(path) as file:
            file.write(data)
    if path not in (usual, own):
        warnings.warn(f"{own} is kept as it is; the new labels are in {path}.", DarknetWarning, stacklevel=2)
