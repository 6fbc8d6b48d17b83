"""The served models and the worker threads that run them. This module does not depend on HTTP."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.errors import DarknetError
from pydarknet.media.images import load_image
from pydarknet.media.opencv import cv2
from pydarknet.pipeline.cores import share_cores
from pydarknet.pipeline.inference import DetectStage
from pydarknet.pipeline.options import DetectOptions
from pydarknet.support.arrays import Image
from pydarknet.support.system import keep_freed_memory
from pydarknet.support.text import quoted, suggestion

_Result = TypeVar("_Result")


class NoSuchModel(DarknetError):
    """A request names a model that is not served."""


class QueueFull(DarknetError):
    """The server already has the maximum number of active requests."""


@dataclass(frozen=True)
class RequestLimits:
    queue: int = 64
    """The number of requests that may be uploading or waiting for a worker."""
    body_bytes: int = 32_000_000
    pixels: int = 100_000_000
    tiles: int = 500
    upload_seconds: float = 30


@dataclass(frozen=True)
class ServeOptions:
    api_key: str | None = field(default=None, repr=False)
    limits: RequestLimits = RequestLimits()
    renames: Mapping[str, str] = field(default_factory=dict)
    """New class names, by old name. Only DeepStack's routes use them."""
    max_boxes: int | None = None
    """The maximum number of boxes that DeepStack's routes return."""


class Service:
    """Runs detections on worker threads. Any thread may create it, but only the event loop's thread may use it."""

    def __init__(self, models: Mapping[str, Detector], limits: RequestLimits) -> None:
        """Warm up every model. The first model is the default."""
        self.models = models
        self.limits = limits
        self.active_requests = 0
        spread = {name: share_cores(detector) for name, detector in models.items()}
        self._single = {name: detector for name, (detector, _) in spread.items()}
        self._workers = max(workers for _, workers in spread.values())
        self._pool = ThreadPoolExecutor(self._workers, "pydarknet-worker")
        keep_freed_memory()
        for detector in (*models.values(), *self._single.values()):
            detector.detect(np.zeros((8, 8, detector.network.channels), np.uint8))

    def model_named(self, name: str | None) -> str:
        if name and name not in self.models:
            hint = suggestion(name, self.models) or f" The models are: {', '.join(self.models)}."
            raise NoSuchModel(f"This server has no model '{quoted(name)}'.{hint}")
        return name or next(iter(self.models))

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """Reserve a place in the queue. Enter this before reading the body, so that the queue also limits memory."""
        if self.active_requests >= self._workers + self.limits.queue:
            raise QueueFull("The queue is full. Try again in a moment.")
        self.active_requests += 1
        try:
            yield
        finally:
            self.active_requests -= 1

    async def detect(self, model: str, data: bytes, options: DetectOptions) -> Detections:
        # A single request uses every core. Concurrent requests use one core each.
        detector = self.models[model] if self.active_requests == 1 else self._single[model]
        stage = DetectStage(detector, options)
        return await self._on_a_worker(lambda: stage.detect(self._decode(data, detector.network.channels)))

    async def drawn(self, found: Detections, data: bytes) -> bytes:
        return await self._on_a_worker(lambda: cv2.imencode(".jpg", found.draw(self._decode(data, 3)))[1].tobytes())

    def _decode(self, data: bytes, channels: int) -> Image:
        return load_image(data, channels, max_pixels=self.limits.pixels)

    async def _on_a_worker(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.wrap_future(self._pool.submit(work))
