"""Takes one training step: it loads and augments a batch, computes gradients on every core, and updates."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from pydarknet.darknet.architecture import Architecture
from pydarknet.errors import DarknetError
from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import FloatArray, Image, IntArray, Size, ceil_div
from pydarknet.train.data.augmentation import augment, mosaic
from pydarknet.train.data.image_cache import ImageCache
from pydarknet.train.gradients.backprop import forward, training_graph
from pydarknet.train.gradients.context import PassContext
from pydarknet.train.losses.network_loss import network_loss
from pydarknet.train.plan.cfg_editing import resized
from pydarknet.train.plan.recipe import Recipe
from pydarknet.train.run.optimizer import update
from pydarknet.vision.boxes import Labels

_LARGEST_PIECE = 8  # the most images that run together on one core, and so share batch norm statistics
_STATISTICS_RATE = 0.1
_STEPS_PER_SIZE = 10
_SIZE_STEP = 32
# After this share of the steps, the input has the cfg's own size, so that batch norm's statistics suit that size.
_FIXED_SIZE_FROM = 0.98


@dataclass(frozen=True)
class TrainingState:
    """Everything that the next step depends on.

    Random numbers are derived from the seed and the step, so resuming a run does not change its result.
    """

    weights: dict[str, FloatArray]
    moments: dict[str, FloatArray]
    losses: list[float]
    """The mean loss per image of each step so far."""
    scores: list[tuple[int, float]] = field(default_factory=list)
    """The step and the score of each validation."""
    seconds: float = 0
    """The time used so far. It is counted only if the run has a time limit."""

    @property
    def step(self) -> int:
        return len(self.losses)


class Trainer:
    def __init__(
        self,
        architecture: Architecture,
        recipe: Recipe,
        images: Sequence[Path],
        truths: Sequence[Labels],
        seed: int,
    ) -> None:
        self._architecture = architecture
        self._recipe = recipe
        self._networks = {architecture.size: (architecture, training_graph(architecture))}
        self._images = ImageCache(images, architecture.size, architecture.input.channels)
        self._truths = truths
        self._seed = seed

    def advance(self, state: TrainingState, pool: Executor, position: float) -> TrainingState:
        """Return the state after one step at `position` in the schedule. It does not depend on the thread count."""
        batch = self._recipe.batch
        size = self._architecture.size
        if position < _FIXED_SIZE_FROM * self._recipe.schedule.steps:
            size = self._size_at(state.step)
        if size not in self._networks:
            network = resized(self._architecture, size)
            self._networks[size] = (network, training_graph(network))
        pieces = min(max(self._recipe.subdivisions, ceil_div(batch, _LARGEST_PIECE)), batch)
        draws = np.array_split(np.arange(state.step * batch, (state.step + 1) * batch), pieces)
        cost = 0.0
        gradients = dict[str, FloatArray]()
        statistics = dict[str, FloatArray]()
        for piece_cost, context in pool.map(partial(self._run_piece, state.weights, size), draws):
            cost += piece_cost
            _add_share(gradients, context.gradients, batch)
            _add_share(statistics, context.statistics, pieces)
        arrays = [*gradients.values(), *statistics.values()]
        if not (math.isfinite(cost) and all(np.isfinite(array).all() for array in arrays)):
            raise DarknetError(
                f"Training diverged at step {state.step + 1}. Lower the learning rate, or increase burn_in in the cfg."
            )

        following = replace(
            state, weights={**state.weights}, moments={**state.moments}, losses=[*state.losses, cost / batch]
        )
        rate = self._recipe.schedule.at(position)
        update(
            following.weights,
            following.moments,
            gradients,
            self._architecture.blobs,
            self._recipe,
            following.step,
            rate,
        )
        for name, value in statistics.items():
            old = state.weights[name]
            following.weights[name] = (old + _STATISTICS_RATE * (value - old)).astype(np.float32)
        return following

    def _size_at(self, step: int) -> Size:
        random = np.random.default_rng([self._seed, 3, step // _STEPS_PER_SIZE])
        factor = random.uniform(1, self._recipe.augmentation.scale) ** random.choice((-1, 1))
        width, height = [
            side + _SIZE_STEP * round(side * (factor - 1) / _SIZE_STEP) for side in self._architecture.size
        ]
        return (width, height) if min(width, height) > 0 else self._architecture.size

    def _run_piece(self, weights: dict[str, FloatArray], size: Size, draws: IntArray) -> tuple[float, PassContext]:
        architecture, graph = self._networks[size]
        views, truths = zip(*(self._sample(draw, size) for draw in draws.tolist()), strict=True)
        x = np.divide(np.stack([*map(_as_rgb, views)]), 255, dtype=np.float32)
        context = PassContext(weights, np.random.default_rng([self._seed, 2, draws[0]]))
        outputs, backward = forward(graph, x, context, self._recipe.frozen)
        cost, seeds = network_loss(architecture, outputs, truths, self._recipe.loss)
        backward(seeds)
        return cost, context

    def _sample(self, draw: int, size: Size) -> tuple[Image, Labels]:
        epoch, place = divmod(draw, len(self._truths))
        index = _shuffled(len(self._truths), self._seed, epoch)[place]
        random = np.random.default_rng([self._seed, 1, draw])
        if self._recipe.augmentation.mosaic and random.random() < 0.5:
            chosen = [index, *random.integers(len(self._truths), size=3)]
            return mosaic([self._view(each, size, random) for each in chosen], random)
        return self._view(index, size, random)

    def _view(self, index: int, size: Size, random: np.random.Generator) -> tuple[Image, Labels]:
        image = self._images.load(index)
        truth = self._truths[index]
        if not self._architecture.heads and not self._architecture.letterbox:
            image = _central_square(image)  # `classify` uses the same crop
        view, moved = augment(image, truth, size, self._recipe.augmentation, random)
        return view, moved if self._architecture.heads else truth


def _add_share(totals: dict[str, FloatArray], parts: dict[str, FloatArray], count: int) -> None:
    for name, part in parts.items():
        if name in totals:
            totals[name] += part / count
        else:
            totals[name] = part / count


def _as_rgb(view: Image) -> Image:
    conversion = {3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}.get(view.shape[2])
    return view if conversion is None else cv2.cvtColor(view, conversion)


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> IntArray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def _central_square(image: Image) -> Image:
    side = min(image.shape[:2])
    top = (image.shape[0] - side) // 2
    left = (image.shape[1] - side) // 2
    return image[top : top + side, left : left + side]
