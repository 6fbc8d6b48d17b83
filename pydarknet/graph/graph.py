"""A network as a list of nodes in running order."""

from dataclasses import dataclass

from pydarknet.graph.ops import Op
from pydarknet.graph.shapes import Shape


@dataclass(frozen=True)
class Node:
    op: Op
    inputs: tuple[int, ...]
    """The positions of the earlier nodes that this node reads."""
    shape: Shape
    layer: int
    """The index of the cfg layer that this node is part of, or -1 for the input."""


@dataclass(frozen=True)
class Graph:
    """The nodes of a network, and the positions of those that are outputs. Node 0 is the input."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def readers(self) -> list[list[int]]:
        """Return, for each node, the positions of the nodes that read it, in order.

        The caller counts as a reader of the outputs, at position `len(nodes)`.
        """
        readers: list[list[int]] = [[] for _ in self.nodes]
        for position, node in enumerate(self.nodes):
            for source in node.inputs:
                readers[source].append(position)
        for output in self.outputs:
            readers[output].append(len(self.nodes))
        return readers
