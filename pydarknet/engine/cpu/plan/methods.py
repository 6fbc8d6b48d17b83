"""The ways in which a dense convolution can run."""

from collections.abc import Hashable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.datatypes import FLOAT32, DataType
from pydarknet.engine.cpu.kernels.cook_toom import Scheme
from pydarknet.graph.ops import Conv


class Method(NamedTuple):
    data_type: DataType = FLOAT32
    scheme: Scheme | None = None
    """The Winograd scheme, or None for a direct convolution."""

    def depth(self, op: Conv) -> int:
        """Return the number of terms in one sum of products."""
        return op.weights.shape[1] * (1 if self.scheme else op.window.taps)

    def words(self, op: Conv) -> int:
        return self.depth(op) // self.data_type.per_word

    @property
    def points(self) -> int:
        """The number of vectors, each of `depth` values, that one filter is packed into."""
        return self.scheme.distinct**2 if self.scheme else 1

    def filter_floats(self, op: Conv) -> int:
        """Return the size of one packed filter, in floats."""
        return self.points * (self.words(op) + self.data_type.trailer)


def key_of(op: Conv) -> Hashable:
    return op.weights, op.window
