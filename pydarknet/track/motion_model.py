"""A Kalman filter for moving boxes. Time is in seconds and noise is relative to a box's size."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from pydarknet.support.arrays import FloatArray, IntArray

Vectors = NDArray[np.float64]

# These are standard deviations. Lengths are in box sizes, and sizes are compared by their logarithms.
_POSITION_NOISE = 0.14
_SIZE_NOISE = 0.33
_ACCELERATION = 0.6  # the change of speed in one second
_ACCELERATION_PER_SPEED = 0.3  # perspective makes an object speed up in proportion to its speed
_SIZE_DRIFT = 0.15  # in one second
_GROWTH_PER_TRAVEL = 0.35  # perspective also changes its size as it moves
_FIRST_SPEED = 3.0


@dataclass
class Estimates:
    """The state of every track, as parallel arrays. Each has a column for x and a column for y."""

    centre: Vectors
    velocity: Vectors
    log_size: Vectors
    centre_variance: Vectors
    covariance: Vectors
    velocity_variance: Vectors
    size_variance: Vectors

    @classmethod
    def first_seen(cls, xyxy: FloatArray) -> "Estimates":
        centre, log_size = _measure(xyxy)
        scale = _scale(log_size)
        velocity_variance = (_FIRST_SPEED * scale) ** 2
        centre_variance = (_POSITION_NOISE * scale) ** 2
        zeros = np.zeros_like(centre)
        return cls(centre, zeros.copy(), log_size, centre_variance, zeros, velocity_variance, zeros + _SIZE_NOISE**2)

    def __getitem__(self, chosen: IntArray) -> "Estimates":
        return Estimates(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def joined(self, other: "Estimates") -> "Estimates":
        return Estimates(*(np.vstack([getattr(part, each.name) for part in (self, other)]) for each in fields(self)))

    def predict(self, seconds: float) -> None:
        speed = np.hypot(*self.velocity.T)[:, None]
        noise = ((_ACCELERATION * _scale(self.log_size)) ** 2 + (_ACCELERATION_PER_SPEED * speed) ** 2) * seconds
        self.centre += self.velocity * seconds
        self.centre_variance += seconds * (2 * self.covariance + seconds * (self.velocity_variance + noise / 3))
        self.covariance += seconds * (self.velocity_variance + noise / 2)
        self.velocity_variance += noise
        travel = seconds * np.sqrt(speed**2 + self.velocity_variance / 4) / _scale(self.log_size)
        self.size_variance += _SIZE_DRIFT**2 * seconds + (_GROWTH_PER_TRAVEL * travel) ** 2

    def compare(self, xyxy: FloatArray) -> tuple[Vectors, Vectors]:
        """Return the negative log-likelihood of each box for each track, in two parts: misfit and uncertainty."""
        centre, log_size = _measure(xyxy)
        noise = (_POSITION_NOISE * _scale(self.log_size)) ** 2
        variance = self.centre_variance + noise
        distance = ((centre - self.centre[:, None]) ** 2 / variance[:, None]).sum(axis=2)
        change = ((log_size - self.log_size[:, None]) ** 2 / (self.size_variance + _SIZE_NOISE**2)[:, None]).sum(axis=2)
        uncertainty = np.log(variance / noise).sum(axis=1)[:, None]
        return (distance + change) / 2, uncertainty / 2

    def correct(self, tracks: IntArray, xyxy: FloatArray) -> None:
        centre, log_size = _measure(xyxy)
        variance = self.centre_variance[tracks] + (_POSITION_NOISE * _scale(log_size)) ** 2
        centre_gain = self.centre_variance[tracks] / variance
        velocity_gain = self.covariance[tracks] / variance
        error = centre - self.centre[tracks]
        self.centre[tracks] += centre_gain * error
        self.velocity[tracks] += velocity_gain * error
        self.velocity_variance[tracks] -= velocity_gain * self.covariance[tracks]
        self.centre_variance[tracks] *= 1 - centre_gain
        self.covariance[tracks] *= 1 - centre_gain
        size_gain = self.size_variance[tracks] / (self.size_variance[tracks] + _SIZE_NOISE**2)
        self.log_size[tracks] += size_gain * (log_size - self.log_size[tracks])
        self.size_variance[tracks] *= 1 - size_gain


def _measure(xyxy: FloatArray) -> tuple[Vectors, Vectors]:
    """Return each box's centre, and the logarithms of its width and height."""
    corners = xyxy.astype(np.float64)
    return (corners[:, :2] + corners[:, 2:]) / 2, np.log(corners[:, 2:] - corners[:, :2])


def _scale(log_size: Vectors) -> Vectors:
    return np.exp(log_size.mean(axis=1, keepdims=True)).repeat(2, axis=1)
