"""One training step: load, augment, run forwards and backwards on every core, and update."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from pydarknet.darknet.architecture import Architecture
from pydarknet.errors import DarknetError
from pydarknet.media.images import load_image
from pydarknet.support.arrays import FloatArray, Image, IntArray, ceil_div
from pydarknet.train.augment import augment
from pydarknet.train.backprop import forward
from pydarknet.train.objectives import losses, training_graph
from pydarknet.train.optimizer import update
from pydarknet.train.recipe import Recipe
from pydarknet.train.tape import Tape
from pydarknet.vision.boxes import Labels

_LARGEST_PIECE = 8  # images that go through together, and so share batch norm statistics
_STATISTICS_RATE = 0.1


@dataclass(frozen=True)
class State:
    """All that the next step depends on. Randomness comes from the seed and the step, so resuming changes nothing."""

    weights: dict[str, FloatArray]
    moments: dict[str, FloatArray]
    losses: list[float]
    """Of each step so far, per image."""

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
        self._graph = training_graph(architecture)
        self._images = images
        self._truths = truths
        self._seed = seed

    def advance(self, state: State, pool: Executor) -> State:
        """The state after one more step. Pieces of the batch do not depend on the number of threads."""
        batch = self._recipe.batch
        pieces = min(max(self._recipe.subdivisions, ceil_div(batch, _LARGEST_PIECE)), batch)
        draws = np.array_split(np.arange(state.step * batch, (state.step + 1) * batch), pieces)
        cost = 0.0
        gradients = dict[str, FloatArray]()
        statistics = dict[str, FloatArray]()
        for piece_cost, tape in pool.map(partial(self._run_piece, state.weights), draws):
            cost += piece_cost
            for totals, parts, count in ((gradients, tape.gradients, batch), (statistics, tape.statistics, pieces)):
                totals.update({name: totals.get(name, 0) + part / count for name, part in parts.items()})
        if not (
            math.isfinite(cost) and all(np.isfinite(part).all() for part in (*gradients.values(), *statistics.values()))
        ):
            raise DarknetError(
                f"training diverged at step {state.step + 1}. Lower the learning rate, or lengthen burn_in."
            )

        following = State({**state.weights}, {**state.moments}, [*state.losses, cost / batch])
        update(following.weights, following.moments, gradients, self._architecture.blobs, self._recipe, following.step)
        for name, value in statistics.items():
            old = state.weights[name]
            following.weights[name] = (old + _STATISTICS_RATE * (value - old)).astype(np.float32)
        return following

    def _run_piece(self, weights: dict[str, FloatArray], draws: IntArray) -> tuple[float, Tape]:
        views, truths = zip(*map(self._sample, draws.tolist()), strict=True)
        x = np.stack(views).astype(np.float32) / 255
        if x.shape[-1] >= 3:
            x[..., 0], x[..., 2] = x[..., 2].copy(), x[..., 0].copy()
        tape = Tape(weights, np.random.default_rng([self._seed, 2, draws[0]]))
        outputs, backward = forward(self._graph, x, tape, self._recipe.frozen)
        cost, seeds = losses(self._architecture, outputs, truths)
        backward(seeds)
        return cost, tape

    def _sample(self, draw: int) -> tuple[Image, Labels]:
        epoch, place = divmod(draw, len(self._images))
        index = _shuffled(len(self._images), self._seed, epoch)[place]
        image = load_image(self._images[index], self._architecture.input.channels)
        truth = self._truths[index]
        if not self._architecture.heads and not self._architecture.letterbox:
            image = _central_square(image)  # as `classify` sees it
        view, moved = augment(
            image,
            truth,
            self._architecture.size,
            self._recipe.augmentation,
            np.random.default_rng([self._seed, 1, draw]),
        )
        return view, moved if self._architecture.heads else truth


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> IntArray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def _central_square(image: Image) -> Image:
    side = min(image.shape[:2])
    top, left = ((length - side) // 2 for length in image.shape[:2])
    return image[top : top + side, left : left + side]
