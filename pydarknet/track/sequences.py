"""What is tracked as one: a video, a live source, or the images of one folder."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydarknet.data.sources import Item, kind_of


def sequence_of(source: str) -> str:
    return str(Path(source).parent) if kind_of(source) == "image" else source


def as_frames(items: Iterable[Item], rate: float, every: int) -> Iterator[Item]:
    """Give each image a number and a time in its folder, and keep each `every`th."""
    seen: Counter[str] = Counter()
    for item in items:
        if item.kind != "image" or item.problem:
            yield item
            continue
        folder = sequence_of(item.source)
        number = seen[folder]
        seen[folder] += 1
        if number % every == 0:
            yield item._replace(position=(number, number / rate))
