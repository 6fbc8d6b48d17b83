"""What an op's rule works with during one forward and backward pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from pydarknet.graph.params import Param, Stored, Weights
from pydarknet.support.arrays import FloatArray

Backward: TypeAlias = Callable[[FloatArray], Sequence[FloatArray | None]]
"""From the gradient of an op's output, which it must not change, to those of its inputs."""
ForwardResult: TypeAlias = tuple[FloatArray, Backward]


@dataclass
class PassContext:
    weights: Weights
    random: np.random.Generator
    gradients: dict[str, FloatArray] = field(default_factory=dict)
    statistics: dict[str, FloatArray] = field(default_factory=dict)
    """The batch's value of each batch norm mean and variance."""
    learning: bool = True
    """Whether the op in hand is in a layer that is not frozen."""
    wants_input_gradient: bool = True

    def value(self, param: Param) -> FloatArray:
        return param.value(self.weights)

    def add_gradient(self, param: Param, gradient: FloatArray) -> None:
        if isinstance(param, Stored):
            stored = self.weights[param.name]
            gradient = gradient.reshape(stored.shape).astype(stored.dtype, copy=False)
            self.gradients[param.name] = (
                self.gradients[param.name] + gradient if param.name in self.gradients else gradient
            )
