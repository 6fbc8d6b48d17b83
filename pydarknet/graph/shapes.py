"""The sizes of tensors, and how windows move over them."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Pair: TypeAlias = tuple[int, int]
"""A value for the rows, and a value for the columns."""


Triple: TypeAlias = tuple[int, int, int]
"""A value each for the channels, the rows and the columns."""


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.pixels

    def __str__(self) -> str:
        """Put the width first, as Darknet does."""
        return f"{self.width}x{self.height}x{self.channels}"


class Sweep(NamedTuple):
    """A window as the plain integers that kernels take: its size, stride, top and left padding, and dilation."""

    height: int
    width: int
    down: int
    across: int
    top: int
    left: int
    dilation: int


@dataclass(frozen=True)
class Window:
    """The geometry of a convolution or pool."""

    size: Pair
    stride: Pair = (1, 1)
    before: Pair = (0, 0)
    """The padding above and to the left."""
    after: Pair = (0, 0)
    dilation: int = 1

    def slide(self, source: Shape, channels: int) -> Shape:
        """Return the shape of the output when the window slides over `source`."""
        return Shape(channels, self._positions(0, source.height), self._positions(1, source.width))

    def _positions(self, axis: int, length: int) -> int:
        return (length + self.before[axis] + self.after[axis] - self.reach(axis)) // self.stride[axis] + 1

    def reach(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation + 1

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def sweep(self) -> Sweep:
        return Sweep(*self.size, *self.stride, *self.before, self.dilation)
