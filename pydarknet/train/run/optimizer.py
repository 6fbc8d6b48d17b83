"""Darknet's weight updates."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydarknet.darknet.architecture import Blob
from pydarknet.support.arrays import FloatArray
from pydarknet.train.plan.recipe import Recipe

STATISTICS_RATE = 0.1
"""How far each step moves batch norm's stored mean and variance towards those of the batch."""
SQUARE = ".square"
"""The suffix of the name of Adam's second moment."""


def update(
    weights: dict[str, FloatArray],
    moments: dict[str, FloatArray],
    gradients: Mapping[str, FloatArray],
    blobs: Sequence[Blob],
    recipe: Recipe,
    step: int,
    rate: float,
) -> None:
    """Take one step. `gradients` are means over the batch.

    Arrays are replaced and never changed in place, so a shallow copy of `weights` and `moments` is a consistent
    snapshot.
    """
    for blob in blobs:
        name = blob.name
        if name in gradients:
            change = direction(name, gradients[name], decay_of(blob, recipe) * weights[name], moments, recipe, step)
            weights[name] = weights[name] - rate * recipe.rate_scales[blob.layer] * change


def decay_of(blob: Blob, recipe: Recipe) -> float:
    """Weight decay applies only to filters."""
    return recipe.decay if len(blob.shape) > 1 else 0.0


def direction(name: str, gradient: Any, decay: Any, moments: dict[str, Any], recipe: Recipe, step: int) -> Any:
    """Return the change that SGD with momentum, or Adam, makes at a learning rate of 1, and replace the moments.

    The arrays may be NumPy's or PyTorch's.
    """
    if recipe.adam is None:
        moments[name] = recipe.momentum * moments.get(name, 0) + gradient + decay
        return moments[name]
    first, second, epsilon = recipe.adam
    gradient = gradient + decay
    mean = moments[name] = first * moments.get(name, 0) + (1 - first) * gradient
    square = moments[name + SQUARE] = second * moments.get(name + SQUARE, 0) + (1 - second) * gradient**2
    return mean / (1 - first**step) / ((square / (1 - second**step)) ** 0.5 + epsilon)
