"""Check the torch and cuda back ends on a GPU, and then time their inference and training.

MODELS are zoo names or cfg files, and get random weights. The default is yolo-fastest-1.1, yolov4-tiny and yolov4.
The exit code is 1 if a check fails, or if a back end cannot run.

\b
pip install '.[cuda13,torch]'
python scripts/check_gpu.py
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # for `scripts` and `tests`

from pydarknet import DarknetError, DarknetWarning, Detector, Network
from pydarknet.engine.options import BACKEND_PRECISIONS
from pydarknet.media.opencv import cv2
from pydarknet.models.zoo import ZOO
from pydarknet.train.settings import Settings
from scripts.benchmarks.seeded import architecture_of, write_seeded_weights
from scripts.benchmarks.timing import describe_machine, race
from scripts.benchmarks.training import TrainingSteps

cases = import_module("tests.helpers.cases")
random_networks = import_module("tests.helpers.random_networks")

_MODELS = ("yolo-fastest-1.1", "yolov4-tiny", "yolov4")
_BATCHES = (1, 16)
_RANDOM_NETWORKS = 20
_TRAINING_STEPS = 5
_LOSS_TOLERANCE = 0.02
_IMAGE = np.random.default_rng(0).integers(0, 256, (333, 517, 3), np.uint8)

Running = dict[str, Any]
"""The keywords that choose a back end."""


def check_case(path: Path, folder: Path, running: Running) -> None:
    """Compare a case with Darknet's recorded output, both alone and as the middle image of a batch."""
    case = cases.Case(path)
    network = Network.load(case.cfg, case.write_weights(folder), case.size, **running)
    x = case.input()
    case.check(case.outputs, network.forward(x))
    case.check(case.layers, [y[1:2] for y in network.forward(np.concatenate([1 - x, x, x / 2]), case.layers)])


def check_random_network(seed: int, folder: Path, running: Running) -> None:
    architecture, weights, x = random_networks.random_network(seed, folder)
    expected = Network(architecture, weights, "reference").forward(x)
    random_networks.assert_close(Network(architecture, weights, **running).forward(x), expected)


def check_detector(model: str, folder: Path, running: Running) -> None:
    """Compare the candidate boxes for an image with those of the CPU back end."""
    gpu = Detector(*_seeded(model, folder), **running)
    cpu = Detector(*_seeded(model, folder))
    for letterbox in (False, True):
        gpu.letterbox = cpu.letterbox = letterbox
        threshold = float(np.sort(cpu.candidates(_IMAGE, 0.2).score)[-200:].min(initial=1))
        cases.assert_same_boxes(*(each.candidates(_IMAGE, threshold).rows for each in (gpu, cpu)), threshold)


def conforms(models: list[str], more_cases: Path | None, folder: Path, running: Running) -> bool:
    paths = [*cases.LAYER_CASES, *(sorted(more_cases.glob("*.npz")) if more_cases else [])]
    checks: dict[str, Callable[..., None]] = {f"case {path.stem}": partial(check_case, path) for path in paths}
    checks |= {f"random network {seed}": partial(check_random_network, seed) for seed in range(_RANDOM_NETWORKS)}
    checks |= {f"detector {model}": partial(check_detector, model) for model in models}
    failures = 0
    for name, check in checks.items():
        try:
            check(folder, running)
        except AssertionError as error:
            failures += 1
            print(f"FAILED {name}: {error}", flush=True)
    print(f"{running['backend']}: {len(checks) - failures} of {len(checks)} checks passed.", flush=True)
    return not failures


def inference_rows(model: str, folder: Path, backends: list[Running]) -> Iterator[str]:
    files = _seeded(model, folder)
    detectors = {
        f"{running['backend']}, {precision}": Detector(*files, precision=precision, **running)
        for running in backends
        for precision in BACKEND_PRECISIONS[running["backend"]]
    }
    for name, detector in detectors.items():
        calls: dict[str, Callable[[], object]] = {"detect": partial(detector.detect, _IMAGE, 0.9)}
        for batch in _BATCHES:
            x = np.zeros((batch, *detector.network.architecture.input), np.float32)
            calls[f"batch {batch}"] = partial(detector.network.forward, x)
        times = " | ".join(f"{value:.2f}" for value in race(calls, rounds=1).values())
        yield f"| {Path(model).name}, {detector.network.architecture.input} | {name} | {times} |"


