"""The models, and the workers that run them. Nothing here knows HTTP."""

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
    """As many requests are in hand as may be."""


@dataclass(frozen=True)
class RequestLimits:
    queue: int = 64
    """Requests that may wait for a worker, or still be arriving."""
    body_bytes: int = 32_000_000
    pixels: int = 100_000_000
    tiles: int = 500
    upload_seconds: float = 30


@dataclass(frozen=True)
class ServeOptions:
    api_key: str | None = field(default=None, repr=False)
    limits: RequestLimits = RequestLimits()
    renames: Mapping[str, str] = field(default_factory=dict)
    """For DeepStack's routes, as is `max_boxes`."""
    max_boxes: int | None = None


class Service:
    """Make it on any thread; then use it only from the event loop's."""

    def __init__(self, models: Mapping[str, Detector], limits: RequestLimits) -> None:
        """Returns when every model is warm. The first is the default."""
        self.models = models
        self.limits = limits
        self.active_requests = 0
        spread = {name: share_cores(detector) for name, detector in models.items()}
        self._single = {name: finder for name, (finder, _) in spread.items()}
        self._workers = max(workers for _, workers in spread.values())
        self._pool = ThreadPoolExecutor(self._workers, "pydarknet-worker")
        keep_freed_memory()
        for finder in (*models.values(), *self._single.values()):
            finder.detect(np.zeros((8, 8, finder.network.channels), np.uint8))

    def model_named(self, name: str | None) -> str:
        if name and name not in self.models:
            hint = suggestion(name, self.models) or f" There are: {', '.join(self.models)}."
            raise NoSuchModel(f"there is no model '{quoted(name)}'.{hint}")
        return name or next(iter(self.models))

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """Take it before the body is read, so that memory is bounded too."""
        if self.active_requests >= self._workers + self.limits.queue:
            raise QueueFull("the queue is full. Try again in a moment.")
        self.active_requests += 1
        try:
            yield
        finally:
            self.active_requests -= 1

    async def detect(self, model: str, data: bytes, options: DetectOptions) -> Detections:
        # A request that is alone gets every core; in a crowd, each gets one.
        finder = self.models[model] if self.active_requests == 1 else self._single[model]
        stage = DetectStage(finder, options)
        return await self._on_a_worker(lambda: stage.detect(self._decode(data, finder.network.channels)))

    async def drawn(self, found: Detections, data: bytes) -> bytes:
        return await self._on_a_worker(lambda: cv2.imencode(".jpg", found.draw(self._decode(data, 3)))[1].tobytes())

    def _decode(self, data: bytes, channels: int) -> Image:
        return load_image(data, channels, max_pixels=self.limits.pixels)

    async def _on_a_worker(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.wrap_future(self._pool.submit(work))
