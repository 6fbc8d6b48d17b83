"""Runs a graph in PyTorch with cuDNN, for comparison with the CUDA back end."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np

from pydarknet.graph import ops
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.params import Param, Weights
from pydarknet.graph.passes import fuse
from pydarknet.graph.shapes import Shape, Window
from pydarknet.support.arrays import FloatArray


class TorchNetwork:
    """Runs the ops of the zoo models in eager PyTorch, in strict float32, with batch norm folded and autotuning on."""

    def __init__(self, torch: Any, graph: Graph, weights: Weights) -> None:
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        self._torch = torch
        self._graph = fuse(graph, activations=())
        self._weights = weights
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
        torch = self._torch
        functional = self._torch.nn.functional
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
                if node.shape == Window(window.size, window.stride).slide(self._source(node), node.shape.channels):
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
            f"Layer {node.layer}: The PyTorch comparison does not support this kind of {type(node.op).__name__}."
        )

    def _source(self, node: Node) -> Shape:
        return self._graph.nodes[node.inputs[0]].shape
