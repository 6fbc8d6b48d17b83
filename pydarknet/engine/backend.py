"""What a back end is: it turns graphs over one model's weights into programs."""

from collections import defaultdict
from typing import Protocol, TypeAlias

from pydarknet.engine.picture import Picture
from pydarknet.graph.graph import Graph
from pydarknet.support.arrays import FloatArray

LayerTimes: TypeAlias = defaultdict[int, float]
"""Seconds, by layer."""


class Program(Protocol):
    """One graph, ready to run by the method that suits its two ends. It may be called from several threads at once."""

    def run(self, batch: FloatArray, seconds: LayerTimes | None = None) -> list[FloatArray]:
        """New arrays with the graph's outputs. If `seconds` is given, add each layer's time to it."""

    def run_picture(self, picture: Picture) -> list[FloatArray]:
        """For a graph that starts with `Resample`: the outputs for a batch of that one picture."""

    def find_boxes(self, picture: Picture, threshold: float) -> FloatArray:
        """For a graph that also ends with `Decode`: a row for each candidate. A NaN shows in some row."""


class Backend(Protocol):
    """One model's weights, prepared once and shared by all its programs."""

    batch_size: int = 1
    """How many images it works on at once."""

    def compile(self, graph: Graph) -> Program: ...
