"""Parameters that are evaluated lazily, so that a graph can be built, checked and rewritten before weights are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pydarknet.support.arrays import FloatArray

Weights: TypeAlias = Mapping[str, FloatArray]
BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Stored:
    """An array of the weights file."""

    name: str
    shape: tuple[int, ...]

    def value(self, weights: Weights) -> FloatArray:
        return weights[self.name].reshape(self.shape)


@dataclass(frozen=True)
class Fixed:
    """Literal values, repeated to fill the shape."""

    values: tuple[float, ...]
    shape: tuple[int, ...]

    def value(self, weights: Weights) -> FloatArray:
        return np.resize(np.array(self.values, np.float32), self.shape)


@dataclass(frozen=True)
class Derived:
    """A function of other parameters."""

    function: Callable[..., FloatArray]
    operands: tuple["Param", ...]
    shape: tuple[int, ...]

    def value(self, weights: Weights) -> FloatArray:
        with np.errstate(all="ignore"):  # an overflow appears in the outputs, where `inspect` finds it
            result = self.function(*(operand.value(weights) for operand in self.operands))
            return result.astype(np.float32, copy=False).reshape(self.shape)

    def __hash__(self) -> int:
        """Planning looks parameters up thousands of times, and the last operand is enough to tell them apart."""
        return hash(self.operands[-1])


Param: TypeAlias = Stored | Fixed | Derived
