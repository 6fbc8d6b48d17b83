"""Graph nodes that copy output tensors to the caller's arrays."""

from dataclasses import dataclass, replace

from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Sink


@dataclass(frozen=True)
class CopyOut(Sink):
    """Copies its input to a (channels, height, width) array."""


def with_copies_out(graph: Graph) -> Graph:
    """Add a node that copies each output tensor as soon as it is computed, while it is still in cache."""
    nodes: list[Node] = []
    moved = []
    sinks = {}
    for position, node in enumerate(graph.nodes):
        moved.append(len(nodes))
        nodes.append(replace(node, inputs=tuple(moved[source] for source in node.inputs)))
        for index, output in enumerate(graph.outputs):
            if output == position:
                if not isinstance(node.op, Sink):
                    nodes.append(Node(CopyOut(index), (moved[position],), node.shape, -1))
                sinks[index] = len(nodes) - 1
    return Graph(tuple(nodes), tuple(sinks[index] for index in range(len(graph.outputs))))
