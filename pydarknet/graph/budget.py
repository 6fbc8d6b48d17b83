"""The one memory policy: the least that a graph needs, and how much more a back end may spend on speed."""

from collections import defaultdict
from itertools import accumulate

from pydarknet.graph.graph import Graph
from pydarknet.support.system import memory_limit

FLOAT_BYTES = 4

# Larger Winograd tiles have larger transformed weights. Packed, a model may grow to the larger of these.
_PACKED_BYTES = 780_000_000
_PACKED_GROWTH = 3


def least_bytes(graph: Graph, weight_bytes: int) -> int:
    """The weights as read and as a back end holds them, and the most tensors that are alive at once."""
    return 2 * weight_bytes + FLOAT_BYTES * _peak_floats(graph)


def packing_bytes(graph: Graph, weight_bytes: int) -> float:
    """What the packed weights may take. They always get their own size, for which `least_bytes` allows."""
    spare = max(memory_limit() - least_bytes(graph, weight_bytes), 0)
    return min(max(_PACKED_BYTES, _PACKED_GROWTH * weight_bytes), weight_bytes + spare)


def _peak_floats(graph: Graph) -> int:
    change: defaultdict[int, int] = defaultdict(int)
    for position, (node, readers) in enumerate(zip(graph.nodes, graph.readers(), strict=True)):
        change[position] += node.shape.size
        change[max(readers, default=position) + 1] -= node.shape.size
    return max(accumulate(change[moment] for moment in range(len(graph.nodes))))
