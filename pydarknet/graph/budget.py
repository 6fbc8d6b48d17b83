"""The one memory policy: the least that a graph needs, and how much more a back end may spend on speed."""

import os
from collections import defaultdict
from itertools import accumulate

from pydarknet.graph.graph import Graph
from pydarknet.support.system import memory_limit

FLOAT_BYTES = 4

# Larger Winograd tiles have larger transformed weights. Packed, a model may grow to the larger of these.
_PACKED_BYTES = 780_000_000
_PACKED_GROWTH = 3
_LARGE_WEIGHTS = 128 << 20
_PROCESS_BYTES = 100_000_000  # Python and the libraries
_COMPILER_BYTES = 180_000_000  # what Numba, and the unpacked weights of one layer, add for a time


def stays_on_disk(weight_bytes: int) -> bool:
    """Whether a weights file is left where it is once it has been checked, and so takes no memory."""
    return weight_bytes > _LARGE_WEIGHTS and hasattr(os, "preadv")


def least_bytes(graph: Graph, weight_bytes: int) -> int:
    """The weights as read and as a back end holds them, and the most tensors that are alive at once."""
    copies = 1 if stays_on_disk(weight_bytes) else 2
    return _PROCESS_BYTES + copies * weight_bytes + FLOAT_BYTES * _peak_floats(graph)


def packing_bytes(graph: Graph, weight_bytes: int, share: float = 1) -> float:
    """What the packed weights may take. A back end that cannot get down to it packs them as small as it can."""
    spare = memory_limit() - least_bytes(graph, weight_bytes) - _COMPILER_BYTES
    return min(share * max(_PACKED_BYTES, _PACKED_GROWTH * weight_bytes), weight_bytes + spare)


def _peak_floats(graph: Graph) -> int:
    change: defaultdict[int, int] = defaultdict(int)
    for position, (node, readers) in enumerate(zip(graph.nodes, graph.readers(), strict=True)):
        change[position] += node.shape.size
        change[max(readers, default=position) + 1] -= node.shape.size
    return max(accumulate(change[moment] for moment in range(len(graph.nodes))))
