"""Measure the costs around the forward pass: overhead, start-up time, memory, and speed on a busy machine.

python -m scripts.benchmarks.runtime PHOTO [overhead|start|memory|neighbour]...

The default model must be in $PYDARKNET_MODELS, or it will be downloaded. This script runs only on Linux.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

from pydarknet import Detector, Network
from pydarknet.engine.options import PRECISIONS
from pydarknet.media.images import load_image
from pydarknet.media.opencv import cv2
from pydarknet.models.zoo import DEFAULT_MODEL, ZOO
from pydarknet.support.arrays import FloatArray
from pydarknet.support.system import usable_cores
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights
from scripts.benchmarks.timing import describe_machine, race


def noise(network: Network) -> FloatArray:
    return np.random.default_rng(0).random((1, 3, *network.size[::-1]), np.float32)


def overhead(photo: Path, _: Path, __: int) -> None:
    detector = Detector()
    image = cv2.resize(load_image(photo), (768, 576))
    engines: dict[str, Callable[[], object]] = {
        "forward": partial(detector.network.forward, noise(detector.network)),
        "detect": partial(detector.detect, image),
        "detect at conf 0.001": partial(detector.detect, image, 0.001),
        "detect at conf 0.001 without NMS": partial(detector.detect, image, 0.001, 0),
    }
    times = race(engines, rounds=60, seconds=0.04, pause=0)
    print("; ".join(f"{name} {ms:.2f} ms ({ms / times['forward']:.2f})" for name, ms in times.items()))


def start(photo: Path, folder: Path, _: int) -> None:
    environment = os.environ | {
        "PYDARKNET_CACHE": str(folder),
        "PYDARKNET_MODELS": str(ZOO[DEFAULT_MODEL].fetch().parent),
    }
    run = partial(subprocess.run, check=True, capture_output=True, env=environment)
    detect = partial(run, [sys.executable, "-m", "pydarknet", "detect", photo, "-o", folder])
    begun = time.perf_counter()
    detect()
    first = time.perf_counter() - begun
    times = race({"detect": detect, "imports": partial(run, [sys.executable, "-c", "import numba, cv2"])})
    warm = times["detect"]
    imports = times["imports"]
    print(f"The first run takes {first:.1f} s, and a later run takes {warm:.0f} ms.")
    print(f"A later run takes {warm / imports:.2f} times as long as `import numba, cv2` ({imports:.0f} ms).")


def _peaks(weights: Path, precision: str, calls: int) -> list[float]:
    network = Network.load("yolov4", weights, 416, precision=precision)
    peaks = []
    for _ in range(calls):
        network.forward(noise(network))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
    return peaks


def memory(_: Path, folder: Path, calls: int) -> None:
    weights = write_seeded_weights(architecture_of(ZOO["yolov4"].cfg), folder / "yolov4.weights")
    for precision in PRECISIONS:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peaks = pool.submit(_peaks, weights, precision, calls).result()
        usage = f"{peaks[0]:.0f} MB after one call, and {peaks[-1]:.0f} MB after {calls}"
        print(f"For yolov4 at 416x416 in {precision}, peak memory is {usage}.")


def neighbour(_: Path, folder: Path, __: int) -> None:
    tiny = write_seeded_weights(architecture_of(ZOO["yolov4-tiny"].cfg), folder / "tiny.weights")
    for model, weights in ((DEFAULT_MODEL, None), ("yolov4-tiny", tiny)):
        networks = {threads: Network.load(model, weights, threads=threads) for threads in (1, usable_cores(), 8)}

        def twenty_calls(network: Network, x: FloatArray) -> None:
            for _ in range(20):  # The median of single calls would hide those that another process interrupted.
                network.forward(x)

        engines = {f"{threads} threads": partial(twenty_calls, each, noise(each)) for threads, each in networks.items()}
        hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(usable_cores())]
        try:
            times = race(engines, rounds=2)
        finally:
            for hog in hogs:
                hog.kill()
                hog.wait()
        results = "; ".join(f"{name} {ms / 20:.1f} ms" for name, ms in times.items())
        print(f"{model}, while every core is busy: {results}")
    used = time.process_time()
    time.sleep(2)
    print(f"While idle for 2 s, the process used {1000 * (time.process_time() - used):.1f} ms of CPU time.")


PARTS = {part.__name__: part for part in (overhead, start, memory, neighbour)}


@click.command(help=__doc__)
@click.argument("photo", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice([*PARTS]))
@click.option("--calls", default=100, show_default=True, help="Run this many forward passes in the memory test.")
def main(photo: Path, parts: tuple[str, ...], calls: int) -> None:
    print(describe_machine())
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](photo, Path(folder), calls)


if __name__ == "__main__":
    main()
