"""Fuzz model files or data sets, guided by coverage and under a memory limit. Other arguments go to libFuzzer.

pip install atheris
python -m scripts.fuzz.fuzz models|datasets -max_total_time=600
"""

import logging
import pkgutil
import resource
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import atheris

from pydarknet.engine.cpu import jit, kernels

# These modules are not instrumented, because Numba cannot compile instrumented bytecode.
KERNELS = [
    module.name
    for package in (jit, kernels)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
]

with atheris.instrument_imports(include=["pydarknet"], exclude=KERNELS):
    import pydarknet.engine.cpu.program  # noqa: F401 (imported here to be instrumented)
    from pydarknet.darknet.keys import KEYS
    from pydarknet.darknet.layers.elementwise import ACTIVATIONS
    from scripts.fuzz import datasets
    from scripts.fuzz.models import try_model

MEMORY_CAP = 4 << 30
SEEDS = Path(__file__).parents[2] / "tests" / "recorded" / "layers"
SEPARATOR = b"\n%%"


def model_target(folder: Path) -> tuple[Callable[[bytes], object], list[str]]:
    """Write the first inputs, and return the function to fuzz and the words that it reacts to."""
    shutil.copytree(SEEDS, folder / "corpus", ignore=shutil.ignore_patterns("*.npz"))
    shutil.copy(SEEDS / "region-tree.tree", folder)
    words = [f"\\x0a[{kind}]\\x0a" for kind in KEYS] + [*ACTIVATIONS, "\\x0a%%"]
    layer_keys = {key for kind, keys in KEYS.items() if kind != "net" for key in keys}
    words += [f"\\x0a{key}=2\\x0a" for key in sorted(layer_keys)]

    def trial(data: bytes) -> None:
        cfg, _, patch = data.partition(SEPARATOR)
        try_model(folder, cfg, patch, "cpu" if len(data) % 2 else "reference")

    return trial, words


def dataset_target(folder: Path) -> tuple[Callable[[bytes], object], list[str]]:
    """An input's first byte chooses the reader."""
    (folder / "corpus").mkdir()
    for reader, (_, content, _) in enumerate(datasets.SEEDS):
        (folder / "corpus" / str(reader)).write_bytes(bytes([reader]) + content.encode())
    words = [
        "null",
        "true",
        "NaN",
        "-Infinity",
        "1e999",
        "N/A",
        "[]",
        "{}",
        "\\\\u0000",
        "\\\\ud800",
        "*a",
        "../",
        "-0",
    ]
    return lambda data: datasets.try_dataset(folder, sum(data[:1]), data[1:]), words


def main() -> None:
    targets = {"models": model_target, "datasets": dataset_target}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    logging.disable()
    folder = Path(tempfile.mkdtemp(prefix="pydarknet-fuzz-"))
    trial, words = targets[sys.argv[1]](folder)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    options = [f"-dict={folder / 'words'}", f"-artifact_prefix={folder}/", "-timeout=60", "-rss_limit_mb=2048"]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *options, *sys.argv[2:]], trial)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
