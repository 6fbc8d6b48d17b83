"""Plans a graph for one batch size: each tensor's place in the arena, and the launches that compute the tensors."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from numpy import float32

from pydarknet.engine.cuda.compiling import DeviceKernel
from pydarknet.engine.cuda.device import Device, Launch
from pydarknet.engine.cuda.kernels import channelwise, convolution, pixelwise
from pydarknet.engine.cuda.kernels.layout import DeviceMap
from pydarknet.engine.cuda.tables import Tables
from pydarknet.graph import ops
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.memory import Lease, allocate, find_homes, is_view
from pydarknet.support.arrays import round_up

_LINE = 32  # the floats that a warp reads in one transaction
_FEWEST_TILED_FILTERS = 8  # in one group; with fewer, most of a tile would be empty
_NOTHING = DeviceMap(0, 0, 0, 0, 0, 0)


def _unpadded(channels: int) -> int:
    return channels


class CudaPlan:
    def __init__(self, graph: Graph, images: int, device: Device, tables: Tables) -> None:
        self._graph = graph
        self._device = device
        self._tables = tables
        self._maps, self.floats = _lay_out(graph, images)
        self.input = self._maps[0]
        self.outputs = [self._maps[output] for output in graph.outputs]
        self.steps = [
            (node.layer, launch)
            for position, node in enumerate(graph.nodes)
            if position and not is_view(graph, position, _unpadded)
            for launch in self._launches(node, self._maps[position])
        ]

    def _launches(self, node: Node, target: DeviceMap) -> Iterator[Launch]:
        inputs = [self._maps[source] for source in node.inputs]
        match node.op:
            case ops.Conv() | ops.Local():
                yield self._convolution(node.op, inputs, target)
            case ops.Concat():
                yield from self._concat(inputs, target)
            case ops.Softmax(runs):
                yield self._normalization("softmax", runs, inputs[0], target)
            case ops.Normalize(kind):
                yield self._normalization(kind, (target.channels,), inputs[0], target)
            case _:
                kernel, *arguments = self._call(node, inputs, target)
                yield self._device.spread(kernel, target.size, *arguments)

    def _call(self, node: Node, inputs: list[DeviceMap], target: DeviceMap) -> tuple[DeviceKernel | Any, ...]:
        """Return the kernel and arguments of an op that uses one thread for each output value."""
        match node.op:
            case ops.Constant(param):
                return pixelwise.constant(), self._tables.channels_last(param), target
            case ops.Pool(kind, window):
                return pixelwise.pool(kind), *inputs, target, window.sweep
            case ops.Upsample(stride):
                return pixelwise.repeat("linear"), *inputs, target, stride
            case ops.Activation(name):
                return pixelwise.repeat(name), *inputs, target, 1
            case ops.Binary(operation):
                return pixelwise.binary(operation), *inputs, target
            case ops.Affine() | ops.BatchNorm() | ops.Yolo():
                return pixelwise.rescale(), self._tables.scaling(node.op, target.channels), *inputs, target
            case ops.ResponseNorm(size, alpha, beta, kappa):
                return channelwise.response_norm(), *inputs, target, size, *map(float32, (alpha, beta, kappa))
            case ops.Slice() | ops.Embed() | ops.Rearrange():
                origins = self._tables.origins(node, self._graph.nodes[node.inputs[0]].shape, inputs[0].pitch)
                fill = node.op.fill if isinstance(node.op, ops.Embed) else 0
                return pixelwise.gather(), origins, *inputs, target, float32(fill)
        raise TypeError(f"There is no CUDA kernel for {node.op}.")

    def _convolution(self, op: ops.Conv | ops.Local, inputs: list[DeviceMap], target: DeviceMap) -> Launch:
        source = inputs[0]
        residual = inputs[1] if len(inputs) > 1 else _NOTHING
        groups = op.groups if isinstance(op, ops.Conv) else 1
        activation = op.activation if isinstance(op, ops.Conv) else "linear"
        weights = self._tables.filters(op.weights)
        bias = self._tables.channels_last(op.bias)
        arguments = weights, bias, source, residual, target, op.window.sweep, groups
        filters = target.channels // groups
        is_local = isinstance(op, ops.Local)
        if is_local or filters < _FEWEST_TILED_FILTERS:
            return self._device.spread(convolution.direct(activation, is_local), target.size, *arguments)
        tile = self._device.target.tile_for(target.pixels, filters, groups)
        grid = tile.grid(target.pixels, filters, groups)
        return Launch(convolution.tiled(tile, activation), grid, tile.threads, arguments)

    def _concat(self, parts: list[DeviceMap], whole: DeviceMap) -> Iterator[Launch]:
        """Copy the inputs that could not be written in place."""
        start = whole.start
        for part in parts:
            place = whole._replace(start=start, channels=part.channels)
            if part != place:
                yield self._device.spread(pixelwise.repeat("linear"), place.size, part, place, 1)
            start += part.channels

    def _normalization(self, kind: str, runs: tuple[int, ...], source: DeviceMap, target: DeviceMap) -> Launch:
        kernel = channelwise.normalize(kind)
        bounds = self._tables.bounds(runs)
        return self._device.spread(kernel, target.pixels * len(runs), bounds, source, target)


def _lay_out(graph: Graph, images: int) -> tuple[list[DeviceMap], int]:
    """Return every node's map, and the size of the arena in floats."""
    homes = find_homes(graph, _unpadded)
    shapes = [node.shape for node in graph.nodes]
    uses = defaultdict[int, list[int]](list)
    for position, (home, readers) in enumerate(zip(homes, graph.readers(), strict=True)):
        uses[home.owner] += position, *readers
    starts, floats = allocate(
        {
            owner: Lease(round_up(images * shapes[owner].size, _LINE), min(used), max(used))
            for owner, used in uses.items()
        }
    )
    maps = [
        DeviceMap(starts[owner] + channel, images, shape.height, shape.width, shape.channels, shapes[owner].channels)
        for (owner, channel), shape in zip(homes, shapes, strict=True)
    ]
    return maps, floats
