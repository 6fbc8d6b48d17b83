"""Turns a graph into a plan: an arena with a map for every tensor, and the steps that fill them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pydarknet.arrays import FloatArray, round_up
from pydarknet.backends.cpu import buffers
from pydarknet.backends.cpu.arena import Arena
from pydarknet.backends.cpu.chains import Chain, bands_of, find_chains, strip_floats, turns_of
from pydarknet.backends.cpu.context import Context
from pydarknet.backends.cpu.operations import bands_for, copy_rows, plan_op
from pydarknet.backends.cpu.packing import Packs
from pydarknet.backends.cpu.schedule import Segment, Stage, Task, split
from pydarknet.backends.cpu.target import Target
from pydarknet.graph import ops
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.memory import Home, is_view
from pydarknet.kernels.pixelwise import IMAGE_CHANNELS, interleave
from pydarknet.kernels.resize import resample
from pydarknet.kernels.simd import LINE, SCRATCH, Ints, Span


class PlainStep(NamedTuple):
    """A rare op, which runs as NumPy code on views of the arena."""

    node: Node
    inputs: list[FloatArray]
    output: FloatArray


class Plan:
    """All that one run needs to itself. Packed weights are shared."""

    def __init__(self, graph: Graph, target: Target, threads: int, packs: Packs) -> None:
        self.slots = np.zeros(1 + len(graph.outputs), np.int64)
        """The addresses of the current image's input and outputs."""
        self._graph, self._context = graph, Context(target, threads, packs, Ints.to(self.slots) + 1)
        self._chains = find_chains(graph, self._context)
        self._arena = Arena(graph, self._chains, self._context)
        self._body = [*self._steps()]
        self.scratch = [buffers.aligned(self._context.needs.scratch_floats) for _ in range(threads)]

    @cached_property
    def from_planes(self) -> list[Segment | PlainStep]:
        """The steps for an input of (channel, row, column) floats."""
        slot, source = Ints.to(self.slots), self._arena.map(0)
        kernel = interleave(source.channels if source.channels <= IMAGE_CHANNELS else 0)
        bands = bands_for(source, Span(0, source.height), self._context)
        return self._starting_with([[kernel.bind(slot, source, band)] for band in bands])

    @cached_property
    def from_picture(self) -> list[Segment | PlainStep]:
        """The steps for an input that is a picture's `job`, of `picture_shares` shares."""
        slot, source = Ints.to(self.slots), self._arena.map(0)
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
        return [*steps, Segment(stages)] if stages else steps

    def _steps(self) -> Iterator[Stage | PlainStep]:
        for chain in self._chains[1:]:
            nodes, stages = [self._graph.nodes[link.position] for link in chain], self._stages(chain)
            if stages is None:
                inputs = [*map(self._arena.view, nodes[0].inputs)]
                yield PlainStep(nodes[0], inputs, self._arena.view(chain[0].position))
            else:
                yield from (Stage(max(node.layer for node in nodes), tasks) for tasks in stages if tasks)

    def _stages(self, chain: Chain) -> list[list[Task]] | None:
        """The tasks of each stage; None for a node that has no kernel."""
        if len(chain) > 1:
            return [[self._band_task(chain, band) for band in bands_of(chain, self._context.threads)]]
        position, node = chain[0].position, self._graph.nodes[chain[0].position]
        if isinstance(node.op, ops.Concat):
            return [self._concat_tasks(position, node)]
        if is_view(self._graph, position, self._context.target.padded):
            return []
        inputs = [self._arena.map(source) for source in node.inputs]
        return plan_op(node.op, inputs, self._arena.map(position), Span(0, node.shape.height), self._context)

    def _concat_tasks(self, position: int, node: Node) -> list[Task]:
        """Copy the inputs that could not be written in place."""
        whole, home, first = self._arena.map(position), self._arena.homes[position], 0
        copies = []
        for part in node.inputs:
            source = self._arena.map(part)
            if self._arena.homes[part] != Home(home.owner, home.channel + first):
                copies.append((source, whole._replace(data=whole.data + first, channels=source.channels)))
            first += source.channels
        bands = bands_for(whole, Span(0, whole.height), self._context) if copies else []
        return [[copy_rows(source, target, band, self._context) for source, target in copies] for band in bands]

    def _band_task(self, chain: Chain, band: Span) -> Task:
        turns = turns_of(chain, band, self._context)
        sizes = (round_up(floats, LINE) for floats in strip_floats(chain, turns))
        *strips, end = (SCRATCH + offset for offset in accumulate(sizes, initial=0))
        context, calls = self._context.within_task(end), []
        # A strip's map ends at its last fresh row, so that a kernel that reads ahead finds padding.
        maps = {link.position: self._arena.map(link.position)._replace(height=0) for link in chain[:-1]}
        for index, top, kept, fresh in turns:
            link = chain[index]
            node, target = self._graph.nodes[link.position], self._arena.map(link.position)
            if link is not chain[-1]:
                # Kernels see a whole map, placed so that the rows they touch fall in the strip.
                before, target = (
                    target._replace(data=strips[index] + -row * link.row_floats, height=fresh.stop)
                    for row in (top, kept.start)
                )
                maps[link.position] = target
                if top < kept.start < kept.stop:
                    padded = target._replace(channels=context.target.padded(target.channels))
                    calls.append(copy_rows(before, padded, kept, context))
            inputs = [maps.get(source) or self._arena.map(source) for source in node.inputs]
            for stage in plan_op(node.op, inputs, target, fresh, context) or ():
                calls += [call for task in stage for call in task]
        return calls
