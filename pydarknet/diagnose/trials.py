"""Measures the speed, memory use and accuracy of one model in each precision, on this machine."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np

from pydarknet.classifier import Classifier
from pydarknet.detections import Detections
from pydarknet.detector import Detector
from pydarknet.engine.options import BACKEND_PRECISIONS
from pydarknet.media.images import load_image
from pydarknet.media.opencv import cv2
from pydarknet.network import Network
from pydarknet.support.arrays import FloatArray, Image
from pydarknet.support.diagnostics import warn
from pydarknet.vision.boxes import iou
from pydarknet.vision.resizing import choose_fit, prepare

Model: TypeAlias = Detector | Classifier
_ROUNDS = 5
_SAME_BOX_IOU = 0.5
_MOST_BOXES = 3000  # in one image; every box is compared with every other
_LOW_CONF = 0.2  # a box that was just above the usual threshold may now be just below it


@dataclass(frozen=True)
class BoxChanges:
    """How the boxes of one precision differ from those of float32."""

    boxes: int
    lost: int
    gained: int
    pixels: float
    """The largest distance that an edge of any box moved."""
    confidence: float
    """The largest change in the confidence of any box."""
    swapped: int = 0
    """The number of objects for which NMS kept the other of two boxes with nearly the same confidence."""


@dataclass(frozen=True)
class PrecisionResult:
    precision: str
    seconds: float
    """The median time for one image, from its pixels to the result."""
    speed_up: float
    memory: int | None
    """The size of the weights and tensors, in bytes. It is None for a back end that keeps them on a device."""
    error: float
    """The relative RMS error of the last linear layers' outputs, compared with float32."""
    movement: BoxChanges | None


def compare_precisions(
    load: Callable[[str], Model], images: Sequence[Image], seconds: float, letterbox: bool | None, backend: str = "cpu"
) -> list[PrecisionResult]:
    """Measure the model that `load` returns for each precision. Each is timed for about `seconds`."""
    for name in BACKEND_PRECISIONS[backend]:
        _predict(load(name), images[0])  # Compile now, so that compiling is not counted as memory use below.
    models = {}
    memory = {}
    for name in BACKEND_PRECISIONS[backend]:
        tracemalloc.start()
        try:
            models[name] = load(name)
            _predict(models[name], images[0])
            memory[name], _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    times = _median_seconds(models, images[0], seconds)
    changes = _compare_boxes({name: model for name, model in models.items() if isinstance(model, Detector)}, images)
    errors = _errors({name: model.network for name, model in models.items()}, images, letterbox)
    return [
        PrecisionResult(
            name,
            times[name],
            times["float32"] / times[name],
            None if backend in ("cuda", "torch") else memory[name],
            errors[name],
            changes.get(name),
        )
        for name in models
    ]


def synthetic_image() -> Image:
    """Return an image of smooth random colours, which is used if the user gives no images."""
    coarse = np.random.default_rng(0).integers(0, 256, (18, 24, 3), np.uint8)
    return cv2.resize(coarse, (768, 576), interpolation=cv2.INTER_CUBIC)


def last_linear_outputs(network: Network, batch: FloatArray) -> FloatArray:
    """Return the inputs of the heads or of a final softmax. Those layers would hide most of a numerical error."""
    layers = network.architecture.last_linear_layers
    return np.concatenate([output.ravel() for output in network.forward(batch, layers)])


def box_changes(
    before: Sequence[Detections], after: Sequence[Detections], after_without_nms: Sequence[Detections]
) -> BoxChanges:
    """A box's movement is measured to its own counterpart, even if NMS now keeps a neighbour in its place."""
    lost = 0
    gained = 0
    swapped = 0
    pixels = 0.0
    confidence = 0.0
    for old, new, candidates in zip(before, after, after_without_nms, strict=True):
        left, right = _pairs(old, new)
        lost += len(old) - len(left)
        gained += len(new) - len(right)
        for box, kept in zip(old[left], new[right], strict=True):
            rivals = candidates[candidates.class_id == box.class_id]
            distances = np.abs(rivals.xyxy - box.xyxy).max(axis=1)
            counterpart = rivals[int((distances + np.abs(rivals.confidence - box.confidence)).argmin())]
            swapped += counterpart != kept
            pixels = max(pixels, float(np.abs(np.subtract(counterpart.xyxy, box.xyxy)).max()))
            confidence = max(confidence, abs(counterpart.confidence - box.confidence))
    return BoxChanges(sum(map(len, after)), lost, gained, pixels, confidence, swapped)


def _compare_boxes(detectors: Mapping[str, Detector], images: Sequence[Image]) -> dict[str, BoxChanges]:
    found: dict[str, list[Detections]] = {name: [] for name in detectors}
    for image, (name, detector) in product(images, detectors.items()):
        found[name].append(detector.detect(image))
        if (count := len(found[name][-1])) > _MOST_BOXES:
            problem = f"The model finds {count:,} boxes in one image, so it may be untrained."
            warn(f"{problem} The boxes are not compared. The times are higher than they would be for a trained model.")
            return {}
    return {
        name: box_changes(found["float32"], found[name], [detector.detect(each, _LOW_CONF, nms=0) for each in images])
        for name, detector in detectors.items()
    }


def _pairs(old: Detections, new: Detections) -> tuple[list[int], list[int]]:
    """Pair the old and new boxes of the same class that overlap each other most, and return their indices."""
    if not (len(old) and len(new)):
        return [], []
    overlaps = iou(old.xyxy[:, None], new.xyxy) * (old.class_id[:, None] == new.class_id)
    best = overlaps.argmax(axis=1)
    is_mutual = overlaps.argmax(axis=0)[best] == np.arange(len(old))
    is_same = (overlaps.max(axis=1) > _SAME_BOX_IOU) | (old.xyxy == new.xyxy[best]).all(axis=1)
    left = np.flatnonzero(is_mutual & is_same)
    return left.tolist(), best[left].tolist()


def _predict(model: Model, image: Image) -> object:
    return model.detect(image) if isinstance(model, Detector) else model.classify(image)


def _median_seconds(models: Mapping[str, Model], image: Image, seconds: float) -> dict[str, float]:
    """Time the models in turns, so that other load on the machine slows them all equally."""
    samples: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(_ROUNDS):
        for name, model in models.items():
            _predict(model, image)  # This run brings the model's weights back into the CPU cache.
            start = time.perf_counter()
            deadline = start + seconds / _ROUNDS
            while start <= deadline:  # The loop runs at least once.
                _predict(model, image)
                samples[name].append(time.perf_counter() - start)
                start = time.perf_counter()
    return {name: statistics.median(times) for name, times in samples.items()}


def _errors(networks: Mapping[str, Network], images: Sequence[Image], letterbox: bool | None) -> dict[str, float]:
    exact = networks["float32"]
    fit = choose_fit(exact.architecture, letterbox)
    total = 0.0
    squares = dict.fromkeys(networks, 0.0)
    for image in images:
        batch = prepare(load_image(image, exact.channels), exact.size, fit)[0][None]
        outputs = {name: last_linear_outputs(network, batch) for name, network in networks.items()}
        total += np.square(outputs["float32"], dtype=np.float64).sum()
        for name, output in outputs.items():
            squares[name] += np.square(output - outputs["float32"], dtype=np.float64).sum()
    return {name: float(np.sqrt(value / (total or 1))) for name, value in squares.items()}
