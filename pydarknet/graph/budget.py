"""The memory budget: the minimum that a graph needs, and how much more a back end may use to run faster."""

import os
from collections import defaultdict
from itertools import accumulate

from pydarknet.graph.graph import Graph
from pydarknet.support.system import memory_limit

FLOAT_BYTES = 4

# Larger Winograd tiles have larger transformed weights. Packed weights may take this many bytes or this multiple of
# their original size, whichever is larger.
_PACKED_BYTES = 780_000_000
_PACKED_GROWTH = 3
_LARGE_WEIGHTS = 128 << 20
_PROCESS_BYTES = 100_000_000  # Python and the libraries
_COMPILER_BYTES = 180_000_000  # used temporarily by Numba and by one layer's unpacked weights


def stays_on_disk(weight_bytes: int) -> bool:
    """Return whether a weights file is read from disk on demand after it is checked, and so takes no memory."""
    return weight_bytes > _LARGE_WEIGHTS and hasattr(os, "preadv")


def least_bytes(graph: Graph, weight_bytes: int) -> int:
    """Return the minimum memory for a graph.

    It counts the process itself, the weights as read and as a back end holds them, and the peak size of live tensors.
    """
    copies = 1 if stays_on_disk(weight_bytes) else 2
    return _PROCESS_BYTES + copies * weight_bytes + FLOAT_BYTES * _peak_floats(graph)


def packing_bytes(graph: Graph, weight_bytes: int, share: float = 1) -> float:
    """Return the bytes that packed weights may take. A back end that cannot fit in them packs as tightly as it can."""
    spare = memory_limit() - least_bytes(graph, weight_bytes) - _COMPILER_BYTES
    return min(share * max(_PACKED_BYTES, _PACKED_GROWTH * weight_bytes), weight_bytes + spare)


def _peak_floats(graph: Graph) -> int:
    change: defaultdict[int, int] = defaultdict(int)
    for position, (node, readers) in enumerate(zip(graph.nodes, graph.readers(), strict=True)):
        change[position] += node.shape.size
        change[max(readers, default=position) + 1] -= node.shape.size
    return max(accumulate(change[moment] for moment in range(len(graph.nodes))))
