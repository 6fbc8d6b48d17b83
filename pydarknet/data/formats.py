"""Detects the format of a data set, and finds its splits."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydarknet.darknet.names import read_data
from pydarknet.data.coco import is_coco, open_coco
from pydarknet.data.darknet import data_file_splits, names_beside, names_in, open_list
from pydarknet.data.dataset import Dataset, Splits
from pydarknet.data.labels import IMAGE_FOLDERS, label_path
from pydarknet.data.paths import files_under, is_image, split_called, split_in
from pydarknet.data.voc import voc_splits, xml_files
from pydarknet.data.yolo_yaml import YamlFile
from pydarknet.media.signature import is_signed
from pydarknet.support.diagnostics import Location, ModelError, Report, model_error
from pydarknet.support.filetypes import DATASET_SUFFIXES
from pydarknet.support.ownership import BOOKKEEPING
from pydarknet.support.reading import PathLike, absolute, is_file, is_folder
from pydarknet.support.text import plural

_FALLBACK_SPLITS = {"valid": ("all", "test", "train"), "train": ("all", "valid")}
_FORMATS = "a folder, a .data file, a list of images, a YOLO .yaml file or a COCO .json file"
_log = logging.getLogger("pydarknet")


def find_splits(source: PathLike, report: Report) -> Splits:
    path = Path(source)
    if is_folder(path):
        return _folder_splits(path, report)
    match path.suffix.lower():
        case ".json":
            return {"all": partial(open_coco, path, report)}
        case ".data":
            return data_file_splits(path, report)
        case ".yaml" | ".yml":
            return YamlFile.read(path).splits(report)
    return {"all": partial(open_list, path, report)}


def open_split(splits: Splits, split: str, source: PathLike, exactly: bool = False) -> Dataset:
    """Open a split. If it is missing, open another one instead, unless `exactly` is true."""
    candidates = (split,) if exactly else (split, *_FALLBACK_SPLITS[split])
    chosen = next((name for name in candidates if name in splits), None)
    if chosen is None:
        has = "It is not divided into splits" if "all" in splits else f"It has only {' and '.join(splits)}"
        raise model_error(Location(str(source)), "data-list", f"This data set has no {split} split. {has}.")
    if chosen not in (split, "all"):
        _log.warning("warning: %s has no %s split, so its %s split is used.", source, split, chosen)
    dataset = splits[chosen]()
    if not dataset.images:
        raise model_error(dataset.place, "no-images", f"This data set holds no images. Give {_FORMATS}.")
    return dataset


def holds_labels(folder: Path) -> bool:
    """Return whether a folder holds labels in any format, or a file that describes a data set."""
    files = files_under(folder)
    return bool(_description_in(folder) or xml_files(files)) or _has_yolo(files) or any(map(is_coco, files))


def _folder_splits(folder: Path, report: Report) -> Splits:
    if description := _description_in(folder):
        return find_splits(description, report)
    files = files_under(folder)
    if is_folder(folder / BOOKKEEPING):  # The annotated images and crops of a run are not part of the data set.
        files = [path for path in files if not (is_image(path) and is_signed(path))]
    groups = _grouped(folder, [*filter(is_image, files)], report)
    has_yolo = _has_yolo(files)
    if xml_files(files) and (not has_yolo or any(path.parent.parent.name == "ImageSets" for path in files)):
        return voc_splits(folder, groups, files, report)
    if not has_yolo and (documents := [*filter(is_coco, files)]):
        return _coco_splits(folder, documents, report)
    names = _names_around(folder)
    lists = {split: path for path in folder.glob("*.txt") if (split := split_called(path.stem))}
    if "all" in groups and "train" in lists and not any(image.stem == lists["train"].stem for image in groups["all"]):
        return {split: partial(open_list, path, report, names) for split, path in lists.items()}

    def open_group(images: list[Path]) -> Dataset:
        return Dataset(Location(str(folder)), images, names or names_beside(images))

    return {split: partial(open_group, images) for split, images in groups.items()}


def _has_yolo(files: Sequence[Path]) -> bool:
    return any(is_file(label_path(path)) for path in files if is_image(path))


def _description_in(folder: Path) -> Path | None:
    """Return the .data or YAML file that lists the splits, if there is one. Raise an error if that is ambiguous."""
    found = [
        path for path in sorted(folder.iterdir()) if path.suffix.lower() in DATASET_SUFFIXES and _lists_splits(path)
    ]
    usual = [path for path in found if path.stem in ("data", "dataset", "obj")]
    if len(found) > 1 and not usual:
        shown = ", ".join(path.name for path in found)
        message = f"This folder holds several data sets ({shown}). Give the path of one of them."
        raise model_error(Location(str(folder)), "data-list", message)
    return next(iter(usual or found), None)


def _lists_splits(path: Path) -> bool:
    if path.suffix.lower() in (".txt", ".json") or path.name.startswith("."):
        return False
    try:
        keys = read_data(path) if path.suffix.lower() == ".data" else YamlFile.read(path).keys
    except ModelError:
        return path.stem in ("data", "dataset")  # Opening it will then report its error.
    return any(split_called(key) and not isinstance(keys[key], dict) for key in keys)


def _split_of(folder: Path, path: Path) -> str | None:
    return next(filter(None, map(split_in, path.relative_to(folder).parts[:-1])), None)


def _grouped(folder: Path, images: list[Path], report: Report) -> dict[str, list[Path]]:
    """Group the images by the train, valid or test folder that they are in."""
    groups: dict[str | None, list[Path]] = {}
    for image in images:
        groups.setdefault(_split_of(folder, image), []).append(image)
    strays = groups.pop(None, [])
    if not groups:
        return {"all": images}
    if "train" not in groups and strays:  # Darknet's tutorials use the folders obj/ and test/.
        groups["train"] = strays
    elif strays:
        message = (
            f"Images outside the train, valid and test folders are skipped. This affects "
            f"{plural(len(strays), 'image')}, such as {strays[0]}."
        )
        report.warn(Location(str(folder)), "no-split", message)
    return {split: group for split, group in groups.items() if split}


def _coco_splits(folder: Path, documents: list[Path], report: Report) -> Splits:
    splits = {_split_of(folder, path) or split_in(path.name) or "all": path for path in documents}
    if len(splits) < len(documents):
        shown = ", ".join(str(path.relative_to(folder)) for path in documents[:5])
        message = f"This folder holds several COCO files ({shown}). Give the path of one of them."
        raise model_error(Location(str(folder)), "data-list", message)
    return {split: partial(open_coco, path, report) for split, path in splits.items()}


def _names_around(folder: Path) -> list[str] | None:
    """Find the class names in a folder. If it is only part of a data set, as `valid/images` is, search its parents."""
    home = Path(absolute(str(folder)))
    for each in (home, *home.parents[:3]):
        for path in (each / name for name in ("data.yaml", "dataset.yaml")):
            if is_file(path) and (names := YamlFile.read(path).names):
                return names
        if names := names_in(each):
            return names
        is_split = re.fullmatch(r"[A-Za-z]+[0-9]*", each.name) and split_in(each.name)
        if not (is_split or each.name.lower() in IMAGE_FOLDERS):
            break
    return None
