"""A network as a list of nodes in running order."""

from dataclasses import dataclass

from pydarknet.graph.ops import Op
from pydarknet.graph.shapes import Shape


@dataclass(frozen=True)
class Node:
    op: Op
    inputs: tuple[int, ...]
    """Positions of earlier nodes."""
    shape: Shape
    layer: int
    """The cfg layer that this node is part of; -1 for the input."""


@dataclass(frozen=True)
class Graph:
    """Node 0 is the input."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def readers(self) -> list[list[int]]:
        """For each node, the nodes that read it, in order. The caller reads the outputs, at `len(nodes)`."""
        readers: list[list[int]] = [[] for _ in self.nodes]
        for position, node in enumerate(self.nodes):
            for source in node.inputs:
                readers[source].append(position)
        for output in self.outputs:
            readers[output].append(len(self.nodes))
        return readers
