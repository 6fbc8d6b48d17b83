"""The copying of a graph's outputs to the caller, as nodes of that graph."""

from dataclasses import dataclass, replace

from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Op


@dataclass(frozen=True)
class Export(Op):
    """Writes its input, as planes, to the caller's array. It has no tensor in the arena."""

    index: int


def with_exports(graph: Graph) -> Graph:
    """Export each output as soon as it is made, while it is still in cache."""
    nodes: list[Node] = []
    moved, exports = [], {}
    for position, node in enumerate(graph.nodes):
        moved.append(len(nodes))
        nodes.append(replace(node, inputs=tuple(moved[source] for source in node.inputs)))
        for index, output in enumerate(graph.outputs):
            if output == position:
                exports[index] = len(nodes)
                nodes.append(Node(Export(index), (moved[position],), node.shape, -1))
    return Graph(tuple(nodes), tuple(exports[index] for index in range(len(graph.outputs))))
