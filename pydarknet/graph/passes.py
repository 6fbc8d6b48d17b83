"""Graph rewrites that keep the outputs the same and make the graph faster to run."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from pydarknet.graph.derivations import norm_gain, scale_filters, shift_bias
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Activation, BatchNorm, Binary, Conv
from pydarknet.graph.params import Derived
from pydarknet.graph.shapes import Window
from pydarknet.support.arrays import FloatArray

_MOST_PRODUCTS_TO_MERGE = 100_000_000  # more would slow loading noticeably


def prune(graph: Graph) -> Graph:
    """Drop the nodes that no output depends on."""
    needed = {0, *graph.outputs}
    for position in reversed(range(len(graph.nodes))):
        if position in needed:
            needed.update(graph.nodes[position].inputs)
    moved = {old: new for new, old in enumerate(sorted(needed))}
    nodes = (graph.nodes[old] for old in moved)
    return Graph(
        tuple(replace(node, inputs=tuple(moved[source] for source in node.inputs)) for node in nodes),
        tuple(moved[output] for output in graph.outputs),
    )


def fuse(graph: Graph, activations: Container[str]) -> Graph:
    """Fold into each convolution the batch norm, activation and residual sum that follow it.

    `activations` are those that the back end can apply while it stores a convolution's result.
    """
    graph = prune(graph)
    nodes = list(graph.nodes)
    readers = graph.readers()
    for position, node in enumerate(nodes):
        for slot, source in enumerate(node.inputs):
            if len(readers[source]) == 1 and (fused := _absorb(nodes, node, slot, activations)):
                nodes[position] = fused  # the convolution moves here, and its old node is pruned
                break
    return prune(Graph(tuple(nodes), graph.outputs))


def merge_pointwise(graph: Graph) -> Graph:
    """Merge two 1x1 convolutions that have no activation between them, if the result needs no more multiplications."""
    nodes = list(graph.nodes)
    readers = graph.readers()
    for position, node in enumerate(nodes):
        if isinstance(node.op, Conv) and len(readers[node.inputs[0]]) == 1:
            source = nodes[node.inputs[0]]
            if isinstance(source.op, Conv) and len(source.inputs) == 1 and (both := _compose(source.op, node.op)):
                nodes[position] = replace(node, op=both, inputs=(*source.inputs, *node.inputs[1:]))
    return prune(Graph(tuple(nodes), graph.outputs))


def _compose(first: Conv, second: Conv) -> Conv | None:
    are_pointwise = all(conv.window == Window((1, 1)) and conv.groups == 1 for conv in (first, second))
    if first.activation != "linear" or not are_pointwise:
        return None
    filters, between, *_ = second.weights.shape
    depth = first.weights.shape[1]
    if filters * depth > between * (filters + depth) or filters * between * depth > _MOST_PRODUCTS_TO_MERGE:
        return None
    weights = Derived(_mix, (second.weights, first.weights), (filters, depth, 1, 1))
    bias = Derived(np.add, (Derived(_mix, (second.weights, first.bias), (filters,)), second.bias), (filters,))
    return replace(second, weights=weights, bias=bias)


def _mix(filters: FloatArray, values: FloatArray) -> FloatArray:
    """Multiply matrices without BLAS, whose threads would keep spinning afterwards."""
    return np.einsum("fc,c...->f...", filters[:, :, 0, 0], values)


def _absorb(nodes: list[Node], node: Node, slot: int, activations: Container[str]) -> Node | None:
    """Return `node` fused into the convolution that feeds its input `slot`, or None if that is not possible."""
    source = nodes[node.inputs[slot]]
    conv = source.op
    if not isinstance(conv, Conv) or len(source.inputs) > 1:
        return None
    match node.op:
        case BatchNorm() as norm if conv.activation == "linear":
            return replace(source, op=fold_batch_norm(conv, norm))
        case Activation(name) if conv.activation == "linear" and name in activations:
            return replace(source, op=replace(conv, activation=name))
        case Binary("add") if nodes[node.inputs[1 - slot]].shape == source.shape:
            return replace(source, inputs=(*source.inputs, node.inputs[1 - slot]))
    return None


def fold_batch_norm(conv: Conv, norm: BatchNorm) -> Conv:
    """Return one convolution that computes `conv` followed by `norm`."""
    gain = Derived(norm_gain, (norm.scale, norm.variance), norm.scale.shape)
    return replace(
        conv,
        weights=Derived(scale_filters, (conv.weights, gain), conv.weights.shape),
        bias=Derived(shift_bias, (conv.bias, norm.mean, gain, norm.bias), conv.bias.shape),
    )
