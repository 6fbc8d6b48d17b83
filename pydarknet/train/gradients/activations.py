"""The forward and backward pass of Darknet's activations."""

from collections.abc import Callable

import numpy as np

from pydarknet.graph import ops
from pydarknet.graph.numpy_ops import ACTIVATIONS
from pydarknet.graph.shapes import Shape
from pydarknet.support.arrays import FloatArray
from pydarknet.train.gradients.context import ForwardResult, PassContext
from pydarknet.train.jit import jit


def _logistic(x: FloatArray) -> FloatArray:
    return ACTIVATIONS["logistic"](x)


def _mish_derivative(x: FloatArray, _: FloatArray) -> FloatArray:
    gate = np.tanh(np.log1p(np.exp(x)))
    return gate + x * (1 - gate**2) * _logistic(x)


def _gelu_derivative(x: FloatArray, _: FloatArray) -> FloatArray:
    gate = np.tanh(0.797885 * x + 0.035677 * x**3)
    return (1 + gate + x * (1 - gate**2) * (0.797885 + 3 * 0.035677 * x**2)) / 2


_DERIVATIVES: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "logistic": lambda _, y: y * (1 - y),
    "tanh": lambda _, y: 1 - y**2,
    "loggy": lambda _, y: (1 - y**2) / 2,
    "relu6": lambda x, _: (x > 0) & (x < 6),
    "hardtan": lambda x, _: np.abs(x) < 1,
    "ramp": lambda x, _: (x > 0) + 0.1,
    "elu": lambda x, y: np.where(x >= 0, 1, y + 1),
    "selu": lambda x, y: np.where(x >= 0, 1.0507, y + 1.0507 * 1.6732),
    "gelu": _gelu_derivative,
    "swish": lambda x, y: y + _logistic(x) * (1 - y),
    "mish": _mish_derivative,
    "hard_mish": lambda x, _: np.where(x > 0, 1, np.where(x > -2, x + 1, 0)),
    "plse": lambda x, _: np.where(np.abs(x) > 4, 0.01, 0.125),
    "lhtan": lambda x, _: np.where((x < 0) | (x > 1), 0.001, 1),
    "stair": lambda x, _: np.floor(x) % 2,
}
"""The derivative of each activation, as a function of its input and its output."""


LEAKY_SLOPES = {"relu": 0.0, "leaky": 0.1, "relie": 0.01}
"""The slope below 0 of each activation that is otherwise the identity."""


def activation(op: ops.Activation, inputs: list[FloatArray], shape: Shape, context: PassContext) -> ForwardResult:
    x = inputs[0]
    if op.name not in LEAKY_SLOPES:
        y = ACTIVATIONS[op.name](x)
        return y, lambda dy: [(dy * _DERIVATIVES[op.name](x, y)).astype(x.dtype, copy=False)]

    def gated(values: FloatArray, signs: FloatArray) -> FloatArray:
        out = np.empty(values.shape, values.dtype)
        _leaky(values.ravel(), signs.ravel(), values.dtype.type(LEAKY_SLOPES[op.name]), out.ravel())
        return out

    leaked = gated(x, x)
    return leaked, lambda dy: [gated(dy, leaked)]


@jit
def _leaky(values: FloatArray, signs: FloatArray, slope: float, out: FloatArray) -> None:
    """Copy `values`, and multiply them by `slope` where `signs` is not above 0. Both passes use this."""
    for k in range(len(values)):
        out[k] = values[k] if signs[k] > 0 else values[k] * slope
