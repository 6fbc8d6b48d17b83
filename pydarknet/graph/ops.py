"""The ops and their shape rules. Every op processes each image of a batch independently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pydarknet.graph.params import Param
from pydarknet.graph.shapes import Pair, Shape, Triple, Window
from pydarknet.support.arrays import FloatArray


class Op:
    """The base class of ops. By default, the output has the shape of the first input."""

    def output(self, inputs: list[Shape]) -> Shape:
        return inputs[0]


@dataclass(frozen=True)
class _Shaped(Op):
    shape: Shape

    def output(self, inputs: list[Shape]) -> Shape:
        return self.shape


@dataclass(frozen=True)
class Input(_Shaped):
    """The tensor that the caller supplies."""


@dataclass(frozen=True)
class Sink(Op):
    """An op that writes to the caller's memory, and has no tensor of its own."""

    index: int
    """The index of the graph output that it writes."""


@dataclass(frozen=True)
class Constant(Op):
    """A parameter of shape (channels, height, width), the same for every image."""

    param: Param

    def output(self, inputs: list[Shape]) -> Shape:
        return Shape(*self.param.shape)


@dataclass(frozen=True)
class Conv(Op):
    """Computes activation(cross-correlation + bias), plus the second input if there is one.

    Lowering makes a `Conv` with one input and a linear activation. The fusing pass adds an activation and a residual.
    """

    weights: Param
    """Its shape is (filters, channels / groups, height, width)."""
    bias: Param
    window: Window
    groups: int = 1
    activation: str = "linear"

    def output(self, inputs: list[Shape]) -> Shape:
        return self.window.slide(inputs[0], self.weights.shape[0])


@dataclass(frozen=True)
class Local(Op):
    """A convolution with its own weights and bias at every position."""

    weights: Param
    """Its shape is (positions, filters, channels, height, width)."""
    bias: Param
    window: Window

    def output(self, inputs: list[Shape]) -> Shape:
        return self.window.slide(inputs[0], self.weights.shape[1])


@dataclass(frozen=True)
class BatchNorm(Op):
    scale: Param
    mean: Param
    variance: Param
    bias: Param


@dataclass(frozen=True)
class Activation(Op):
    """An elementwise function, by its Darknet name."""

    name: str


@dataclass(frozen=True)
class Affine(Op):
    scale: float
    shift: float = 0.0


@dataclass(frozen=True)
class Dropout(Op):
    """Dropout appears only in graphs that are lowered for training."""

    probability: float


@dataclass(frozen=True)
class Normalize(Op):
    """Divides each pixel by a sum over its channels."""

    kind: Literal["relu", "exp", "shifted_exp", "l2"]


@dataclass(frozen=True)
class ResponseNorm(Op):
    """Local response normalisation over `size` neighbouring channels."""

    size: int
    alpha: float
    beta: float
    kappa: float


@dataclass(frozen=True)
class Softmax(Op):
    """Softmax over each run of channels."""

    runs: tuple[int, ...]


@dataclass(frozen=True)
class Pool(Op):
    """The maximum or mean of the cells of each window that lie inside the map."""

    kind: Literal["max", "mean"]
    window: Window

    def output(self, inputs: list[Shape]) -> Shape:
        return self.window.slide(inputs[0], inputs[0].channels)


@dataclass(frozen=True)
class Upsample(Op):
    """Repeats each pixel `stride` times along both axes."""

    stride: int

    def output(self, inputs: list[Shape]) -> Shape:
        channels, height, width = inputs[0]
        return Shape(channels, height * self.stride, width * self.stride)


@dataclass(frozen=True)
class Binary(Op):
    """An elementwise sum or product. The second input is broadcast to the shape of the first."""

    kind: Literal["add", "multiply"]


@dataclass(frozen=True)
class Concat(Op):
    """Joins its inputs along the channels."""

    def output(self, inputs: list[Shape]) -> Shape:
        return inputs[0]._replace(channels=sum(shape.channels for shape in inputs))


@dataclass(frozen=True)
class _Strided(_Shaped):
    start: Triple = (0, 0, 0)
    step: Triple = (1, 1, 1)

    def cells(self, counts: Sequence[int]) -> tuple[slice, ...]:
        """Return the index of the smaller tensor within the larger one. `counts` is the shape of one smaller image."""
        spans = zip(self.start, self.step, counts, strict=True)
        return slice(None), *(slice(first, first + stride * count, stride) for first, stride, count in spans)


@dataclass(frozen=True)
class Slice(_Strided):
    """Selects `shape` cells, `step` apart, beginning at `start`."""


@dataclass(frozen=True)
class Embed(_Strided):
    """The inverse of `Slice`: it places the input's cells in a tensor that is otherwise filled with `fill`."""

    fill: float = 0.0


@dataclass(frozen=True)
class Rearrange(_Shaped):
    """Reshapes the input to `view`, permutes its axes, and reshapes the result to `shape`."""

    view: tuple[int, ...]
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Yolo(Op):
    """A yolo layer's activations. The channels are one run of `entries` for each anchor."""

    entries: int
    logistic: bool
    """Whether every entry but width and height goes through the logistic function."""
    centre: Pair
    """The indices of the x and y entries, which are then scaled about 0.5 by `scale_x_y`."""
    extent: Pair
    """The indices of the width and height entries."""
    scale_x_y: float

    def coefficients(self, channels: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return three values for each channel: 1 if the logistic function applies to it, its gain, and its shift."""
        entry = np.arange(channels) % self.entries
        is_centre = np.isin(entry, self.centre)
        squashed = self.logistic & ~np.isin(entry, self.extent)
        gain = np.where(is_centre, self.scale_x_y, 1)
        return squashed.astype(np.float32), gain.astype(np.float32), ((1 - gain) / 2).astype(np.float32)
