"""The ops at the two ends of a detector: from a picture's bytes, and to candidate boxes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Input, Sink
from pydarknet.graph.shapes import Shape

BARS = 0.5
"""The value of what a letterboxed picture does not cover."""


CANDIDATE_COLUMNS = 6
"""A candidate is a class, a score, and a relative centre x, centre y, width and height."""


TO_CENTRE = {"center": 0.0, "left_top": 0.5, "right_bottom": -0.5}
"""A Gaussian head may place a box by a corner. Its centre is then this share of its size away."""


USUAL_CANDIDATES = 4096
"""Back ends start with room for this many."""


@dataclass(frozen=True)
class Resample(Input):
    """An input that the caller supplies as a picture of any size."""


class BoxCoding(NamedTuple):
    """How each cell of a tensor stands for one box of each anchor."""

    anchors: tuple[tuple[float, float], ...]
    """Widths and heights, relative to the input."""
    classes: int
    gaussian: bool
    """Whether each coordinate is followed by its uncertainty."""
    new_coords: bool
    """Whether a side is coded as a square root, rather than a logarithm."""
    point: str
    """A key of `TO_CENTRE`."""


@dataclass(frozen=True)
class Decode(Sink):
    """Lists the boxes and classes that score above a threshold: input by input, then cell by cell."""

    codings: tuple[BoxCoding, ...]
    """One for each input."""


def with_resampling(graph: Graph) -> Graph:
    first, *rest = graph.nodes
    return Graph((replace(first, op=Resample(first.shape)), *rest), graph.outputs)


def with_decoding(graph: Graph, codings: tuple[BoxCoding, ...]) -> Graph:
    """The graph whose one output is the candidates of all this one's."""
    decode = Node(Decode(0, codings), graph.outputs, Shape(CANDIDATE_COLUMNS, 1, 1), -1)
    return Graph((*graph.nodes, decode), (len(graph.nodes),))


def split_decoding(graph: Graph) -> tuple[Graph, tuple[BoxCoding, ...]]:
    """The inverse of `with_decoding`, for a back end that decodes in a pass of its own. Other graphs stay whole."""
    *rest, last = graph.nodes
    if isinstance(last.op, Decode):
        return Graph(tuple(rest), last.inputs), last.op.codings
    return graph, ()
