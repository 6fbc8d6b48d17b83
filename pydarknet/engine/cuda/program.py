"""The CUDA back end and its programs, which run a batch of tensors or find the boxes in images."""

import time

import numpy as np

from pydarknet.engine.backend import Backend, LayerTimes
from pydarknet.engine.batcher import GPU_BATCH, Batcher
from pydarknet.engine.cuda.detection import Decoder, Resizer
from pydarknet.engine.cuda.device import Buffer, Device, DeviceArray, open_device
from pydarknet.engine.cuda.kernels.activations import ACTIVATIONS
from pydarknet.engine.cuda.kernels.pixelwise import transpose
from pydarknet.engine.cuda.planner import CudaPlan
from pydarknet.engine.cuda.tables import Tables
from pydarknet.engine.image_input import ImageInput
from pydarknet.graph.detection import split_decoding
from pydarknet.graph.graph import Graph
from pydarknet.graph.params import Weights
from pydarknet.graph.passes import fuse
from pydarknet.support.arrays import FloatArray


class CudaBackend(Backend):
    """One model's memory on the GPU. Its programs run one at a time, so they can share all of it."""

    batch_size = GPU_BATCH

    def __init__(self, weights: Weights, device: Device | None = None) -> None:
        self.device = device or open_device()
        self.tables = Tables(self.device, weights)
        self.arena = Buffer(self.device, np.float32)
        self.planes = Buffer(self.device, np.float32)
        self.resizer = Resizer(self.device)
        self.decoder = Decoder(self.device, self.tables)

    def compile(self, graph: Graph) -> "CudaProgram":
        return CudaProgram(fuse(graph, ACTIVATIONS), self)


class CudaProgram:
    def __init__(self, graph: Graph, backend: CudaBackend) -> None:
        self._graph, self._codings = split_decoding(graph)
        self._backend = backend
        self._device = backend.device
        self._plans: dict[int, CudaPlan] = {}
        self._batcher = Batcher[float, ImageInput, FloatArray](GPU_BATCH)

    def run(self, batch: FloatArray, seconds: LayerTimes | None = None) -> list[FloatArray]:
        assert batch.shape[1:] == self._graph.nodes[0].shape  # kernels would read past the end of a smaller input
        outputs = self._empty_outputs(len(batch))
        for first in range(0, len(batch), GPU_BATCH):
            part = slice(first, first + GPU_BATCH)
            with self._device.turn():
                plan, arena = self._prepare(len(batch[part]))
                self._upload(batch[part], plan, arena)
                self._launch_layers(plan, arena, seconds)
                self._download(plan, arena, [output[part] for output in outputs])
        return outputs

    def run_image(self, image: ImageInput) -> list[FloatArray]:
        outputs = self._empty_outputs(1)
        with self._device.turn():
            self._download(*self._run_images([image]), outputs)
        return outputs

    def find_boxes(self, image: ImageInput, threshold: float) -> FloatArray:
        self._device.fork_guard.check()  # after a fork, the batcher may be busy for ever
        return self._batcher.submit(self._find_in_batch, threshold, image)

    def _find_in_batch(self, threshold: float, images: list[ImageInput]) -> list[FloatArray]:
        with self._device.turn():
            plan, arena = self._run_images(images)
            return self._backend.decoder.decode(self._codings, threshold, arena, plan.outputs)

    def _run_images(self, images: list[ImageInput]) -> tuple[CudaPlan, DeviceArray]:
        plan, arena = self._prepare(len(images))
        self._backend.resizer.resize(images, arena, plan.input)
        self._launch_layers(plan, arena)
        return plan, arena

    def _empty_outputs(self, images: int) -> list[FloatArray]:
        return [np.empty((images, *self._graph.nodes[node].shape), np.float32) for node in self._graph.outputs]

    def _upload(self, batch: FloatArray, plan: CudaPlan, arena: DeviceArray) -> None:
        device = self._device
        planes = device.upload(batch, self._backend.planes.take(batch.size))
        device.run(device.spread(transpose(True), batch.size, planes, plan.input), arena)

    def _download(self, plan: CudaPlan, arena: DeviceArray, outputs: list[FloatArray]) -> None:
        device = self._device
        for tensor, output in zip(plan.outputs, outputs, strict=True):
            planes = self._backend.planes.take(tensor.size)
            device.run(device.spread(transpose(False), tensor.size, planes, tensor), arena)
            output[...] = device.download(planes).reshape(output.shape)

    def _prepare(self, images: int) -> tuple[CudaPlan, DeviceArray]:
        if images not in self._plans:
            self._plans[images] = CudaPlan(self._graph, images, self._device, self._backend.tables)
        return self._plans[images], self._backend.arena.at_least(self._plans[images].floats)

    def _launch_layers(self, plan: CudaPlan, arena: DeviceArray, seconds: LayerTimes | None = None) -> None:
        for layer, launch in plan.steps:
            self._device.run(launch, arena)
            # Time a second run, because the first may include compiling; no op overwrites its input.
            if seconds is not None:
                self._device.wait()
                start = time.perf_counter()
                self._device.run(launch, arena)
                self._device.wait()
                seconds[layer] += time.perf_counter() - start