def trains_alike(model: str, folder: Path, device: str | None) -> bool:
    """Print the training speed of both back ends, and return whether their first losses agree."""
    dataset = _generated_dataset(folder / "data")
    rates = []
    losses = []
    for settings in (Settings(), Settings(backend="torch", device=device)):
        with TrainingSteps(dataset, model, settings) as steps:
            steps.take()
            start = time.perf_counter()
            for _ in range(_TRAINING_STEPS - 1):
                steps.take()
            rates.append((_TRAINING_STEPS - 1) * steps.batch / (time.perf_counter() - start))
            losses.append(steps.state.losses)
    gap = np.abs(np.divide(losses[1], losses[0]) - 1).max()
    print(f"| {Path(model).name} | {rates[0]:.1f} | {rates[1]:.1f} | {rates[1] / rates[0]:.1f} | {gap:.2%} |")
    return gap < _LOSS_TOLERANCE


def _generated_dataset(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for number in range(32):
        x, y = random.integers(60, 420, 2).tolist()
        background = cv2.resize(random.integers(0, 160, (12, 12, 3), np.uint8), (480, 480))
        cv2.imwrite(str(folder / f"{number}.jpg"), cv2.circle(background, (x, y), 48, (0, 0, 255), -1))
        (folder / f"{number}.txt").write_text(f"0 {x / 480} {y / 480} 0.2 0.2\n")
    (folder / "classes.txt").write_text("disc\n")
    return folder


def _seeded(model: str, folder: Path) -> tuple[Path, Path]:
    cfg = ZOO[model].cfg if model in ZOO else Path(model)
    weights = folder / f"{cfg.stem}.seeded.weights"
    return cfg, weights if weights.exists() else write_seeded_weights(architecture_of(cfg), weights)


def _describe_gpu() -> str:
    import torch

    name = torch.cuda.get_device_name() if torch.cuda.is_available() else "no CUDA device"
    return f"PyTorch {torch.__version__}, {name}"


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@click.option(
    "--backend",
    "backends",
    type=click.Choice(["torch", "cuda"]),
    multiple=True,
    default=["torch", "cuda"],
    help="Check only this back end. By default, both are checked.",
)
@click.option("--device", help="Use this device for the torch back end. The default is the best one.")
@click.option(
    "--cases",
    "more_cases",
    type=click.Path(exists=True, path_type=Path),
    help="Also check the recorded cases (.npz files) in this folder. By default, only the tests' cases are checked.",
)
@click.option("--timing/--no-timing", default=True, help="Time the models after the checks. This is on by default.")
def main(
    models: tuple[str, ...], backends: tuple[str, ...], device: str | None, more_cases: Path | None, timing: bool
) -> None:
    warnings.simplefilter("ignore", DarknetWarning)
    began = time.monotonic()
    chosen = [*(models or _MODELS)]
    folder = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
    passed: list[Running] = []
    for name in backends:
        running = {"backend": name, "device": device if name == "torch" else None}
        try:
            passed += [running] if conforms(chosen, more_cases, folder, running) else []
        except DarknetError as error:
            print(f"FAILED {name}: {error}")
    has_torch = any(running["backend"] == "torch" for running in passed)
    print(f"\n{describe_machine()}{f', {_describe_gpu()}' if has_torch else ''}.")
    if timing and passed:
        print("\nMilliseconds, including the copies to and from the device:\n")
        print("| Model | Back end | detect | forward, batch 1 | forward, batch 16 |\n|---|---|--:|--:|--:|")
        for row in (row for model in chosen for row in inference_rows(model, folder, passed)):
            print(row, flush=True)
    alike = []
    if timing and has_torch:
        print("\nTraining, in images per second:\n")
        print("| Model | cpu | torch | Speed-up | Largest difference in loss |\n|---|--:|--:|--:|--:|")
        alike = [trains_alike(model, folder, device) for model in chosen[:2]]
    print(f"\nThis took {time.monotonic() - began:.0f} seconds.")
    sys.exit(0 if len(passed) == len(backends) and all(alike) else 1)


if __name__ == "__main__":
    main()
