"""Write a data set of generated scenes, with YOLO labels.

pip install '.[scenes]'
python scripts/make_scenes.py OUT --count 1000 --seed 1
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import cv2
from scenes.camera import scene
from scenes.codes import NAMES


def write_scene(folder: Path, seed: int, index: int) -> None:
    picture, labels = scene(seed, index)
    stem = folder / f"{seed}-{index:06d}"
    cv2.imwrite(f"{stem}.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 45 + 7 * index % 51])
    stem.with_suffix(".txt").write_text("".join("{} {:.5f} {:.5f} {:.5f} {:.5f}\n".format(*row) for row in labels))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--count", default=1000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(folder: Path, count: int, seed: int) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise click.ClickException(f"{folder} is not empty.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "codes.names").write_text("\n".join(NAMES) + "\n")
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        list(pool.map(partial(write_scene, folder, seed), range(count), chunksize=25))


if __name__ == "__main__":
    main()
