"""Back ends turn a graph and its weights into something that runs."""

from typing import Protocol

from pydarknet.arrays import FloatArray
from pydarknet.errors import ArgumentError
from pydarknet.graph.graph import Graph
from pydarknet.graph.params import Weights


class Program(Protocol):
    """One graph, ready to run. It may be called from several threads at once."""

    def run(self, batch: FloatArray, seconds: dict[int, float] | None = None) -> list[FloatArray]:
        """New arrays with the graph's outputs. If `seconds` is given, add each layer's time to it."""


class Backend(Protocol):
    """One model's weights, prepared once and shared by all its programs."""

    def compile(self, graph: Graph) -> Program: ...


def create_backend(name: str, weights: Weights, threads: int) -> Backend:
    if name == "cpu":
        from pydarknet.backends.cpu.program import CpuBackend

        return CpuBackend(weights, threads)
    if name == "reference":
        from pydarknet.backends.reference import ReferenceBackend

        return ReferenceBackend(weights, threads)
    raise ArgumentError(f"unknown back end {name!r}. Use 'cpu' or 'reference'.")
