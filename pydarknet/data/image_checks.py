"""Checks that a data set's images can be read."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydarknet.errors import ImageError
from pydarknet.media.images import load_shrunk
from pydarknet.support.arrays import Size
from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.system import usable_threads


def image_sizes(images: Sequence[Path], report: Report, threads: int | None = None) -> list[Size | None]:
    """Return the size of each image. An image that cannot be read is reported, and its size is None."""

    def size_or_problem(image: Path) -> Size | str:
        try:
            return load_shrunk(image, channels=1, at_least=(1, 1)).full_size
        except ImageError as error:
            return str(error)

    pool = ThreadPoolExecutor(usable_threads(threads))
    try:
        results = [*pool.map(size_or_problem, images)]
    finally:
        pool.shutdown(cancel_futures=True)
    for image, result in zip(images, results, strict=True):
        if isinstance(result, str):
            report_unreadable(image, result, report)
    return [None if isinstance(result, str) else result for result in results]


def report_unreadable(image: Path, problem: str, report: Report) -> None:
    report.warn(Location(str(image)), "bad-image", f"{problem.removeprefix(f'{image}: ')} The image is skipped.")
