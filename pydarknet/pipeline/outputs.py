"""The output folder: where pictures, labels and crops go, and what is never replaced."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydarknet.data.sources import Item
from pydarknet.detections import Detections
from pydarknet.errors import DarknetWarning
from pydarknet.media.opencv import cv2
from pydarknet.media.saving import save_image
from pydarknet.pipeline.annotations import voc_xml
from pydarknet.pipeline.records import describe
from pydarknet.support.arrays import Image
from pydarknet.support.filetypes import IMAGE_SUFFIXES
from pydarknet.support.ownership import OwnFile, holds, may_write
from pydarknet.support.reading import is_file, is_same_file, read_start

_SPELLINGS = sorted({spelling for suffix in IMAGE_SUFFIXES for spelling in (suffix, suffix.upper())})
_WINDOWS_DEVICES = r"(?i)con|prn|aux|nul|(com|lpt)[0-9]"
_LONGEST_CLASS_FOLDER = 60


@dataclass(frozen=True)
class Outputs:
    folder: Path
    kinds: frozenset[str]
    """Any of "images", "labels", "crops", "coco" and "voc"."""

    def save(
        self, item: Item, frame: int | None, found: Detections, image: Image, picture: Image | None
    ) -> Iterator[tuple[str, str]]:
        """Write the files for an image or a frame, and yield the kind and path of each."""
        if "images" in self.kinds and frame is None and picture is not None:
            yield "picture", str(save_image(picture, self.folder / item.relative, Path(item.source)))
        if not self.kinds & {"labels", "crops", "coco", "voc"}:
            return
        stem = _stem_of(item, frame)
        if "labels" in self.kinds and (path := self._save_text(f"labels/{stem}.txt", _label_lines(found))):
            yield "label file", str(path)
        if copy := self.dataset_image(item, frame):
            self._copy(item.source if frame is None else image, self.folder / copy)
            yield "data set image", str(self.folder / copy)
        if copy and "voc" in self.kinds:
            xml = voc_xml(describe(found), Path(copy), image.shape[2])
            if path := self._save_labels(f"Annotations/{stem}.xml", xml):
                yield "VOC file", str(path)
        if "crops" in self.kinds:
            for rank, box in enumerate(found, 1):
                crop = image[math.floor(box.y1) : math.ceil(box.y2), math.floor(box.x1) : math.ceil(box.x2)]
                if crop.size:
                    path = self.folder / "crops" / _class_folder(box.name, box.class_id) / f"{stem}_{rank}.jpg"
                    yield "crop", str(save_image(crop, path))

    def dataset_image(self, item: Item, frame: int | None) -> str | None:
        """Where a data set's own copy of an image or a frame goes, if one is being written."""
        if not self.kinds & {"coco", "voc"}:
            return None
        return f"images/{_stem_of(item, frame).as_posix()}{item.relative.suffix if frame is None else '.jpg'}"

    def save_names(self, names: Sequence[str]) -> None:
        """Labels are of little use without the names that their ids stand for."""
        if "labels" in self.kinds:
            self._save_text("labels/classes.names", names)
        if "voc" in self.kinds:
            self._save_text("labels.txt", names)

    def _copy(self, source: str | Image, path: Path) -> None:
        if isinstance(source, str) and is_same_file(source, path):
            return
        data = read_start(source) if isinstance(source, str) else cv2.imencode(".jpg", source)[1].tobytes()
        if data and not holds(data)(path):
            OwnFile(path, root=self.folder).write(data)

    def _save_text(self, name: str, lines: Sequence[str]) -> Path | None:
        return self._save_labels(name, "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))

    def _save_labels(self, name: str, data: bytes) -> Path | None:
        """Labels have no room for a signature, and once corrected they are the user's. So each has a receipt."""
        path = self.folder / name
        labels = OwnFile(path, root=self.folder)
        if holds(data)(path):
            return path
        if not may_write(path, labels.is_ours):
            message = (
                f"{self.folder / name.partition('/')[0]}: label files that you wrote or changed are left as they are."
            )
            warnings.warn(message, DarknetWarning, stacklevel=1)
            return None
        labels.write(data)
        return path


def _label_lines(found: Detections) -> list[str]:
    """A box that has two classes gets only its best, and one with no area cannot be trained on."""
    best: dict[str, int] = {}
    for class_id, box in zip(found.class_id.tolist(), found.xywhn.tolist(), strict=True):
        if min(box[2:]) >= 1e-6:
            best.setdefault(" ".join(f"{value:.6f}" for value in box), class_id)
    return [f"{class_id} {box}" for box, class_id in best.items()]


def _stem_of(item: Item, frame: int | None) -> Path:
    return _distinct_stem(item) if frame is None else item.relative / f"{frame:06d}"


def _distinct_stem(item: Item) -> Path:
    """`a` for a.jpg, but `a.png` for an a.png that lies beside it."""
    source = Path(item.source)
    own = source.suffix.lower(), source.suffix  # where case is ignored, a.jpg answers to a.JPG too
    twins = (source.with_suffix(suffix) for suffix in _SPELLINGS if (suffix.lower(), suffix) < own)
    has_twin = any(is_file(twin) and not twin.samefile(source) for twin in twins)
    return item.relative if has_twin else item.relative.with_suffix("")


def _class_folder(name: str, class_id: int) -> str:
    """The name, if it is safe as a folder's on every system. Otherwise what is safe of it, and the id."""
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*.]', "_", name)[:_LONGEST_CLASS_FOLDER].strip()
    return name if name and safe == name and not re.fullmatch(_WINDOWS_DEVICES, name) else f"{safe}-{class_id}"
