"""Fuzz cfg and weights files, guided by coverage and under a memory limit. Arguments are passed to libFuzzer.

pip install atheris
python -m scripts.fuzz.fuzz -max_total_time=600
"""

import pkgutil
import resource
import shutil
import sys
import tempfile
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
    from scripts.fuzz.mutations import try_model

MEMORY_CAP = 4 << 30
SEEDS = Path(__file__).parents[2] / "tests" / "recorded" / "layers"
SEPARATOR = b"\n%%"


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    folder = Path(tempfile.mkdtemp(prefix="pydarknet-fuzz-"))
    shutil.copytree(SEEDS, folder / "corpus", ignore=shutil.ignore_patterns("*.npz"))
    shutil.copy(SEEDS / "region-tree.tree", folder)
    words = [f"\\x0a[{kind}]\\x0a" for kind in KEYS] + [*ACTIVATIONS, "\\x0a%%"]
    layer_keys = {key for kind, keys in KEYS.items() if kind != "net" for key in keys}
    words += [f"\\x0a{key}=2\\x0a" for key in sorted(layer_keys)]
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))

    def trial(data: bytes) -> None:
        cfg, _, patch = data.partition(SEPARATOR)
        try_model(folder, cfg, patch, "cpu" if len(data) % 2 else "reference")

    options = [f"-dict={folder / 'words'}", f"-artifact_prefix={folder}/", "-timeout=60", "-rss_limit_mb=2048"]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *options, *sys.argv[1:]], trial)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
