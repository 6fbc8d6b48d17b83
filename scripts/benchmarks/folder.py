"""Time `pydarknet detect` on folders and videos made from your PHOTOS, and print Markdown tables.

\b
pip install '.[bench]' 'opencv-python<5'
python -m scripts.benchmarks.folder speed PHOTOS
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from pydarknet import Network
from pydarknet.data.sources import Sources
from pydarknet.media.opencv import cv2
from pydarknet.models.locate import locate
from pydarknet.models.zoo import DEFAULT_MODEL
from pydarknet.support.system import usable_cores
from scripts.benchmarks.peers import load_peers
from scripts.benchmarks.timing import describe_machine, race

Maker = Callable[[str, int], AbstractContextManager[Path]]

_SMALL_MODEL = "yolo-fastest-1.1"  # the less time the network takes, the more any other cost shows
# A child's peak memory starts from its parent's, so the command gets a small parent.
_LAUNCHER = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Measurement(NamedTuple):
    seconds: float
    """For all records, at the pace from the first to the last, which leaves start-up out."""
    megabytes: float


def measure(source: Path, records: int, *options: str) -> Measurement:
    """Run the command itself, in a process of its own."""
    command = [sys.executable, "-m", "pydarknet", "detect", str(source), "--format", "jsonl", "-q", *options]
    with tempfile.TemporaryDirectory() as out:
        launch = [sys.executable, "-c", _LAUNCHER, *command, "-o", out]
        with subprocess.Popen(launch, stdout=subprocess.PIPE) as child:
            assert child.stdout
            lines = [(time.perf_counter(), line[:20]) for line in child.stdout]
    assert child.returncode == 0 and len(lines) == records + 1, f"exit {child.returncode} after {len(lines)} lines"
    (first, _), *_, (last, _), (_, peak) = lines
    megabytes = int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Measurement((last - first) * records / (records - 1), megabytes)


def warm_up(photos: str, model: str) -> None:
    """Compiling kernels takes time and memory, once."""
    with folder_of(photos, 4) as source:
        measure(source, 4, "-m", model)


def photographs(photos: str, count: int) -> Iterator[Path]:
    """As many as asked for, starting over if there are too few."""
    found = [*Sources([photos], videos=False)]
    if problem := next((item.problem for item in found if item.problem), None):
        raise click.ClickException(problem)
    return itertools.islice(itertools.cycle(Path(item.source).resolve() for item in found), count)


@contextmanager
def folder_of(photos: str, count: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for index, photo in enumerate(photographs(photos, count)):
            Path(folder, f"{index:06d}{photo.suffix}").symlink_to(photo)
        yield Path(folder)


@contextmanager
def video_of(photos: str, count: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        size = (640, 480)
        rate = 25
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        stills = (cv2.resize(read(photo), size) for photo in photographs(photos, count))
        pans = (np.roll(still, step, axis=1) for still in stills for step in range(5))
        for frame in itertools.islice(pans, count):
            writer.write(frame)
        writer.release()
        yield path


def read(path: Path) -> Any:
    return cv2.imread(str(path))


def plain_loop(paths: Sequence[Path], x: Any, forward: Callable[[], object]) -> float:
    """What a user would write. It stops at the network's output: it pays for no decoding of boxes, NMS or JSON."""
    start = time.perf_counter()
    for path in paths:
        x[:] = cv2.dnn.blobFromImage(read(path), 1 / 255, x.shape[:1:-1], swapRB=True)
        forward()
    return time.perf_counter() - start


def print_growth(unit: str, make: Maker, photos: str, fewest: int, model: str, *options: str) -> None:
    warm_up(photos, model)
    results = {}
    for count in (fewest, 10 * fewest):
        with make(photos, count) as source:
            results[count] = measure(source, count, "-m", model, *options)
    print(f"| {unit} | Seconds | Milliseconds each | Peak memory, MB |\n|--:|--:|--:|--:|")
    for count, (seconds, megabytes) in results.items():
        print(f"| {count:,} | {seconds:.1f} | {1000 * seconds / count:.2f} | {megabytes:.1f} |")
    few, many = results.values()
    print(
        f"\nTime grew {many.seconds / few.seconds:.1f} times, and memory by {many.megabytes / few.megabytes - 1:.1%}."
    )


@click.group(help=__doc__)
def main() -> None:
    print(f"{describe_machine()}.\n")


@main.command()
@click.argument("photos")
@click.option("-m", "--model", default=DEFAULT_MODEL, show_default=True)
@click.option("--count", type=click.IntRange(2), default=640, show_default=True)
@click.option("--runs", default=3, show_default=True, help="The two take turns this many times.")
def speed(photos: str, model: str, count: int, runs: int) -> None:
    """A folder to jsonl, against a loop of imread, blobFromImage and the fastest other engine."""
    warm_up(photos, model)
    files = locate(model)
    network = Network.load(model)
    x = np.zeros((1, network.channels, *network.size[::-1]), np.float32)
    peers = load_peers(files.cfg, files.require_weights(), x, usable_cores())
    times = race(peers, rounds=2, seconds=0.3)
    fastest = min(times, key=times.__getitem__)
    print(f"{count} images, {model}. Images a second.\n")
    print(f"| Run | pydarknet | Loop on {fastest} | Speed-up |\n|--:|--:|--:|--:|")
    ratios = []
    with folder_of(photos, count) as folder:
        for run in range(1, runs + 1):
            ours = measure(folder, count, "-m", model, "--save", "none").seconds
            theirs = plain_loop(sorted(folder.iterdir()), x, peers[fastest])
            ratios.append(theirs / ours)
            print(f"| {run} | {count / ours:.1f} | {count / theirs:.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nMedian speed-up: {statistics.median(ratios):.2f}")


@main.command()
@click.argument("photos")
@click.option("-m", "--model", default=_SMALL_MODEL, show_default=True)
@click.option("--count", type=click.IntRange(2), default=1000, show_default=True, help="Then ten times as many.")
def folder(photos: str, model: str, count: int) -> None:
    """How time and peak memory grow with a folder, with results.jsonl kept."""
    print_growth("Images", folder_of, photos, count, model, "--save", "results")


@main.command()
@click.argument("photos")
@click.option("-m", "--model", default=_SMALL_MODEL, show_default=True)
@click.option("--count", type=click.IntRange(2), default=400, show_default=True, help="Then ten times as many.")
def video(photos: str, model: str, count: int) -> None:
    """How time and peak memory grow with a 640x480 video, with the annotated video written."""
    print_growth("Frames", video_of, photos, count, model)


if __name__ == "__main__":
    main()
