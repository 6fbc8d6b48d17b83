"""The CUDA back end's face: programs that run a batch of tensors, or find the boxes in pictures."""

import time

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.backends import GPU_BATCH, Backend, Finder, Search
from pydarknet.backends.cuda.batcher import Batcher
from pydarknet.backends.cuda.device import Buffer, Device, DeviceArray, open_device
from pydarknet.backends.cuda.ends import Collector, Feeder
from pydarknet.backends.cuda.kernels.activations import ACTIVATIONS
from pydarknet.backends.cuda.kernels.pixelwise import transpose
from pydarknet.backends.cuda.planner import Plan
from pydarknet.backends.cuda.tables import Tables
from pydarknet.backends.picture import Picture
from pydarknet.graph.graph import Graph
from pydarknet.graph.params import Weights
from pydarknet.graph.passes import fuse


class CudaBackend(Backend):
    batch_size, finds = GPU_BATCH, True

    """One model's memory on the GPU. Its programs take turns, so they can share all of it."""

    def __init__(self, weights: Weights, device: Device | None = None) -> None:
        self.device = device or open_device()
        self.tables = Tables(self.device, weights)
        self.arena, self.planes = Buffer(self.device, np.float32), Buffer(self.device, np.float32)
        self.feeder, self.collector = Feeder(self.device), Collector(self.device, self.tables)

    def compile(self, graph: Graph) -> "CudaProgram":
        return CudaProgram(fuse(graph, ACTIVATIONS), self)


class CudaProgram(Finder):
    def __init__(self, graph: Graph, backend: CudaBackend) -> None:
        self._graph, self._backend, self._device = graph, backend, backend.device
        self._plans: dict[int, Plan] = {}
        self._batcher = Batcher[Search, Picture, FloatArray](GPU_BATCH)

    def run(self, batch: FloatArray, seconds: dict[int, float] | None = None) -> list[FloatArray]:
        assert batch.shape[1:] == self._graph.nodes[0].shape  # kernels would read past a smaller one
        outputs = [np.empty((len(batch), *self._graph.nodes[node].shape), np.float32) for node in self._graph.outputs]
        for first in range(0, len(batch), GPU_BATCH):
            part = slice(first, first + GPU_BATCH)
            with self._device.turn():
                self._run_part(batch[part], [output[part] for output in outputs], seconds)
        return outputs

    def find(self, picture: Picture, search: Search) -> FloatArray:
        self._device.require_own_process()  # a fork may have caught the batcher busy
        return self._batcher.submit(self._find_in_batch, search, picture)

    def _run_part(self, batch: FloatArray, outputs: list[FloatArray], seconds: dict[int, float] | None) -> None:
        device, (plan, arena) = self._device, self._prepare(len(batch))
        planes = device.upload(batch, self._backend.planes.take(batch.size))
        device.run(device.spread(transpose(True), batch.size, planes, plan.input), arena)
        self._walk(plan, arena, seconds)
        for tensor, output in zip(plan.outputs, outputs, strict=True):
            planes = self._backend.planes.take(tensor.size)
            device.run(device.spread(transpose(False), tensor.size, planes, tensor), arena)
            output[...] = device.download(planes).reshape(output.shape)

    def _find_in_batch(self, search: Search, pictures: list[Picture]) -> list[FloatArray]:
        with self._device.turn():
            plan, arena = self._prepare(len(pictures))
            self._backend.feeder.feed(pictures, arena, plan.input)
            self._walk(plan, arena)
            return self._backend.collector.collect(search, arena, plan.outputs)

    def _prepare(self, images: int) -> tuple[Plan, DeviceArray]:
        if images not in self._plans:
            self._plans[images] = Plan(self._graph, images, self._device, self._backend.tables)
        return self._plans[images], self._backend.arena.take(self._plans[images].floats)

    def _walk(self, plan: Plan, arena: DeviceArray, seconds: dict[int, float] | None = None) -> None:
        for layer, launch in plan.steps:
            self._device.run(launch, arena)
            if seconds is not None:  # time a second run: the first may have had to compile, and no op is in place
                self._device.wait()
                start = time.perf_counter()
                self._device.run(launch, arena)
                self._device.wait()
                seconds[layer] = seconds.get(layer, 0) + time.perf_counter() - start
