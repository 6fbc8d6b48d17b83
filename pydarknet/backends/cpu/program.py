"""The CPU back end's face: programs that run a batch, one image at a time."""

import time

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.backends.cpu.exports import with_exports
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


class CpuBackend:
    def __init__(self, weights: Weights, threads: int, target: Target | None = None) -> None:
        self.packs, self.threads, self.target = Packs(weights), threads, target or host_target()

    def compile(self, graph: Graph) -> "CpuProgram":
        graph = with_exports(merge_pointwise(fuse(graph, ACTIVATIONS)))
        for key, scheme in choose_schemes(graph, self.target).items():
            self.packs.schemes.setdefault(key, scheme)
        return CpuProgram(graph, self)


class CpuProgram:
    def __init__(self, graph: Graph, backend: CpuBackend) -> None:
        self._graph, self._backend = graph, backend
        # A caller takes a plan out while it runs, and makes one if none is left. With no lock, callers never wait
        # for each other, and a fork cannot leave the child locked out.
        self._idle = [self._new_plan()]

    def run(self, batch: FloatArray, seconds: dict[int, float] | None = None) -> list[FloatArray]:
        batch = np.require(batch, np.float32, ["C", "A"])
        assert batch.shape[1:] == self._graph.nodes[0].shape  # kernels would read past a smaller one
        outputs, plan = self._empty_outputs(len(batch)), self._take_plan()
        for image in range(len(batch)):
            plan.slots[:] = [array[image].ctypes.data for array in (batch, *outputs)]
            self._walk(plan, plan.from_planes, (batch, outputs), seconds)
        self._idle.append(plan)  # not after an interrupt: a helper may still be using it
        return outputs

    def run_picture(self, picture: Picture) -> list[FloatArray]:
        assert (picture.pixels.shape[2], *picture.sampling.canvas[::-1]) == self._graph.nodes[0].shape
        outputs, plan = self._empty_outputs(1), self._take_plan()
        job, alive = picture.job(plan.picture_shares)
        plan.slots[:] = [array.ctypes.data for array in (job, *outputs)]
        self._walk(plan, plan.from_picture, (alive, outputs), None)
        self._idle.append(plan)
        return outputs

    def _empty_outputs(self, images: int) -> list[FloatArray]:
        return [np.empty((images, *self._graph.nodes[node].shape), np.float32) for node in self._graph.outputs]

    def _take_plan(self) -> Plan:
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_plan()

    def _walk(
        self, plan: Plan, steps: list[Segment | PlainStep], in_use: object, seconds: dict[int, float] | None
    ) -> None:
        for step in steps:
            if isinstance(step, PlainStep):
                self._run_plain(step, seconds)
            else:
                step.run(plan.scratch, (plan, in_use), seconds)

    def _new_plan(self) -> Plan:
        return Plan(self._graph, self._backend.target, self._backend.threads, self._backend.packs)

    def _run_plain(self, step: PlainStep, seconds: dict[int, float] | None) -> None:
        start = time.perf_counter()
        step.output[...] = evaluate(step.node, step.inputs, self._backend.packs.weights, 1)
        if seconds is not None:
            seconds[step.node.layer] = seconds.get(step.node.layer, 0) + time.perf_counter() - start
