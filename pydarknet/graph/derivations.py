"""The functions by which a layer derives the parameters that it uses from those that the weights file stores."""

import numpy as np

from pydarknet.graph.params import BATCH_NORM_EPSILON
from pydarknet.support.arrays import FloatArray


def binarize(weights: FloatArray) -> FloatArray:
    magnitude = np.abs(weights).mean(axis=(1, 2, 3), keepdims=True)
    return np.where(weights > 0, magnitude, -magnitude)


def filters_first(weights: FloatArray) -> FloatArray:
    return weights.reshape(-1, len(weights)).T


def mirror(weights: FloatArray) -> FloatArray:
    return weights[:, :, ::-1, ::-1].swapaxes(0, 1)


def relu_shares(weights: FloatArray) -> FloatArray:
    return _shares(np.maximum(weights, 0.001))


def softmax_shares(weights: FloatArray) -> FloatArray:
    return _shares(np.exp(weights - weights.max(axis=0)))


def norm_gain(scale: FloatArray, variance: FloatArray) -> FloatArray:
    return scale / np.sqrt(variance.astype(np.float64) + BATCH_NORM_EPSILON)


def scale_filters(weights: FloatArray, gain: FloatArray) -> FloatArray:
    return weights * gain[:, None, None, None]


def shift_bias(bias: FloatArray, mean: FloatArray, gain: FloatArray, shift: FloatArray) -> FloatArray:
    return (bias.astype(np.float64) - mean) * gain + shift


def _shares(weights: FloatArray) -> FloatArray:
    return weights / (1e-4 + weights.sum(axis=0))
