"""Check the cuda back end on a real GPU, then time it beside PyTorch with cuDNN and print a Markdown table.

pip install '.[cuda]' torch
python scripts/check_cuda.py
"""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np
from seeded import architecture_of, write_seeded_weights
from timing import describe_machine, race

from pydarknet import DarknetError, DarknetWarning, Detector, Network
from pydarknet.arrays import FloatArray
from pydarknet.graph import ops
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.params import Param, Weights
from pydarknet.graph.passes import fuse
from pydarknet.zoo import BUNDLED_MODEL, ZOO

sys.path.append(str(Path(__file__).parent.parent / "tests"))
cases, random_networks = import_module("cases"), import_module("random_networks")

BATCHES = (1, 16)


class TorchNetwork:
    """The zoo's ops in eager PyTorch, in strict float32, with batch norm folded and cuDNN's autotuner on."""

    def __init__(self, torch: Any, graph: Graph, weights: Weights) -> None:
        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
        self._torch, self._graph, self._weights = torch, fuse(graph, activations=()), weights
        self._steps = [(self._translate(node), node.inputs) for node in self._graph.nodes[1:]]

    def forward(self, x: FloatArray) -> list[FloatArray]:
        with self._torch.inference_mode():
            tensors = [self._upload(x)]
            for function, inputs in self._steps:
                tensors.append(function(*(tensors[source] for source in inputs)))
            return [tensors[output].cpu().numpy() for output in self._graph.outputs]

    def _upload(self, values: FloatArray | Param) -> Any:
        array = values if isinstance(values, np.ndarray) else values.value(self._weights).copy()
        return self._torch.from_numpy(array).cuda()

    def _translate(self, node: Node) -> Callable[..., Any]:
        torch, functional = self._torch, self._torch.nn.functional
        match node.op:
            case ops.Conv(weights, bias, window, groups) if window.before == window.after:
                settings = self._upload(weights), self._upload(bias), window.stride, window.before, window.dilation
                return lambda x, *residual: sum(residual, functional.conv2d(x, *settings, groups))
            case ops.Activation("leaky"):
                return partial(functional.leaky_relu, negative_slope=0.1)
            case ops.Activation("mish" | "swish" | "logistic" | "relu" as name):
                return getattr(functional, {"swish": "silu", "logistic": "sigmoid"}.get(name, name))
            case ops.Pool("max", window) if window.before == window.after:
                return lambda x: functional.max_pool2d(x, window.size, window.stride, window.before)
            case ops.Pool("max", window) if window.before == (0, 0):
                margins = 0, window.after[1], 0, window.after[0]
                if node.shape == ops.Window(window.size, window.stride).slide(self._source(node), node.shape.channels):
                    return lambda x: functional.max_pool2d(x, window.size, window.stride)
                return lambda x: functional.max_pool2d(
                    functional.pad(x, margins, value=-np.inf), window.size, window.stride
                )
            case ops.Upsample(stride):
                return partial(functional.interpolate, scale_factor=stride)
            case ops.Binary(kind):
                return torch.add if kind == "add" else torch.mul
            case ops.Concat():
                return lambda *parts: torch.cat(parts, 1)
            case ops.Slice(shape, (first, 0, 0), (1, 1, 1)) if shape[1:] == self._source(node)[1:]:
                return lambda x: x[:, first : first + shape.channels]
            case ops.Yolo() as yolo:
                squashed, gain, shift = (self._upload(each[:, None, None]) for each in yolo.coefficients(node.shape[0]))
                mask = squashed.bool()
                return lambda x: torch.addcmul(shift, torch.where(mask, x.sigmoid(), x), gain)
        raise click.ClickException(
            f"layer {node.layer}: the PyTorch side has no {type(node.op).__name__} of this kind."
        )

    def _source(self, node: Node) -> ops.Shape:
        return self._graph.nodes[node.inputs[0]].shape


def check_case(path: Path, folder: Path) -> None:
    """Against what Darknet computed, alone and as the middle of a batch."""
    case = cases.Case(path)
    network, x = Network.load(case.cfg, case.write_weights(folder), case.size, "cuda"), case.input()
    case.check(case.outputs, network.forward(x))
    case.check(case.layers, [y[1:2] for y in network.forward(np.concatenate([1 - x, x, x / 2]), case.layers)])


def check_random_network(seed: int, folder: Path) -> None:
    architecture, weights, x = random_networks.random_network(seed, folder)
    random_networks.assert_close(*(Network(architecture, weights, name).forward(x) for name in ("cuda", "reference")))


def check_detector(model: str, folder: Path) -> None:
    """From a picture to candidates, against the CPU back end."""
    cfg, weights = seeded(model, folder)
    image = np.random.default_rng(0).integers(0, 256, (333, 517, 3), np.uint8)
    for letterbox in (False, True):
        cuda, cpu = (Detector(cfg, weights, letterbox=letterbox, backend=name) for name in ("cuda", "cpu"))
        threshold = float(np.sort(cpu._candidates(image, 0.2)[:, 1])[-200:].min(initial=1))
        cases.assert_same_boxes(cuda._candidates(image, threshold), cpu._candidates(image, threshold), threshold)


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
    architecture, ours = architecture_of(cfg), Network.load(cfg, weights, backend="cuda")
    theirs = TorchNetwork(torch, architecture.graph([layer.index for layer in architecture.outputs]), ours._weights)
    for batch in BATCHES:
        x = np.random.default_rng(0).random((batch, *architecture.input), np.float32)
        random_networks.assert_close(ours.forward(x), theirs.forward(x))  # this also warms both up
        own, peer = race({"ours": partial(ours.forward, x), "theirs": partial(theirs.forward, x)}).values()
        yield f"| {cfg.stem}, {architecture.input} | {batch} | {own:.2f} | {peer:.2f} | {peer / own:.2f} |"


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@click.option("--cases", "more_cases", type=click.Path(exists=True, path_type=Path), help="A folder of more cases.")
@click.option("--timing/--no-timing", default=True, help="Timing needs PyTorch.")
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
        raise click.ClickException("timing needs PyTorch: pip install torch.") from error
    peer = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{torch.cuda.get_device_name()}; {describe_machine()}, {peer}.")
    print("Milliseconds a batch, float32, from an array on the host to arrays on the host.\n")
    print("| Model | Batch | pydarknet | PyTorch | Speed-up |\n|---|--:|--:|--:|--:|")
    for model in models:
        for row in timings(torch, model, folder):
            print(row, flush=True)


if __name__ == "__main__":
    main()
