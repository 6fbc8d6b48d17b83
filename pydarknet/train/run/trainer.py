"""The state of a run, and a training step on the CPU, where each core computes the gradients of one piece."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pydarknet.errors import DarknetError
from pydarknet.graph.params import Weights
from pydarknet.support.arrays import FloatArray, IntArray, Size
from pydarknet.train.gradients.backprop import forward
from pydarknet.train.gradients.context import PassContext
from pydarknet.train.losses.network_loss import network_loss
from pydarknet.train.run.batches import Batches
from pydarknet.train.run.optimizer import STATISTICS_RATE, update


@dataclass(frozen=True)
class TrainingState:
    """Everything that the next step depends on.

    Random numbers are derived from the seed and the step, so resuming a run does not change its result.
    """

    weights: Weights
    moments: Mapping[str, FloatArray]
    losses: list[float]
    """The mean loss per image of each step so far."""
    scores: list[tuple[int, float]] = field(default_factory=list)
    """The step and the score of each validation."""
    seconds: float = 0
    """The time used so far. It is counted only if the run has a time limit."""

    @property
    def step(self) -> int:
        return len(self.losses)

    def diverged(self) -> DarknetError:
        advice = "Lower the learning rate, or increase burn_in in the cfg."
        return DarknetError(f"Training diverged at step {self.step + 1}. {advice}")


class Trainer:
    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def advance(self, state: TrainingState, pool: Executor, position: float) -> TrainingState:
        """Return the state after one step at `position` in the schedule. It does not depend on the thread count."""
        recipe = self._batches.recipe
        pieces = self._batches.pieces(state.step)
        size = self._batches.size_at(state.step, position)
        cost = 0.0
        gradients = dict[str, FloatArray]()
        statistics = dict[str, FloatArray]()
        for piece_cost, context in pool.map(partial(self._run_piece, state.weights, size), pieces):
            cost += piece_cost
            _add_share(gradients, context.gradients, recipe.batch)
            _add_share(statistics, context.statistics, len(pieces))
        arrays = [*gradients.values(), *statistics.values()]
        if not (math.isfinite(cost) and all(np.isfinite(array).all() for array in arrays)):
            raise state.diverged()

        weights = {**state.weights}
        moments = {**state.moments}
        rate = recipe.schedule.at(position)
        update(weights, moments, gradients, self._batches.architecture.blobs, recipe, state.step + 1, rate)
        for name, value in statistics.items():
            old = state.weights[name]
            weights[name] = (old + STATISTICS_RATE * (value - old)).astype(np.float32)
        return replace(state, weights=weights, moments=moments, losses=[*state.losses, cost / recipe.batch])

    def _run_piece(self, weights: Weights, size: Size, draws: IntArray) -> tuple[float, PassContext]:
        batches = self._batches
        architecture, graph = batches.network_at(size)
        views, truths = zip(*(batches.sample(draw, size) for draw in draws.tolist()), strict=True)
        x = np.divide(np.stack(views), 255, dtype=np.float32)
        context = PassContext(weights, batches.dropout_random(draws))
        outputs, backward = forward(graph, x, context, batches.recipe.frozen)
        cost, seeds = network_loss(architecture, outputs, truths, batches.recipe.loss)
        backward(seeds)
        return cost, context


def _add_share(totals: dict[str, FloatArray], parts: dict[str, FloatArray], count: int) -> None:
    for name, part in parts.items():
        if name in totals:
            totals[name] += part / count
        else:
            totals[name] = part / count
