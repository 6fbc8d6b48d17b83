"""Darknet's weight updates."""

from collections.abc import Mapping, Sequence

import numpy as np

from pydarknet.darknet.architecture import Blob
from pydarknet.support.arrays import FloatArray
from pydarknet.train.plan.recipe import Recipe


def update(
    weights: dict[str, FloatArray],
    moments: dict[str, FloatArray],
    gradients: Mapping[str, FloatArray],
    blobs: Sequence[Blob],
    recipe: Recipe,
    step: int,
    rate: float,
) -> None:
    """One step of SGD with momentum, or of Adam. `gradients` are means over the batch; only filters decay.

    Arrays are replaced, never changed, so a shallow copy of the two dicts is a consistent snapshot.
    """
    for blob in (blob for blob in blobs if blob.name in gradients):
        name = blob.name
        gradient = gradients[name]
        decay = recipe.decay * weights[name] * (len(blob.shape) > 1)
        if recipe.adam is None:
            change = moments[name] = recipe.momentum * moments.get(name, 0) + gradient + decay
        else:
            first, second, epsilon = recipe.adam
            gradient = gradient + decay
            mean = moments[name] = first * moments.get(name, 0) + (1 - first) * gradient
            square = moments[f"{name}.square"] = second * moments.get(f"{name}.square", 0) + (1 - second) * gradient**2
            change = mean / (1 - first**step) / (np.sqrt(square / (1 - second**step)) + epsilon)
        weights[name] = weights[name] - rate * recipe.rate_scales[blob.layer] * change
