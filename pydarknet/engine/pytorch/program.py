"""The `torch` back end and its programs, which run a batch of tensors or find the boxes in images."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pydarknet.engine.backend import Backend, LayerTimes
from pydarknet.engine.batcher import GPU_BATCH, Batcher
from pydarknet.engine.fork_guard import ForkGuard
from pydarknet.engine.image_input import ImageInput
from pydarknet.engine.options import EngineOptions
from pydarknet.engine.pytorch.detection import TorchDecoder, TorchResizer
from pydarknet.graph.detection import split_decoding
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.params import Param, Weights
from pydarknet.graph.passes import fuse
from pydarknet.graph.torch_ops import Tensor, TorchInterpreter
from pydarknet.support.arrays import FloatArray
from pydarknet.support.pytorch import device_errors, download, open_device, torch, upload, wait_for

_LOCK = threading.Lock()  # all models share it, because cuDNN's settings belong to the whole process


class TorchBackend(TorchInterpreter, Backend):
    """One model's parameters on the device."""

    batch_size = GPU_BATCH

    def __init__(self, weights: Weights, options: EngineOptions) -> None:
        self.device = open_device(options.device, options.threads)
        self.dtype = getattr(torch, options.precision)
        self.resizer = TorchResizer(self.device)
        self._weights = weights
        self._uploaded: dict[Param, Tensor] = {}
        self.fork_guard = ForkGuard("PyTorch")

    def compile(self, graph: Graph) -> "TorchProgram":
        with self.turn():
            return TorchProgram(fuse(graph, activations=()), self)

    def value(self, param: Param) -> Tensor:
        if (tensor := self._uploaded.get(param)) is None:
            tensor = self._uploaded[param] = upload(param.value(self._weights), self.device, self.dtype)
        return tensor

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lock the device. By default, cuDNN would round float32 to TF32, which does not give Darknet's results."""
        self.fork_guard.check()
        exact = torch.backends.cudnn.flags(enabled=True, benchmark=torch.backends.cudnn.benchmark, allow_tf32=False)
        with _LOCK, device_errors(self.device), torch.inference_mode(), exact:
            yield


class _LayerTimer(TorchInterpreter):
    def __init__(self, backend: TorchBackend, seconds: LayerTimes) -> None:
        self._backend = backend
        self._seconds = seconds

    def value(self, param: Param) -> Tensor:
        return self._backend.value(param)

    def apply(self, node: Node, inputs: list[Tensor]) -> Tensor:
        start = time.perf_counter()
        output = super().apply(node, inputs)
        wait_for(self._backend.device)
        self._seconds[node.layer] += time.perf_counter() - start
        return output


class TorchProgram:
    def __init__(self, graph: Graph, backend: TorchBackend) -> None:
        self._graph, codings = split_decoding(graph)
        self._backend = backend
        self._decoder = TorchDecoder(codings, backend.device)
        self._batcher = Batcher[float, ImageInput, FloatArray](GPU_BATCH)

    def run(self, batch: FloatArray, seconds: LayerTimes | None = None) -> list[FloatArray]:
        backend = self._backend
        interpreter = backend if seconds is None else _LayerTimer(backend, seconds)
        outputs = [np.empty((len(batch), *self._graph.nodes[node].shape), np.float32) for node in self._graph.outputs]
        for first in range(0, len(batch), GPU_BATCH):
            part = slice(first, first + GPU_BATCH)
            with backend.turn():
                tensors = interpreter.run(self._graph, upload(batch[part], backend.device).to(backend.dtype))
                for output, tensor in zip(outputs, tensors, strict=True):
                    torch.from_numpy(output[part]).copy_(tensor)
        return outputs

    def run_image(self, image: ImageInput) -> list[FloatArray]:
        with self._backend.turn():
            return [*map(download, self._run_images([image]))]

    def find_boxes(self, image: ImageInput, threshold: float) -> FloatArray:
        self._backend.fork_guard.check()  # after a fork, the batcher may be busy for ever
        return self._batcher.submit(self._find_in_batch, threshold, image)

    def _find_in_batch(self, threshold: float, images: list[ImageInput]) -> list[FloatArray]:
        with self._backend.turn():
            return self._decoder.decode(self._run_images(images), threshold)

    def _run_images(self, images: list[ImageInput]) -> list[Tensor]:
        backend = self._backend
        return backend.run(self._graph, torch.stack([*map(backend.resizer.resize, images)]).to(backend.dtype))
