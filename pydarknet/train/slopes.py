"""The derivatives of Darknet's activations."""

from collections.abc import Callable

import numpy as np

from pydarknet.graph.numpy_ops import ACTIVATIONS
from pydarknet.support.arrays import FloatArray


def _logistic(x: FloatArray) -> FloatArray:
    return ACTIVATIONS["logistic"](x)


def _mish_slope(x: FloatArray, _: FloatArray) -> FloatArray:
    gate = np.tanh(np.log1p(np.exp(x)))
    return gate + x * (1 - gate**2) * _logistic(x)


def _gelu_slope(x: FloatArray, _: FloatArray) -> FloatArray:
    gate = np.tanh(0.797885 * x + 0.035677 * x**3)
    return (1 + gate + x * (1 - gate**2) * (0.797885 + 3 * 0.035677 * x**2)) / 2


SLOPES: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "logistic": lambda _, y: y * (1 - y),
    "tanh": lambda _, y: 1 - y**2,
    "loggy": lambda _, y: (1 - y**2) / 2,
    "relu6": lambda x, _: (x > 0) & (x < 6),
    "hardtan": lambda x, _: np.abs(x) < 1,
    "ramp": lambda x, _: (x > 0) + 0.1,
    "elu": lambda x, y: np.where(x >= 0, 1, y + 1),
    "selu": lambda x, y: np.where(x >= 0, 1.0507, y + 1.0507 * 1.6732),
    "gelu": _gelu_slope,
    "swish": lambda x, y: y + _logistic(x) * (1 - y),
    "mish": _mish_slope,
    "hard_mish": lambda x, _: np.where(x > 0, 1, np.where(x > -2, x + 1, 0)),
    "plse": lambda x, _: np.where(np.abs(x) > 4, 0.01, 0.125),
    "lhtan": lambda x, _: np.where((x < 0) | (x > 1), 0.001, 1),
    "stair": lambda x, _: np.floor(x) % 2,
}
"""Each activation's derivative, from its input and output."""
