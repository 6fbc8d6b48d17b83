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
    """Take one step of SGD with momentum, or of Adam.

    `gradients` are means over the batch. Weight decay applies only to filters. Arrays are replaced and never changed in
    place, so a shallow copy of `weights` and `moments` is a consistent snapshot.
    """
    for blob in blobs:
        name = blob.name
        if name not in gradients:
            continue
        gradient = gradients[name]
        is_filter = len(blob.shape) > 1
        decay = (recipe.decay if is_filter else 0.0) * weights[name]
        if recipe.adam is None:
            change = recipe.momentum * moments.get(name, 0) + gradient + decay
            moments[name] = change
        else:
            first, second, epsilon = recipe.adam
            gradient = gradient + decay
            mean = first * moments.get(name, 0) + (1 - first) * gradient
            square = second * moments.get(f"{name}.square", 0) + (1 - second) * gradient**2
            moments[name] = mean
            moments[f"{name}.square"] = square
            change = mean / (1 - first**step) / (np.sqrt(square / (1 - second**step)) + epsilon)
        weights[name] = weights[name] - rate * recipe.rate_scales[blob.layer] * change
