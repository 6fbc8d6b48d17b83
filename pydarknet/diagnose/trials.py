"""What each precision costs and changes, for one model on this machine."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pydarknet.classifier import Classifier
from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.engine.options import PRECISIONS
from pydarknet.media.images import load_image
from pydarknet.media.opencv import cv2
from pydarknet.network import Network
from pydarknet.support.arrays import FloatArray, Image
from pydarknet.vision.boxes import iou
from pydarknet.vision.fitting import choose_fit, prepare

Model: TypeAlias = Detector | Classifier
_ROUNDS = 5
_SAME_BOX = 0.5  # IoU


@dataclass(frozen=True)
class Movement:
    """How boxes differ from float32's."""

    boxes: int
    lost: int
    gained: int
    pixels: float
    """The furthest that an edge of any box moved."""
    confidence: float


@dataclass(frozen=True)
class Trial:
    precision: str
    seconds: float
    """For one picture, from its pixels to the answer."""
    speed_up: float
    memory: int
    """Bytes of weights and tensors."""
    error: float
    """Of the last linear layers, as relative RMS."""
    movement: Movement | None


def compare(
    load: Callable[[str], Model], pictures: Sequence[Image], seconds: float, letterbox: bool | None
) -> list[Trial]:
    """`load` gives the model in a precision. Each is timed for about `seconds`."""
    for name in PRECISIONS:
        _answer(load(name), pictures[0])  # compiles, which would count as memory below
    models = {}
    memory = {}
    for name in PRECISIONS:
        tracemalloc.start()
        try:
            models[name] = load(name)
            _answer(models[name], pictures[0])
            memory[name], _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    times = _median_seconds(models, pictures[0], seconds)
    found = {name: [*map(model.detect, pictures)] for name, model in models.items() if isinstance(model, Detector)}
    errors = _errors({name: model.network for name, model in models.items()}, pictures, letterbox)
    return [
        Trial(
            name,
            times[name],
            times["float32"] / times[name],
            memory[name],
            errors[name],
            movement(found["float32"], found[name]) if found else None,
        )
        for name in models
    ]


def stand_in_picture() -> Image:
    """Smooth colours, for when the user has given none."""
    coarse = np.random.default_rng(0).integers(0, 256, (18, 24, 3), np.uint8)
    return cv2.resize(coarse, (768, 576), interpolation=cv2.INTER_CUBIC)


def last_linear_outputs(network: Network, batch: FloatArray) -> FloatArray:
    """What the heads, or a final softmax, are given. After them, most of an error is squashed out of sight."""
    outputs = network.architecture.outputs
    layers = [layer.index - bool(layer.index and (layer.head or layer.section.kind == "softmax")) for layer in outputs]
    return np.concatenate([output.ravel() for output in network.forward(batch, layers)])


def movement(before: Sequence[Detections], after: Sequence[Detections]) -> Movement:
    lost = gained = 0
    pixels = confidence = 0.0
    for old, new in zip(before, after, strict=True):
        left, right = _pairs(old, new)
        lost += len(old) - len(left)
        gained += len(new) - len(right)
        pixels = float(np.abs(old.xyxy[left] - new.xyxy[right]).max(initial=pixels))
        confidence = float(np.abs(old.confidence[left] - new.confidence[right]).max(initial=confidence))
    return Movement(sum(map(len, after)), lost, gained, pixels, confidence)


def _pairs(old: Detections, new: Detections) -> tuple[list[int], list[int]]:
    """The boxes of one class that overlap each other most."""
    if not (len(old) and len(new)):
        return [], []
    overlaps = iou(old.xyxy[:, None], new.xyxy) * (old.class_id[:, None] == new.class_id)
    best = overlaps.argmax(axis=1)
    is_mutual = overlaps.argmax(axis=0)[best] == np.arange(len(old))
    is_same = (overlaps.max(axis=1) > _SAME_BOX) | (old.xyxy == new.xyxy[best]).all(axis=1)
    left = np.flatnonzero(is_mutual & is_same)
    return left.tolist(), best[left].tolist()


def _answer(model: Model, picture: Image) -> object:
    return model.detect(picture) if isinstance(model, Detector) else model.classify(picture)


def _median_seconds(models: Mapping[str, Model], picture: Image, seconds: float) -> dict[str, float]:
    """The models take turns, so that a busy spell slows them all."""
    samples: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(_ROUNDS):
        for name, model in models.items():
            _answer(model, picture)  # brings its weights back into cache
            start = time.perf_counter()
            deadline = start + seconds / _ROUNDS
            while start <= deadline:  # at least once
                _answer(model, picture)
                samples[name].append(time.perf_counter() - start)
                start = time.perf_counter()
    return {name: statistics.median(times) for name, times in samples.items()}


def _errors(networks: Mapping[str, Network], pictures: Sequence[Image], letterbox: bool | None) -> dict[str, float]:
    exact = networks["float32"]
    fit = choose_fit(exact.architecture, letterbox)
    total = 0.0
    squares = dict.fromkeys(networks, 0.0)
    for picture in pictures:
        batch = prepare(load_image(picture, exact.channels), exact.size, fit)[0][None]
        outputs = {name: last_linear_outputs(network, batch) for name, network in networks.items()}
        total += np.square(outputs["float32"], dtype=np.float64).sum()
        for name, output in outputs.items():
            squares[name] += np.square(output - outputs["float32"], dtype=np.float64).sum()
    return {name: float(np.sqrt(value / (total or 1))) for name, value in squares.items()}
