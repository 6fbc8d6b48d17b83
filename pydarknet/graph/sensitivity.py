"""Estimates, from the weights alone, how much error each convolution adds to the outputs if it is rounded to 8 bits.

Batch norm stores the mean and the spread that each channel had in training, so no calibration images are needed. A
forward pass over those statistics gives the size of each layer's rounding noise. A backward pass gives the gain from
each channel's noise to the outputs. Noise is taken to be independent, so the estimate is low: the errors measured on
trained models are several times as large.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pydarknet.graph import ops
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.numpy_ops import ACTIVATIONS
from pydarknet.graph.params import BATCH_NORM_EPSILON, Param, Weights

_PerChannel: TypeAlias = NDArray[Any]

_INPUT_LEVELS = 254
_WEIGHT_LEVELS = 127
_IMAGE_MEAN = 0.45
_IMAGE_VARIANCE = 0.06
_NUDGE = 0.01
_NORMAL_POINTS = np.linspace(-3, 3, 25)
_NORMAL_SHARES = np.exp(-(_NORMAL_POINTS**2) / 2) / np.exp(-(_NORMAL_POINTS**2) / 2).sum()


class _Statistics(NamedTuple):
    mean: _PerChannel
    variance: _PerChannel
    input_gains: Callable[[_PerChannel], Sequence[_PerChannel]]
    """A function from the gains of this tensor's noise to those of its inputs' noise."""
    noise: _PerChannel | None = None
    """The variance that rounding adds."""

    @property
    def power(self) -> _PerChannel:
        return self.mean**2 + self.variance


def squared_errors(graph: Graph, weights: Weights) -> dict[Param, float]:
    """Return each dense convolution's share of the outputs' squared relative error. `graph` must not be fused."""
    nodes = graph.nodes
    with np.errstate(all="ignore"):
        tensors: list[_Statistics] = []
        norms = {node.inputs[0]: node.op for node in nodes if isinstance(node.op, ops.BatchNorm)}
        for position, node in enumerate(nodes):
            tensor = _tensor(node, [tensors[source] for source in node.inputs], weights)
            if isinstance(node.op, ops.Conv) and node.op.groups > 1 and position in norms:
                tensor = _with_correlation(tensor, norms[position], weights)
            tensors.append(tensor)
        outputs = [*_before_squashing(graph, graph.outputs)]
        total_power = sum(tensors[output].power.sum() * nodes[output].shape.pixels for output in outputs)
        gains = [np.zeros(node.shape.channels) for node in nodes]
        for output in outputs:
            gains[output] += nodes[output].shape.pixels / total_power
        errors = {}
        for node, tensor, gain in reversed([*zip(nodes, tensors, gains, strict=True)]):
            for source, input_gain in zip(node.inputs, tensor.input_gains(gain), strict=False):
                gains[source] += input_gain
            if isinstance(node.op, ops.Conv) and tensor.noise is not None:
                errors[node.op.weights] = float(np.nan_to_num((tensor.noise * gain).sum(), nan=np.inf))
    return errors


def _before_squashing(graph: Graph, positions: Sequence[int]) -> list[int]:
    """A yolo layer or a softmax would hide most of an error, so it is measured at their inputs."""
    found = []
    for position in positions:
        node = graph.nodes[position]
        is_squashed = isinstance(node.op, ops.Sink | ops.Yolo | ops.Softmax)
        found += _before_squashing(graph, node.inputs) if is_squashed else [position]
    return found


def _tensor(node: Node, inputs: list[_Statistics], weights: Weights) -> _Statistics:
    count = node.shape.channels
    if not inputs:
        return _Statistics(np.full(count, _IMAGE_MEAN), np.full(count, _IMAGE_VARIANCE), lambda _: ())
    x = inputs[0]
    match node.op:
        case ops.Conv():
            return _convolved(node.op, x, weights)
        case ops.BatchNorm(scale, _, variance, bias):
            factor = scale.value(weights).astype(np.float64) ** 2 / (variance.value(weights) + BATCH_NORM_EPSILON)
            return _Statistics(
                bias.value(weights), factor * np.abs(variance.value(weights)), lambda gain: [gain * factor]
            )
        case ops.Activation(name):
            return _activated(name, x)
        case ops.Binary("add") if len(inputs[1].mean) == count:
            return _Statistics(x.mean + inputs[1].mean, x.variance + inputs[1].variance, lambda gain: [gain, gain])
        case ops.Concat():
            ends = np.cumsum([len(each.mean) for each in inputs])[:-1]
            means = np.concatenate([each.mean for each in inputs])
            return _Statistics(
                means, np.concatenate([each.variance for each in inputs]), lambda gain: np.split(gain, ends)
            )
    # Any other op is taken to pass channels through unchanged.
    first = node.op.start[0] if isinstance(node.op, ops.Slice) else 0
    channels = (first + np.arange(count)) % len(x.mean)
    return _Statistics(x.mean[channels], x.variance[channels], lambda gain: [np.bincount(channels, gain, len(x.mean))])


def _with_correlation(tensor: _Statistics, norm: ops.BatchNorm, weights: Weights) -> _Statistics:
    """A depthwise filter has too few terms to average noise out, so it amplifies noise as much as it does its input."""
    excess = np.maximum(norm.variance.value(weights) / (tensor.variance + BATCH_NORM_EPSILON), 1)
    return tensor._replace(input_gains=lambda gain: tensor.input_gains(gain * excess))


def _convolved(conv: ops.Conv, x: _Statistics, weights: Weights) -> _Statistics:
    """einsum is used because it does not start BLAS's threads, which would keep spinning afterwards."""
    depth = conv.weights.shape[1]
    filters = conv.weights.value(weights).reshape(conv.groups, -1, depth, conv.window.taps)
    energy = np.einsum("gfct,gfct->gfc", filters, filters)

    def applied(matrices: NDArray[np.floating], values: _PerChannel) -> _PerChannel:
        return np.einsum("gfc,gc->gf", matrices, values.reshape(conv.groups, depth)).ravel()

    def input_gains(gain: _PerChannel) -> list[_PerChannel]:
        return [np.einsum("gfc,gf->gc", energy, gain.reshape(conv.groups, -1)).ravel()]

    mean = applied(np.einsum("gfct->gfc", filters), x.mean) + conv.bias.value(weights)
    output = _Statistics(mean, applied(energy, x.variance), input_gains)
    if conv.groups > 1:
        return output
    # All channels of a pixel share one scale, so one large channel makes the others coarse.
    spread = np.sqrt(x.variance)
    input_step = (max((x.mean + 2 * spread).max(), 0) - min((x.mean - spread).min(), 0)) / _INPUT_LEVELS
    weight_step = np.maximum(filters[0].max(axis=(1, 2)), -filters[0].min(axis=(1, 2))) / _WEIGHT_LEVELS
    squared_steps = input_step**2 * energy[0].sum(axis=1) + weight_step**2 * x.power.sum() * conv.window.taps
    return output._replace(noise=squared_steps / 12)


def _activated(name: str, x: _Statistics) -> _Statistics:
    samples = (x.mean[:, None] + np.sqrt(x.variance)[:, None] * _NORMAL_POINTS).astype(np.float32)
    values = ACTIVATIONS[name](samples)
    slopes = (ACTIVATIONS[name](samples + _NUDGE) - values) / _NUDGE
    mean = (values * _NORMAL_SHARES).sum(axis=1)
    variance = ((values - mean[:, None]) ** 2 * _NORMAL_SHARES).sum(axis=1)
    return _Statistics(mean, variance, lambda gain: [gain * (slopes**2 * _NORMAL_SHARES).sum(axis=1)])
