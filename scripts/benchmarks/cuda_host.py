"""Measure the CPU time of one CUDA frame without a GPU, by running numba-cuda on a stand-in driver that does nothing.

pip install '.[cuda]'
python -m scripts.benchmarks.cuda_host [MODEL]

It needs Linux and a C compiler. A real driver adds time of its own to each launch.
"""

import multiprocessing
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np

from pydarknet import Detector
from pydarknet.models.zoo import DEFAULT_MODEL
from scripts.benchmarks.timing import describe_machine, race


def build_driver(folder: Path) -> dict[str, str]:
    """Compile the stand-in driver, and return the environment variables that make a new process use it."""
    library = folder / "libcuda.so.1"
    source = Path(__file__).with_name("stand_in_driver.c")
    major, minor = map(int, version("cuda-bindings").split(".")[:2])
    subprocess.run(
        ["cc", f"-DCUDA_VERSION={1000 * major + 10 * minor}", "-shared", "-fPIC", "-o", library, source, "-ldl"],
        check=True,
    )
    return {"LD_LIBRARY_PATH": str(folder), "NUMBA_CUDA_DRIVER": str(library), "NUMBA_ENABLE_CUDASIM": "0"}


def _milliseconds(model: str) -> float:
    detector = Detector(model, backend="cuda")
    image = np.zeros((576, 768, 3), np.uint8)
    return race({"detect": lambda: detector.detect(image)})["detect"]


@click.command(help=__doc__)
@click.argument("model", default=DEFAULT_MODEL)
def main(model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(build_driver(Path(folder)))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(f"{describe_machine()}\n{model}: {pool.submit(_milliseconds, model).result():.2f} ms a 768x576 frame")


if __name__ == "__main__":
    main()
