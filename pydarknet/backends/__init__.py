"""Back ends turn a graph and its weights into something that runs."""

from typing import NamedTuple, Protocol

from pydarknet.arrays import FloatArray
from pydarknet.backends.picture import Picture
from pydarknet.darknet.architecture import Size, YoloHead
from pydarknet.errors import ArgumentError
from pydarknet.graph.graph import Graph
from pydarknet.graph.params import Weights

GPU_BATCH = 16
"""The most images that go through a GPU at once."""


class Program(Protocol):
    """One graph, ready to run. It may be called from several threads at once."""

    def run(self, batch: FloatArray, seconds: dict[int, float] | None = None) -> list[FloatArray]:
        """New arrays with the graph's outputs. If `seconds` is given, add each layer's time to it."""

    def run_picture(self, picture: Picture) -> list[FloatArray]:
        """The outputs for a batch of that one picture."""
        return self.run(picture.planes()[None])


class Backend(Protocol):
    """One model's weights, prepared once and shared by all its programs."""

    batch_size: int = 1
    """How many images it works on at once."""
    finds: bool = False
    """Whether its programs are `Finder`s."""

    def compile(self, graph: Graph) -> Program: ...


class Search(NamedTuple):
    """How a program's outputs become candidate boxes."""

    heads: tuple[YoloHead, ...]
    size: Size
    """Of the network's input."""
    threshold: float


class Finder(Program, Protocol):
    """A program that also decodes, so that the heads' outputs need not be copied out."""

    def find(self, picture: Picture, search: Search) -> FloatArray:
        """Rows as `heads.decode` gives them. From one call to the next, only the threshold may differ."""


def create_backend(name: str, weights: Weights, threads: int) -> Backend:
    if name == "cpu":
        from pydarknet.backends.cpu.program import CpuBackend

        return CpuBackend(weights, threads)
    if name == "cuda":
        from pydarknet.backends.cuda.program import CudaBackend

        return CudaBackend(weights)
    if name == "reference":
        from pydarknet.backends.reference import ReferenceBackend

        return ReferenceBackend(weights, threads)
    raise ArgumentError(f"unknown back end {name!r}. Use 'cpu', 'cuda' or 'reference'.")
