"""Pairs each image with its label file, by their relative paths."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.reading import is_file, is_same_file, read_start

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")


def label_path(image: Path) -> Path:
    """Return an image's YOLO label file. If it has none, return the path that Darknet would try."""
    for folder in label_folders(image.parent, "labels"):
        for name in (image.name, image.stem):
            if is_file(folder / f"{name}.txt"):
                return folder / f"{name}.txt"
    return image.with_suffix(".txt") if image.name else image


def label_folders(folder: Path, name: str) -> list[Path]:
    """Return where the labels of a folder's images may be: beside them, or in a folder that mirrors theirs."""
    parts = folder.absolute().parts
    spellings = (name, name.title(), name.upper())
    mirrors = [
        Path(*parts[:index], spelling, *parts[index + 1 :])
        for index in reversed(range(len(parts)))
        if parts[index].lower() in IMAGE_FOLDERS
        for spelling in spellings
    ]
    return [folder, *mirrors, *(folder / spelling for spelling in spellings)]


def pair_by_path(images: Sequence[Path], suffix: str, folder_name: str, report: Report) -> dict[Path, Path]:
    """Return the label file of each image that has one. For a.png, a.png.txt takes precedence over a.txt."""

    @cache
    def listings(folder: Path) -> list[dict[str, Path]]:
        return [_files_by_stem(each, suffix) for each in label_folders(folder, folder_name)]

    pairs = {}
    for image in images:
        for stem in (image.name, image.stem):
            if files := [listing[stem] for listing in listings(image.parent) if stem in listing]:
                pairs[image] = files[0]
                _check_rival_files(image, files, report)
                break
    _check_shared_files(pairs, report)
    return pairs


def pair_by_name(images: Sequence[Path], files: Sequence[Path], report: Report) -> dict[Path, Path]:
    """Pair images with label files in folders of any name. Namesakes are told apart by the folders that they share."""
    by_stem = defaultdict(list)
    for image in images:
        by_stem[image.stem].append(image)
    claims = defaultdict(list)
    for file in files:
        shared = {image: len({*image.parts[:-1]} & {*file.parts[:-1]}) for image in by_stem[file.stem]}
        for image in (image for image, count in shared.items() if count == max(shared.values())):
            claims[image].append(file)
    pairs = {image: claimants[0] for image, claimants in claims.items()}
    for image, claimants in claims.items():
        _check_rival_files(image, claimants, report)
    _check_shared_files(pairs, report)
    return pairs


def _files_by_stem(folder: Path, suffix: str) -> dict[str, Path]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if entry.name.lower().endswith(suffix) and entry.is_file())
        return {name[: -len(suffix)]: folder / name for name in names}
    return {}


def _check_rival_files(image: Path, files: Sequence[Path], report: Report) -> None:
    for other in files[1:]:
        if read_start(other) != read_start(files[0]):
            message = f"This image has two different label files, {files[0]} and {other}. The first is used."
            report.warn(Location(str(image)), "label-pair", f"{message} Remove one of them.")


def _check_shared_files(pairs: dict[Path, Path], report: Report) -> None:
    owners: dict[Path, Path] = {}
    for image, file in pairs.items():
        owner = owners.setdefault(file, image)
        if owner != image and not is_same_file(owner, image):
            message = f"This file may label {owner} or {image}, and is used for both. Rename one of the images."
            report.warn(Location(str(file)), "label-pair", message)
