"""The handing of results to the caller, as nodes of a graph."""

from dataclasses import dataclass, replace

from pydarknet.darknet.architecture import Size, YoloHead
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Op


@dataclass(frozen=True)
class Delivery(Op):
    """Writes to the caller's memory, and has no tensor of its own."""

    index: int
    """Which of the graph's outputs it is."""


@dataclass(frozen=True)
class Export(Delivery):
    """Copies its input to an array of planes."""


@dataclass(frozen=True)
class Decode(Delivery):
    """Adds the candidate boxes of each input to a job's rows."""

    heads: tuple[YoloHead, ...]
    size: Size


def with_decoding(graph: Graph, heads: tuple[YoloHead, ...], size: Size) -> Graph:
    decode = Node(Decode(0, heads, size), graph.outputs, graph.nodes[-1].shape, -1)
    return Graph((*graph.nodes, decode), (len(graph.nodes),))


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
