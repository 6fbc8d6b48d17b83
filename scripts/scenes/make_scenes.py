"""Write a data set of generated scenes, with YOLO labels, to a new or empty FOLDER.

\b
pip install '.[scenes]'
python -m scripts.scenes.make_scenes FOLDER --count 1000 --seed 1
"""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import click
import cv2

from pydarknet import Detector
from scripts.scenes.camera import scene
from scripts.scenes.codes import NAMES

_FALSE_DETECTION_CONF = 0.15


def label_text(rows: list[list[float]]) -> str:
    return "".join("{} {:.5f} {:.5f} {:.5f} {:.5f}\n".format(*row) for row in rows)


@cache
def _detector(model: str) -> Detector:
    return Detector(model, threads=1)


def write_scene(folder: Path, seed: int, index: int, fooling: str | None = None, **settings: Any) -> None:
    image, labels = scene(seed, index, has_codes=not fooling, **settings)
    if fooling and not len(_detector(fooling).detect(image, _FALSE_DETECTION_CONF)):
        return
    stem = folder / f"{seed}-{index:06d}"
    cv2.imwrite(f"{stem}.jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 45 + 7 * index % 51])
    stem.with_suffix(".txt").write_text(label_text(labels))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--count", default=1000, show_default=True, help="Generate this many scenes.")
@click.option("--seed", default=1, show_default=True, help="Use this random seed. The same seed gives the same scenes.")
@click.option(
    "--fooling",
    metavar="MODEL",
    help="Generate scenes without codes, and keep only those in which MODEL wrongly detects one.",
)
@click.option("--smallest", default=1.0, show_default=True, help="Multiply the minimum size of a code by this factor.")
def main(folder: Path, count: int, seed: int, **settings: Any) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise click.ClickException(f"{folder}: This folder is not empty. Choose a new or empty one.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "codes.names").write_text("\n".join(NAMES) + "\n")
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        list(pool.map(partial(write_scene, folder, seed, **settings), range(count), chunksize=25))


if __name__ == "__main__":
    main()
