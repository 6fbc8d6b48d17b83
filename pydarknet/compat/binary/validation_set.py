"""The images that a .data file lists for validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from pydarknet.darknet.names import read_data
from pydarknet.data.dataset import Dataset
from pydarknet.data.formats import find_splits, open_split
from pydarknet.errors import ImageError
from pydarknet.media.images import load_image
from pydarknet.support.arrays import Image
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.progress import progress_bar
from pydarknet.support.reading import PathLike, find_named_file

OnError: TypeAlias = Callable[[ImageError], None]
"""A function that is called for each image that cannot be read. The run continues without that image."""


def open_validation_set(data: PathLike) -> Dataset:
    """Open the `valid` list of a .data file. As in Darknet, the file's name may have any extension."""
    option = read_data(data).get("valid")
    if option is None:
        message = "This file has no 'valid=' line. Add one that names a list of images."
        raise model_error(Location(str(data)), "data-list", message)
    listing = find_named_file(option.value or "", data)
    report = Report()
    dataset = open_split(find_splits(listing, report), "valid", listing)
    report.emit()
    # Darknet matches classes by id, never by name.
    return replace(dataset, names=None, possible_names={}) if type(dataset) is Dataset else dataset


def readable_images(paths: Sequence[Path], channels: int, on_error: OnError) -> Iterator[tuple[int, Image]]:
    """Yield the index and the pixels of each image that can be read, and show a progress bar on a terminal."""
    with progress_bar(len(paths), "image") as bar:
        for index, path in enumerate(paths):
            try:
                yield index, load_image(path, channels, ignore_alpha=True)
            except ImageError as error:
                on_error(error)
            bar.update()
