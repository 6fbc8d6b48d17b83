"""Measure training speed in images per second, and compare it with PyTorch on the same network and cores.

\b
pip install torch
python -m scripts.benchmarks.training DATASET
"""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click
from threadpoolctl import threadpool_limits

from pydarknet.graph import ops
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.params import Weights
from pydarknet.models.locate import locate
from pydarknet.support.system import keep_freed_memory, usable_cores
from pydarknet.train.gradients.backprop import training_graph
from pydarknet.train.plan.initial_weights import initial_weights
from pydarknet.train.plan.planner import TrainingPlan, make_plan
from pydarknet.train.run.trainer import Trainer, TrainingState
from pydarknet.train.settings import Settings
from scripts.benchmarks.timing import describe_machine, race


def our_step(plan: TrainingPlan, weights: Weights, pool: ThreadPoolExecutor) -> Callable[[], object]:
    """Return a function that takes a whole step, including decoding, augmentation, the loss and the update."""
    trainer = Trainer(plan.architecture, plan.recipe, plan.training.images, plan.training.labels, seed=0)
    state = TrainingState(dict(weights), {}, [])

    def step() -> None:
        with threadpool_limits(1, "blas"):
            trainer.advance(state, pool, plan.recipe.schedule.steps)

    return step


def torch_step(graph: Graph, weights: Weights, batch: int, channels_last: bool) -> Callable[[], object]:
    """Return a function that takes a PyTorch step. It has less to do: its batch is ready and its loss is trivial."""
    import torch

    layout = torch.channels_last if channels_last else torch.contiguous_format
    layers = [_layer(torch, node, graph, weights) for node in graph.nodes[1:]]
    modules = torch.nn.ModuleList(layer for layer in layers if isinstance(layer, torch.nn.Module))
    optimizer = torch.optim.Adam(modules.to(memory_format=layout).parameters(), 1e-5, fused=True)
    x = torch.rand(batch, *graph.nodes[0].shape).contiguous(memory_format=layout)

    def step() -> None:
        tensors = [x]
        for layer, node in zip(layers, graph.nodes[1:], strict=True):
            tensors.append(layer(*(tensors[source] for source in node.inputs)))
        optimizer.zero_grad()
        torch.autograd.backward([tensors[output].square().mean() for output in graph.outputs])
        optimizer.step()

    return step


def _layer(torch: Any, node: Node, graph: Graph, weights: Weights) -> Any:
    depth = graph.nodes[node.inputs[0]].shape.channels
    match node.op:
        case ops.Conv(_, bias, window, groups):
            shape = depth, node.shape.channels, window.size, window.stride, window.before
            return torch.nn.Conv2d(*shape, groups=groups, bias=bool(bias.value(weights).any()))
        case ops.BatchNorm():
            return torch.nn.BatchNorm2d(depth)
        case ops.Activation("leaky"):
            return torch.nn.LeakyReLU(0.1, inplace=True)
        case ops.Pool("max", window):
            return torch.nn.MaxPool2d(window.size, window.stride, window.before)
        case ops.Upsample(stride):
            return torch.nn.Upsample(scale_factor=stride)
        case ops.Dropout(probability):
            return torch.nn.Dropout(probability)
        case ops.Binary("add"):
            return torch.add
        case ops.Concat():
            return lambda *parts: torch.cat(parts, 1)
        case ops.Slice(_, (first, 0, 0)):
            return lambda x: x[:, first : first + node.shape.channels]
    raise click.ClickException(
        f"Layer {node.layer} has a {type(node.op).__name__} that this script cannot build in PyTorch."
    )


@click.command(help=__doc__)
@click.argument("dataset")
@click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    default=["yolo-fastest-1.1", "yolov4-tiny"],
    show_default=True,
    help="Measure this model. Repeat the option to measure several.",
)
def main(dataset: str, models: tuple[str, ...]) -> None:
    print(describe_machine())
    warnings.simplefilter("ignore")
    keep_freed_memory()
    for model in models:
        plan = make_plan(dataset, locate(model, find_weights=False), Settings())
        weights = initial_weights(plan.architecture, None, seed=0)
        graph = training_graph(plan.architecture)
        batch = plan.recipe.batch
        with ThreadPoolExecutor(usable_cores()) as pool:
            steps = {f"PyTorch {last}": torch_step(graph, weights, batch, last) for last in (False, True)}
            times = race(steps | {"ours": our_step(plan, weights, pool)}, rounds=2)
        ours = times.pop("ours")
        theirs = min(times.values())
        rates = f"{1000 * batch / ours:.1f} images per second; PyTorch {1000 * batch / theirs:.1f}"
        print(f"{model}: {rates}; {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
