"""The activations that kernels apply in registers, and the arguments of a convolution's last step."""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.simd import ROUNDER, Block, Floats, inline, maximum, minimum, power_of_two


class Finish(NamedTuple):
    """A convolution's epilogue: what it adds to its sums, before and after the activation."""

    bias: Floats
    residual: Floats
    """A map to add after the activation."""
    pitch: int
    """The residual's pitch, or 0 if there is no residual."""


@inline
def exp(x: Block, limit: float) -> Block:
    """Return e to the power min(x, limit), with an error under 3e-7.

    It is computed as a power of two times a polynomial in the remainder.
    """
    x = maximum(-87.0, minimum(limit, x))
    rounded = x * 1.442695041 + ROUNDER
    r = x - (rounded - ROUNDER) * 0.6931471806
    polynomial = ((((r * 0.0083125 + 0.0418901) * r + 0.1666711) * r + 0.4999923) * r + 1.0) * r + 1.0
    return polynomial * power_of_two(rounded)


@inline
def linear(x: Block) -> Block:
    return x


@inline
def leaky(x: Block) -> Block:
    return maximum(x * 0.1, x)


@inline
def relu(x: Block) -> Block:
    return maximum(0.0, x)


@inline
def relu6(x: Block) -> Block:
    return minimum(6.0, maximum(0.0, x))


@inline
def logistic(x: Block) -> Block:
    e = exp(x, 20.0)
    return e / (e + 1.0)


@inline
def swish(x: Block) -> Block:
    return x * logistic(x)


@inline
def mish(x: Block) -> Block:
    """x tanh(ln(1 + e^x)) is x n / (n + 2), where n = e^x (e^x + 2)."""
    e = exp(x, 20.0)
    n = e * (e + 2.0)
    return x * (n / (n + 2.0))


ACTIVATIONS: dict[str, Callable[[Block], Block]] = {
    function.__name__: function for function in (linear, leaky, relu, relu6, logistic, swish, mish)
}
