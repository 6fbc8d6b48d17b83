"""Turns a graph into a plan: an arena with a map for every tensor, and the steps that fill them."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pydarknet.arrays import FloatArray, round_up
from pydarknet.backends.cpu import buffers
from pydarknet.backends.cpu.context import Context, sweep_of
from pydarknet.backends.cpu.convolution import plan_conv
from pydarknet.backends.cpu.schedule import Segment, Stage, Task, split
from pydarknet.graph import ops
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.memory import Home, Lease, allocate, find_homes, is_view
from pydarknet.kernels import pixelwise
from pydarknet.kernels.activations import ACTIVATIONS
from pydarknet.kernels.kernel import Call
from pydarknet.kernels.resize import resample
from pydarknet.kernels.simd import Floats, Ints, Map, Span
from pydarknet.kernels.yolo import activate_head

_MOVE_COST = 8  # in multiplications: what reading and writing a float is worth


class PlainStep(NamedTuple):
    """A rare op, which runs as NumPy code on views of the arena."""

    node: Node
    inputs: list[FloatArray]
    output: FloatArray


class Plan:
    """All that one run needs to itself. Packed weights are shared, through the context."""

    def __init__(self, graph: Graph, context: Context) -> None:
        self._graph, self._context = graph, context
        self._homes = find_homes(graph, context.target.padded)
        self._lay_out_arena()
        self.slots = np.zeros(1 + len(graph.outputs), np.int64)
        """The addresses of the current image's input and outputs."""
        self._body = [*self._steps()]
        self.scratch = [buffers.aligned(context.scratch_floats) for _ in range(context.threads)]

    @cached_property
    def from_planes(self) -> list[Segment | PlainStep]:
        """The steps for an input of (channel, row, column) floats."""
        slot, source = Ints.to(self.slots), self._map(0)
        kernel = pixelwise.interleave(source.channels if source.channels <= 4 else 0)
        return self._starting_with(self._banded(source, lambda band: [kernel.bind(slot, source, band)]))

    @cached_property
    def from_picture(self) -> list[Segment | PlainStep]:
        """The steps for an input that is a picture's `job`, of `picture_shares` shares."""
        slot, source = Ints.to(self.slots), self._map(0)
        kernel, bands = resample(source.channels), split(source.height, self.picture_shares)
        return self._starting_with([[kernel.bind(slot, source, band, share)] for share, band in enumerate(bands)])

    @property
    def picture_shares(self) -> int:
        """Several for each thread, since helpers are still waking up."""
        return 4 * self._context.threads

    def _starting_with(self, tasks: list[Task]) -> list[Segment | PlainStep]:
        steps: list[Segment | PlainStep] = []
        stages = [Stage(-1, tasks)]
        for step in self._body:
            if isinstance(step, Stage):
                stages.append(step)
            else:
                steps += [Segment(stages), step] if stages else [step]
                stages = []
        return [*steps, Segment(stages)]

    def _lay_out_arena(self) -> None:
        nodes, readers = self._graph.nodes, self._graph.readers()
        leases: dict[int, Lease] = {}
        for position, (owner, _) in enumerate(self._homes):
            overhang = self._context.target.lanes if owner == 0 else 0  # see _pitch
            size = round_up(nodes[owner].shape.pixels * self._pitch(owner) + overhang, buffers.LINE)
            known = leases.get(owner, Lease(size, position, position))
            leases[owner] = known._replace(last=max([known.last, position, *readers[position]]))
        self._offsets, size = allocate(leases)
        self._arena = buffers.aligned(size)

    def _pitch(self, owner: int) -> int:
        channels = self._graph.nodes[owner].shape.channels
        # The input is tight, so that a first convolution finds a window's pixels side by side. Vectors then
        # read a little past its end, which its lease allows for.
        return channels if owner == 0 else buffers.skewed(self._context.target.padded(channels))

    def _map(self, position: int) -> Map:
        (owner, channel), (channels, height, width) = self._homes[position], self._graph.nodes[position].shape
        return Map(
            Floats.to(self._arena) + (self._offsets[owner] + channel), height, width, channels, self._pitch(owner)
        )

    def _view(self, position: int) -> FloatArray:
        """A tensor as NumPy sees it: (1, channels, height, width)."""
        (owner, channel), shape = self._homes[position], self._graph.nodes[position].shape
        floats = self._arena[self._offsets[owner] :][: shape.pixels * self._pitch(owner)]
        return floats.reshape(1, *shape[1:], -1)[..., channel : channel + shape.channels].transpose(0, 3, 1, 2)

    def _steps(self) -> Iterator[Stage | PlainStep]:
        nodes, slots = self._graph.nodes, Ints.to(self.slots)
        for position, node in enumerate(nodes[1:], 1):
            tasks = self._tasks(position, node)
            if tasks is None:
                yield PlainStep(node, [self._view(source) for source in node.inputs], self._view(position))
            elif tasks:
                yield Stage(node.layer, tasks)
        yield Stage(
            -1,
            [task for slot, output in enumerate(self._graph.outputs, 1) for task in self._export(output, slots + slot)],
        )

    def _export(self, position: int, slot: Ints) -> list[Task]:
        source, target = self._map(position), self._context.target
        pixels, lanes = source.height * source.width, target.lanes_for(target.padded(source.channels))
        spans = split(pixels, min(self._context.task_count(pixels * source.channels * _MOVE_COST), pixels // lanes))
        return [[pixelwise.deinterleave(lanes if pixels >= lanes else 1).bind(source, slot, span)] for span in spans]

    def _tasks(self, position: int, node: Node) -> list[Task] | None:
        """The tasks that compute a node; None if it has no kernel."""
        inputs, target = [self._map(source) for source in node.inputs], self._map(position)
        match node.op:
            case ops.Conv():
                return plan_conv(node.op, inputs, target, self._context)
            case ops.Concat():
                return self._concat(position, node)
            case ops.Slice() if is_view(self._graph, position, self._context.target.padded):
                return []
        target = target._replace(channels=self._context.target.padded(target.channels))
        bind = self._pixelwise(node, inputs, target)
        cost = node.op.window.taps if isinstance(node.op, ops.Pool) else 1
        return None if bind is None else self._banded(target, lambda band: [bind(band)], cost)

    def _pixelwise(self, node: Node, inputs: list[Map], target: Map) -> Callable[[Span], Call] | None:
        lanes = self._context.target.lanes_for(target.channels)
        match node.op:
            case ops.Pool(kind, window):
                columns = next(count for count in (4, 2, 1) if target.channels % (count * lanes) == 0)
                return lambda band: pixelwise.pool(kind, columns, lanes).bind(inputs[0], target, band, sweep_of(window))
            case ops.Upsample(stride):
                return lambda band: pixelwise.repeat(lanes, "linear").bind(inputs[0], target, band, stride)
            case ops.Activation(name) if name in ACTIVATIONS:
                return lambda band: pixelwise.repeat(lanes, name).bind(inputs[0], target, band, 1)
            case ops.Binary(operation) if inputs[1].channels == inputs[0].channels:
                second = inputs[1] if inputs[1][1:3] == inputs[0][1:3] else inputs[1]._replace(pitch=0)
                return lambda band: pixelwise.binary(operation, lanes).bind(inputs[0], second, target, band)
            case ops.Yolo() as yolo:
                tables = yolo.coefficients(target.channels)
                squashed, gain, shift = (
                    self._context.packs.vector((yolo, index), target.channels, table.copy)
                    for index, table in enumerate(tables)
                )
                return lambda band: activate_head(lanes).bind(inputs[0], target, band, squashed, gain, shift)
        return None

    def _concat(self, position: int, node: Node) -> list[Task]:
        """Copy the inputs that could not be written in place. The copies are exact, to spare their neighbours."""
        whole, home, first = self._map(position), self._homes[position], 0
        copies = []
        for part in node.inputs:
            source = self._map(part)
            if self._homes[part] != Home(home.owner, home.channel + first):
                kernel = pixelwise.repeat(self._context.target.lanes_for(source.channels), "linear")
                copies.append((kernel, source, whole._replace(data=whole.data + first, channels=source.channels)))
            first += source.channels
        if not copies:
            return []
        return self._banded(
            whole, lambda band: [kernel.bind(source, target, band, 1) for kernel, source, target in copies]
        )

    def _banded(self, target: Map, calls: Callable[[Span], Task], cost: int = 1) -> list[Task]:
        work = target.height * target.width * target.channels * (cost + _MOVE_COST)
        return [calls(band) for band in split(target.height, self._context.task_count(work))]
