"""The CPU back end's face: programs that run a batch, one image at a time."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydarknet.arrays import FloatArray, IntArray
from pydarknet.backends import Backend, Search
from pydarknet.backends.candidates import USUAL_CANDIDATES, collect
from pydarknet.backends.cpu.delivery import with_decoding, with_exports
from pydarknet.backends.cpu.packing import Packs
from pydarknet.backends.cpu.planner import PlainStep, Plan
from pydarknet.backends.cpu.schedule import Segment
from pydarknet.backends.cpu.schemes import choose_schemes
from pydarknet.backends.cpu.target import Target, host_target
from pydarknet.backends.picture import Picture
from pydarknet.backends.reference import evaluate
from pydarknet.graph.graph import Graph
from pydarknet.graph.params import Weights
from pydarknet.graph.passes import fuse, merge_pointwise
from pydarknet.kernels.activations import ACTIVATIONS
from pydarknet.kernels.simd import address


class CpuBackend(Backend):
    finds = True

    def __init__(self, weights: Weights, threads: int, target: Target | None = None) -> None:
        self.packs, self.threads, self.target = Packs(weights), threads, target or host_target()

    def compile(self, graph: Graph) -> "CpuProgram":
        graph = merge_pointwise(fuse(graph, ACTIVATIONS))
        for key, scheme in choose_schemes(graph, self.target).items():
            self.packs.schemes.setdefault(key, scheme)
        return CpuProgram(graph, self)


class CpuProgram:
    def __init__(self, graph: Graph, backend: CpuBackend) -> None:
        self._graph, self._backend, self._room = graph, backend, USUAL_CANDIDATES
        # A caller takes a plan out while it runs, and makes one if none is left. With no lock, callers never wait
        # for each other, and a fork cannot leave the child locked out. After an interrupt the plan is not put back,
        # since a helper may still be using it.
        self._exporters: list[Plan] = []
        self._decoders: list[Plan] = []

    def run(self, batch: FloatArray, seconds: dict[int, float] | None = None) -> list[FloatArray]:
        batch = np.require(batch, np.float32, ["C", "A"])
        assert batch.shape[1:] == self._graph.nodes[0].shape  # kernels would read past a smaller one
        outputs, plan = self._empty_outputs(len(batch)), self._take(self._exporters, with_exports)
        for image in range(len(batch)):
            self._walk(plan, plan.from_planes, [array[image] for array in (batch, *outputs)], None, seconds)
        self._exporters.append(plan)
        return outputs

    def run_picture(self, picture: Picture) -> list[FloatArray]:
        outputs, plan = self._empty_outputs(1), self._take(self._exporters, with_exports)
        self._see(plan, picture, outputs, None)
        self._exporters.append(plan)
        return outputs

    def find(self, picture: Picture, search: Search) -> FloatArray:
        def run(job: IntArray, memory: FloatArray) -> None:
            self._see(plan, picture, [job], memory)

        plan = self._take(self._decoders, lambda graph: with_decoding(graph, search.heads, search.size))
        rows = collect(search.threshold, run, self._room)
        self._room = max(self._room, 2 * len(rows))  # running out of room costs a second pass
        self._decoders.append(plan)
        return rows

    def _empty_outputs(self, images: int) -> list[FloatArray]:
        return [np.empty((images, *self._graph.nodes[node].shape), np.float32) for node in self._graph.outputs]

    def _take(self, idle: list[Plan], finish: Callable[[Graph], Graph]) -> Plan:
        try:
            return idle.pop()
        except IndexError:
            pass
        return Plan(finish(self._graph), self._backend.target, self._backend.threads, self._backend.packs)

    def _see(self, plan: Plan, picture: Picture, results: Sequence[NDArray[Any]], in_use: object) -> None:
        assert (picture.pixels.shape[2], *picture.sampling.canvas[::-1]) == self._graph.nodes[0].shape
        job, alive = picture.job(plan.picture_shares)
        self._walk(plan, plan.from_picture, [job, *results], (alive, in_use), None)

    def _walk(
        self,
        plan: Plan,
        steps: list[Segment | PlainStep],
        arrays: Sequence[NDArray[Any]],
        in_use: object,
        seconds: dict[int, float] | None,
    ) -> None:
        """`arrays` are for the plan's slots, and `in_use` owns what they point to."""
        plan.slots[:] = [address(array) for array in arrays]
        for step in steps:
            if isinstance(step, PlainStep):
                self._run_plain(step, seconds)
            else:
                step.run(plan.scratch, (plan, arrays, in_use), seconds)

    def _run_plain(self, step: PlainStep, seconds: dict[int, float] | None) -> None:
        start = time.perf_counter()
        step.output[...] = evaluate(step.node, step.inputs, self._backend.packs.weights, 1)
        if seconds is not None:
            seconds[step.node.layer] = seconds.get(step.node.layer, 0) + time.perf_counter() - start
