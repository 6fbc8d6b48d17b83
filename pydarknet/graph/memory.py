"""The memory plan: which tensors are views of others, and how the rest share one arena."""

from bisect import insort
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pydarknet.graph.graph import Graph
from pydarknet.graph.ops import Concat, Slice


class Home(NamedTuple):
    """A tensor's place in a channels-last buffer: the node that owns the buffer, and the first channel."""

    owner: int
    channel: int


class Lease(NamedTuple):
    """A buffer's size, and the first and last moment at which it is needed."""

    size: int
    first: int
    last: int


def is_view(graph: Graph, position: int, padded: Callable[[int], int]) -> bool:
    """Return whether a node only selects some channels of its source, and so can be read in place."""
    node = graph.nodes[position]
    if not isinstance(node.op, Slice):
        return False
    source = graph.nodes[node.inputs[0]].shape
    whole_pixels = node.shape[1:] == source[1:] and node.op.step == (1, 1, 1)
    return whole_pixels and node.op.start[0] + padded(node.shape.channels) <= padded(source.channels)


def find_homes(graph: Graph, padded: Callable[[int], int]) -> list[Home]:
    """Make channel slices views of their source, and let a concat's inputs be written straight into it.

    A tensor of n channels is read and written as `padded(n)` channels, which must not overlap a neighbour.
    """
    nodes = graph.nodes
    parents: dict[int, Home] = {}
    for position, node in enumerate(nodes):
        if isinstance(node.op, Slice) and is_view(graph, position, padded):
            parents[position] = Home(node.inputs[0], node.op.start[0])
        elif isinstance(node.op, Concat):
            first = 0
            for part in node.inputs:
                channels = nodes[part].shape.channels
                end = first + channels
                room = padded(end) if end == node.shape.channels else end  # the last part may use the padding
                if part != 0 and part not in parents and first + padded(channels) <= room:
                    parents[part] = Home(position, first)
                first = end

    homes: dict[int, Home] = {}
    for position in range(len(nodes)):
        chain = [position]
        while chain[-1] in parents and chain[-1] not in homes:
            chain.append(parents[chain[-1]].owner)
        home = homes.setdefault(chain[-1], Home(chain[-1], 0))
        for link in reversed(chain[:-1]):
            home = homes[link] = Home(home.owner, home.channel + parents[link].channel)
    return [homes[position] for position in range(len(nodes))]


def allocate(leases: Mapping[int, Lease]) -> tuple[dict[int, int], int]:
    """Return each buffer's offset in the arena, and the arena's size.

    Buffers take the lowest gap that fits, in running order, so the memory reused first is still in cache.
    """
    offsets: dict[int, int] = {}
    live: list[tuple[int, int, int]] = []  # each block's start, end and last moment, sorted by start
    for key, lease in sorted(leases.items(), key=lambda item: item[1].first):
        live = [block for block in live if block[2] >= lease.first]
        offset = 0
        for start, end, _ in live:
            if offset + lease.size <= start:
                break
            offset = end
        offsets[key] = offset
        insort(live, (offset, offset + lease.size, lease.last))
    return offsets, max((offsets[key] + lease.size for key, lease in leases.items()), default=0)
