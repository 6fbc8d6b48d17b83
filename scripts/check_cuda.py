"""Check the cuda back end on a real GPU, then time it beside PyTorch with cuDNN and print a Markdown table.

MODELS are zoo names or cfg files. The default is every zoo model except the bundled one.

pip install '.[cuda]' torch
python scripts/check_cuda.py
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # for `scripts` and `tests`

from pydarknet import DarknetError, DarknetWarning, Detector, Network
from pydarknet.models.zoo import BUNDLED_MODEL, ZOO
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights
from scripts.benchmarks.timing import describe_machine, race
from scripts.benchmarks.torch_peer import TorchNetwork

cases = import_module("tests.helpers.cases")
random_networks = import_module("tests.helpers.random_networks")

BATCHES = (1, 16)


def check_case(path: Path, folder: Path) -> None:
    """Compare a case with Darknet's recorded output, both alone and as the middle image of a batch."""
    case = cases.Case(path)
    network = Network.load(case.cfg, case.write_weights(folder), case.size, "cuda")
    x = case.input()
    case.check(case.outputs, network.forward(x))
    case.check(case.layers, [y[1:2] for y in network.forward(np.concatenate([1 - x, x, x / 2]), case.layers)])


def check_random_network(seed: int, folder: Path) -> None:
    architecture, weights, x = random_networks.random_network(seed, folder)
    random_networks.assert_close(*(Network(architecture, weights, name).forward(x) for name in ("cuda", "reference")))


def check_detector(model: str, folder: Path) -> None:
    """Compare the candidate boxes for an image with those of the CPU back end."""
    cfg, weights = seeded(model, folder)
    image = np.random.default_rng(0).integers(0, 256, (333, 517, 3), np.uint8)
    for letterbox in (False, True):
        cuda = Detector(cfg, weights, letterbox=letterbox, backend="cuda")
        cpu = Detector(cfg, weights, letterbox=letterbox, backend="cpu")
        threshold = float(np.sort(cpu.candidates(image, 0.2).score)[-200:].min(initial=1))
        cases.assert_same_boxes(*(each.candidates(image, threshold).rows for each in (cuda, cpu)), threshold)


def seeded(model: str, folder: Path) -> tuple[Path, Path]:
    cfg = ZOO[model].cfg if model in ZOO else Path(model)
    return cfg, write_seeded_weights(architecture_of(cfg), folder / "seeded.weights")


def conforms(models: list[str], more_cases: Path | None, folder: Path) -> bool:
    paths = [*cases.LAYER_CASES, *(sorted(more_cases.glob("*.npz")) if more_cases else [])]
    checks = {f"case {path.stem}": partial(check_case, path) for path in paths}
    checks |= {f"random network {seed}": partial(check_random_network, seed) for seed in range(40)}
    checks |= {f"detector {model}": partial(check_detector, model) for model in models}
    failures = 0
    for name, check in checks.items():
        try:
            check(folder)
        except AssertionError as error:
            failures += 1
            print(f"FAILED {name}: {error}", flush=True)
    print(f"{len(checks) - failures} of {len(checks)} checks passed.\n")
    return not failures


def timings(torch: Any, model: str, folder: Path) -> Iterator[str]:
    cfg, weights = seeded(model, folder)
    architecture = architecture_of(cfg)
    ours = Network.load(cfg, weights, backend="cuda")
    theirs = TorchNetwork(torch, architecture.graph(), ours.engine.weights)
    for batch in BATCHES:
        x = np.random.default_rng(0).random((batch, *architecture.input), np.float32)
        random_networks.assert_close(ours.forward(x), theirs.forward(x))  # this also warms both up
        our_time, their_time = race({"ours": partial(ours.forward, x), "theirs": partial(theirs.forward, x)}).values()
        speed_up = their_time / our_time
        yield f"| {cfg.stem}, {architecture.input} | {batch} | {our_time:.2f} | {their_time:.2f} | {speed_up:.2f} |"


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@click.option(
    "--cases",
    "more_cases",
    type=click.Path(exists=True, path_type=Path),
    help="Also check the recorded cases (.npz files) in this folder. By default, only the tests' cases are checked.",
)
@click.option(
    "--timing/--no-timing",
    default=True,
    help="Time the models after the checks, which needs PyTorch. This is on by default.",
)
def main(models: tuple[str, ...], more_cases: Path | None, timing: bool) -> None:
    warnings.simplefilter("ignore", DarknetWarning)
    chosen = [*models] or [name for name in ZOO if name != BUNDLED_MODEL]
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not conforms(chosen, more_cases, Path(folder)):
                sys.exit(1)
            if timing:
                print_timings(chosen, Path(folder))
        except DarknetError as error:
            raise click.ClickException(str(error)) from error


def print_timings(models: list[str], folder: Path) -> None:
    try:
        import torch
    except ImportError as error:
        raise click.ClickException("Timing needs PyTorch. Run `pip install torch`, or use --no-timing.") from error
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{torch.cuda.get_device_name()}; {describe_machine()}, {versions}.")
    print("Times are milliseconds per batch in float32, including the copies to and from the GPU.\n")
    print("| Model | Batch | pydarknet | PyTorch | Speed-up |\n|---|--:|--:|--:|--:|")
    for model in models:
        for row in timings(torch, model, folder):
            print(row, flush=True)


if __name__ == "__main__":
    main()
