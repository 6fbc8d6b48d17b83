"""The arena: one block of memory that holds every tensor that is stored in full."""

from pydarknet.engine.cpu.jit.simd import ARENA, LINE, Floats, Map
from pydarknet.engine.cpu.plan.chains import Chain
from pydarknet.engine.cpu.plan.context import Context
from pydarknet.graph.graph import Graph
from pydarknet.graph.memory import Lease, allocate, find_homes
from pydarknet.graph.ops import Conv, Sink
from pydarknet.support.arrays import FloatArray, round_up


class Arena:
    """The nodes of a chain run together, so a chain counts as one moment, and only its last node is stored here."""

    def __init__(self, graph: Graph, chains: list[Chain], context: Context) -> None:
        self._graph = graph
        self._context = context
        self.homes = find_homes(graph, context.target.padded)
        leases = self._leases(chains)
        hosts = self._overwrite_residuals(chains, leases)
        offsets, context.needs.arena_floats = allocate(leases)
        self._offsets = offsets | {owner: offsets[host] for owner, host in hosts.items()}

    def map(self, position: int) -> Map:
        """Return a tensor as kernels see it. A tensor that is not in the arena has a shape but a null address."""
        owner, channel = self.homes[position]
        channels, height, width = self._graph.nodes[position].shape
        data = ARENA + (self._offsets[owner] + channel) if owner in self._offsets else Floats(0)
        return Map(data, height, width, channels, self._pitch(owner))

    def view(self, memory: FloatArray, position: int) -> FloatArray:
        """Return a tensor as a NumPy view of `Workspace.arena`, with shape (1, channels, height, width)."""
        owner, channel = self.homes[position]
        shape = self._graph.nodes[position].shape
        floats = memory[self._offsets[owner] :][: shape.pixels * self._pitch(owner)]
        return floats.reshape(1, *shape[1:], -1)[..., channel : channel + shape.channels].transpose(0, 3, 1, 2)

    def _pitch(self, owner: int) -> int:
        channels = self._graph.nodes[owner].shape.channels
        # The input has no padding, so that the first convolution finds a window's pixels side by side. Vector loads
        # then read a little past its end, and its lease includes room for that.
        return channels if owner == 0 else self._context.pitch(channels)

    def _leases(self, chains: list[Chain]) -> dict[int, Lease]:
        nodes = self._graph.nodes
        readers = self._graph.readers()
        moments = [moment for moment, chain in enumerate(chains) for _ in chain]
        leases: dict[int, Lease] = {}
        for moment, position in enumerate(chain[-1].position for chain in chains):
            if not isinstance(nodes[position].op, Sink):
                owner = self.homes[position].owner
                overhang = self._context.target.lanes if owner == 0 else 0  # see _pitch
                size = round_up(nodes[owner].shape.pixels * self._pitch(owner) + overhang, LINE)
                known = leases.get(owner, Lease(size, moment, moment))
                leases[owner] = known._replace(last=max(known.last, moment, *(moments[n] for n in readers[position])))
        return leases

    def _overwrite_residuals(self, chains: list[Chain], leases: dict[int, Lease]) -> dict[int, int]:
        """Let a convolution overwrite a residual that nothing else needs, because it has just loaded those cache lines.

        This merges their leases, and returns the key of the lease that each such convolution now uses.
        """
        nodes = self._graph.nodes
        hosts = dict[int, int]()
        for moment, chain in enumerate(chains):
            position = chain[-1].position
            node = nodes[position]
            if isinstance(node.op, Conv) and len(node.inputs) == 2 and position in leases:
                residual = node.inputs[1]
                host = hosts.get(residual, residual)
                reads = [self.homes[source].owner for link in chain for source in nodes[link.position].inputs]
                if residual != 0 and reads.count(residual) == 1 and leases[host].last == moment:
                    hosts[position] = host
                    leases[host] = leases[host]._replace(last=leases.pop(position).last)
        return hosts
