"""Darknet's activations, for one float32. All except `sign` pass NaN on, so that a broken model is noticed."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy import float32

from pydarknet.engine.cuda.device import helper

Float: TypeAlias = Any
ZERO = float32(0)
HALF = float32(0.5)
ONE = float32(1)
TWO = float32(2)
FOUR = float32(4)


@helper
def exp(x: Float) -> Float:
    """Return e to the power x. A GPU overflows to infinity, but `math.exp` would raise an error in the simulator."""
    return float32(math.inf) if x > float32(88.72) else math.exp(x)


@helper
def logistic(x: Float) -> Float:
    return ONE / (ONE + exp(-x))


@helper
def _clip(x: Float, low: Float, high: Float) -> Float:
    return low if x < low else high if x > high else x


def _mish(x: Float) -> Float:
    """tanh(log(1 + e)) is a ratio of polynomials in e."""
    if x > float32(20):
        return x
    e = math.exp(x)
    n = e * (e + TWO)
    return x * n / (n + TWO)


def _plse(x: Float) -> Float:
    if x < -FOUR:
        return float32(0.01) * (x + FOUR)
    return float32(0.01) * (x - FOUR) + ONE if x > FOUR else float32(0.125) * x + HALF


def _lhtan(x: Float) -> Float:
    inside = _clip(x, ZERO, ONE)
    return inside + float32(0.001) * (x - inside)


def _stair(x: Float) -> Float:
    step = x // TWO
    rise = x - TWO * step - ONE
    return step + rise if rise > ZERO else step


_FORMULAS: dict[str, Callable[[Float], Float]] = {
    "linear": lambda x: x,
    "tanh": lambda x: math.tanh(x),
    "relu": lambda x: ZERO if x < ZERO else x,
    "leaky": lambda x: float32(0.1) * x if x < ZERO else x,
    "relie": lambda x: float32(0.01) * x if x < ZERO else x,
    "relu6": lambda x: _clip(x, ZERO, float32(6)),
    "hardtan": lambda x: _clip(x, -ONE, ONE),
    "ramp": lambda x: (ZERO if x < ZERO else x) + float32(0.1) * x,
    "loggy": lambda x: TWO * logistic(x) - ONE,
    "elu": lambda x: math.expm1(x) if x < ZERO else x,
    "selu": lambda x: float32(1.0507) * (float32(1.6732) * math.expm1(x) if x < ZERO else x),
    "gelu": lambda x: HALF * x * (ONE + math.tanh(float32(0.797885) * x + float32(0.035677) * x * x * x)),
    "swish": lambda x: x * logistic(x),
    "mish": _mish,
    "hard_mish": lambda x: x if x > ZERO else ZERO if x <= -TWO else HALF * x * x + x,
    "plse": _plse,
    "lhtan": _lhtan,
    "stair": _stair,
    "sign": lambda x: ONE if x > ZERO else -ONE,
}
ACTIVATIONS = {"logistic": logistic} | {name: helper(formula) for name, formula in _FORMULAS.items()}
