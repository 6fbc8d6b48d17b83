"""Turns a graph into a plan: an arena with a map for every tensor, and the steps that fill them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pydarknet.engine.backend import LayerTimes
from pydarknet.engine.cpu.jit.batch import compile_all
from pydarknet.engine.cpu.jit.simd import LINE, SCRATCH, SLOTS, Span, address
from pydarknet.engine.cpu.kernels.nms import suppress
from pydarknet.engine.cpu.kernels.pixelwise import IMAGE_CHANNELS, interleave
from pydarknet.engine.cpu.kernels.resize import resample
from pydarknet.engine.cpu.kernels.scheduler import run_schedule
from pydarknet.engine.cpu.plan.arena import Arena
from pydarknet.engine.cpu.plan.chains import Chain, bands_of, find_chains, strip_floats, turns_of
from pydarknet.engine.cpu.plan.context import Context
from pydarknet.engine.cpu.plan.operations import bands_for, copy_rows, plan_op
from pydarknet.engine.cpu.plan.packing import Packs
from pydarknet.engine.cpu.plan.schedule import Segment, Stage, Task, split
from pydarknet.engine.cpu.plan.target import Target
from pydarknet.engine.cpu.plan.workspace import Workspace
from pydarknet.graph import ops
from pydarknet.graph.detection import Decode, Resample
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.memory import Home, is_view
from pydarknet.graph.numpy_ops import evaluate
from pydarknet.graph.params import Weights
from pydarknet.support.arrays import FloatArray, round_up


class NumpyStep(NamedTuple):
    """A rare op, which runs as NumPy code on views of the arena."""

    node: Node
    position: int
    arena: Arena

    def run(self, memory: FloatArray, weights: Weights, seconds: LayerTimes | None) -> None:
        start = time.perf_counter()
        inputs = [self.arena.view(memory, source) for source in self.node.inputs]
        self.arena.view(memory, self.position)[...] = evaluate(self.node, inputs, weights, 1)
        if seconds is not None:
            seconds[self.node.layer] += time.perf_counter() - start


class CpuPlan:
    """The schedule of a graph. Running it changes only a workspace, so any number of threads may run it at once."""

    def __init__(self, graph: Graph, target: Target, threads: int, packs: Packs) -> None:
        self._graph = graph
        self._context = Context(target, threads, packs)
        self._chains = find_chains(graph, self._context)
        self._arena = Arena(graph, self._chains, self._context)
        steps = [*self._all_steps()]
        kernels = [call.kernel for step in steps if isinstance(step, Stage) for call in step.calls]
        if any(isinstance(node.op, Decode) for node in graph.nodes):
            kernels += suppress(False), suppress(True)  # the caller runs NMS next
        compile_all([*kernels, *packs.kernels, run_schedule()])
        packs.fill_all()
        self._steps = [*_in_segments(steps)]

    def new_workspace(self) -> Workspace:
        return Workspace(self._context.needs, 1 + len(self._graph.outputs), self._context.threads)

    def run(
        self,
        workspace: Workspace,
        arrays: Sequence[NDArray[Any]],
        in_use: object = None,
        seconds: LayerTimes | None = None,
    ) -> None:
        """Run one image. `arrays` are its input and outputs, or jobs in their place that point into `in_use`."""
        workspace.slots[:] = [address(array) for array in arrays]
        for step in self._steps:
            if isinstance(step, NumpyStep):
                step.run(workspace.arena, self._context.packs.weights, seconds)
            else:
                step.run(workspace.bases, (self, workspace, arrays, in_use), seconds)

    def _input_tasks(self) -> list[Task]:
        target = self._arena.map(0)
        if isinstance(self._graph.nodes[0].op, Resample):
            bands = split(target.height, 4 * self._context.threads)  # several each, because pool threads start late
            return [[resample(target.channels).bind(SLOTS, target, band)] for band in bands]
        kernel = interleave(target.channels if target.channels <= IMAGE_CHANNELS else 0)
        return [[kernel.bind(SLOTS, target, band)] for band in bands_for(target, Span(0, target.height), self._context)]

    def _all_steps(self) -> Iterator[Stage | NumpyStep]:
        yield Stage(-1, self._input_tasks())
        for chain in self._chains[1:]:
            nodes = [self._graph.nodes[link.position] for link in chain]
            stages = self._stages(chain)
            if stages is None:
                yield NumpyStep(nodes[0], chain[0].position, self._arena)
            else:
                yield from (Stage(max(node.layer for node in nodes), tasks) for tasks in stages if tasks)

    def _stages(self, chain: Chain) -> list[list[Task]] | None:
        """Return the tasks of each stage, or None for a node that has no kernel."""
        if len(chain) > 1:
            return [[self._band_task(chain, band) for band in bands_of(chain, self._context.threads)]]
        position = chain[0].position
        node = self._graph.nodes[position]
        if isinstance(node.op, ops.Concat):
            return [self._concat_tasks(position, node)]
        if is_view(self._graph, position, self._context.target.padded):
            return []
        inputs = [self._arena.map(source) for source in node.inputs]
        return plan_op(node.op, inputs, self._arena.map(position), Span(0, node.shape.height), self._context)

    def _concat_tasks(self, position: int, node: Node) -> list[Task]:
        """Copy the inputs that could not be written in place."""
        whole = self._arena.map(position)
        home = self._arena.homes[position]
        first = 0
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
        strips = [SCRATCH + offset for offset in accumulate(sizes, initial=0)]
        context = self._context.within_task(strips[-1])  # the last entry is the end of the last strip
        calls = []
        # A strip's map ends at its last computed row, so a kernel that reads further gets padding.
        maps = {link.position: self._arena.map(link.position)._replace(height=0) for link in chain[:-1]}
        for index, top, kept, fresh in turns:
            link = chain[index]
            node = self._graph.nodes[link.position]
            target = self._arena.map(link.position)
            if link is not chain[-1]:
                # Kernels see a whole map, whose address is offset so that the rows they touch fall in the strip.
                before = target._replace(data=strips[index] + -top * link.row_floats, height=fresh.stop)
                target = before._replace(data=strips[index] + -kept.start * link.row_floats)
                maps[link.position] = target
                if top < kept.start < kept.stop:
                    padded = target._replace(channels=context.target.padded(target.channels))
                    calls.append(copy_rows(before, padded, kept, context))
            inputs = [maps.get(source) or self._arena.map(source) for source in node.inputs]
            for stage in plan_op(node.op, inputs, target, fresh, context) or ():
                calls += [call for task in stage for call in task]
        return calls


def _in_segments(steps: Iterable[Stage | NumpyStep]) -> Iterator[Segment | NumpyStep]:
    """Join consecutive stages into segments, which run without returning to Python."""
    stages = []
    for step in steps:
        if isinstance(step, Stage):
            stages.append(step)
            continue
        if stages:
            yield Segment(stages)
            stages = []
        yield step
    if stages:
        yield Segment(stages)
