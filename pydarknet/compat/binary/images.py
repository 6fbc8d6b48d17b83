"""The images that a .data file lists for validation."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from tqdm import tqdm

from pydarknet.arrays import Image
from pydarknet.darknet.dataset import Dataset, open_dataset
from pydarknet.darknet.names import read_data
from pydarknet.diagnostics import Place, refusal
from pydarknet.errors import ImageError
from pydarknet.files import PathLike, find_named_file
from pydarknet.media.read import load_image

OnError: TypeAlias = Callable[[ImageError], None]
"""Is told of each image that cannot be read. The run goes on without it."""


def valid_set(data: PathLike) -> Dataset:
    """Darknet's first argument is a .data file, whatever its name ends in."""
    option = read_data(data).get("valid")
    if option is None:
        raise refusal(Place(str(data)), "data-list", "has no 'valid=' line. Add one that names a list of images.")
    return open_dataset(find_named_file(option.value or "", data), "valid")


def readable_images(paths: Sequence[Path], channels: int, on_error: OnError) -> Iterator[tuple[int, Image]]:
    """Each image that can be read, after its position in the list. A terminal shows the progress."""
    for index, path in enumerate(tqdm(paths, unit="image", leave=False, disable=None)):
        try:
            yield index, load_image(path, channels)
        except ImageError as error:
            on_error(error)
