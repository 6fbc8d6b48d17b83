"""The first and last ops of a detector: resizing an image, and decoding candidate boxes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Input, Sink
from pydarknet.graph.shapes import Shape

LETTERBOX_FILL = 0.5
"""The input value for the area that a letterboxed image does not cover."""


CANDIDATE_COLUMNS = 6
"""A candidate is a class, a score, and a relative centre x, centre y, width and height."""


TO_CENTRE = {"center": 0.0, "left_top": 0.5, "right_bottom": -0.5}
"""A Gaussian head may give a corner of a box. The centre is then this fraction of the box's size from that corner."""


USUAL_CANDIDATES = 4096
"""Back ends start with room for this many candidates."""


@dataclass(frozen=True)
class Resample(Input):
    """An input that the caller supplies as an image of any size."""


class BoxCoding(NamedTuple):
    """How each cell of a head's output encodes one box for each anchor."""

    anchors: tuple[tuple[float, float], ...]
    """The anchors' widths and heights, relative to the input."""
    classes: int
    gaussian: bool
    """Whether each coordinate is followed by its uncertainty."""
    new_coords: bool
    """Whether width and height are encoded as square roots, rather than logarithms."""
    point: str
    """A key of `TO_CENTRE`."""


@dataclass(frozen=True)
class Decode(Sink):
    """Lists the boxes and classes that score above a threshold: input by input, then cell by cell."""

    codings: tuple[BoxCoding, ...]
    """The coding of each input."""


def with_resampling(graph: Graph) -> Graph:
    first, *rest = graph.nodes
    return Graph((replace(first, op=Resample(first.shape)), *rest), graph.outputs)


def with_decoding(graph: Graph, codings: tuple[BoxCoding, ...]) -> Graph:
    """Return a graph whose only output is the candidates that are decoded from all the outputs of `graph`."""
    decode = Node(Decode(0, codings), graph.outputs, Shape(CANDIDATE_COLUMNS, 1, 1), -1)
    return Graph((*graph.nodes, decode), (len(graph.nodes),))


def split_decoding(graph: Graph) -> tuple[Graph, tuple[BoxCoding, ...]]:
    """Undo `with_decoding`, for a back end that decodes in a separate pass. Other graphs are returned unchanged."""
    *rest, last = graph.nodes
    if isinstance(last.op, Decode):
        return Graph(tuple(rest), last.inputs), last.op.codings
    return graph, ()
