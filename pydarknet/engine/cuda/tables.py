"""The weights and other tables that kernels read, reordered and uploaded once for all of a model's programs."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydarknet.engine.cuda.device import Device, DeviceArray
from pydarknet.graph import ops
from pydarknet.graph.graph import Node
from pydarknet.graph.numpy_ops import evaluate
from pydarknet.graph.params import BATCH_NORM_EPSILON, Param, Weights
from pydarknet.graph.shapes import Shape


class Tables:
    def __init__(self, device: Device, weights: Weights) -> None:
        self._device = device
        self._weights = weights
        self._arrays: dict[Hashable, DeviceArray] = {}

    def get(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> DeviceArray:
        if key not in self._arrays:
            self._arrays[key] = self._device.upload(make())
        return self._arrays[key]

    def channels_last(self, param: Param) -> DeviceArray:
        """Return a bias or a constant, with its channels as the last axis."""
        return self.get(("last", param), lambda: np.moveaxis(param.value(self._weights), 0, -1))

    def filters(self, param: Param) -> DeviceArray:
        """Return (..., filter, channel, row, column) weights, reordered as (..., row, column, channel, filter)."""
        return self.get(("filters", param), lambda: np.moveaxis(param.value(self._weights), (-4, -3), (-1, -2)))

    def bounds(self, runs: tuple[int, ...]) -> DeviceArray:
        return self.get(("bounds", runs), lambda: np.cumsum([0, *runs], dtype=np.int64))

    def scaling(self, op: ops.Affine | ops.BatchNorm | ops.Yolo, channels: int) -> DeviceArray:
        """Return the op as a table for the `rescale` kernel."""

        def make() -> NDArray[Any]:
            table = np.zeros((channels, 3), np.float32)
            match op:
                case ops.Yolo():
                    table.T[...] = op.coefficients(channels)
                case ops.Affine():
                    table[:, 1:] = op.scale, op.shift
                case ops.BatchNorm():
                    table[:, 1] = op.scale.value(self._weights)
                    table[:, 1] /= np.sqrt(op.variance.value(self._weights) + BATCH_NORM_EPSILON)
                    table[:, 2] = op.bias.value(self._weights) - op.mean.value(self._weights) * table[:, 1]
            return table

        return self.get((op, channels), make)

    def origins(self, node: Node, source: Shape, pitch: int) -> DeviceArray:
        """Return the table with which the `gather` kernel runs an op that only moves data.

        The table is made by applying the op's NumPy definition to a tensor in which each cell holds its own offset.
        """

        def make() -> NDArray[Any]:
            channel, y, x = np.indices(source, np.int32, sparse=True)
            # Offsets count from 1, so that 0 can mean the fill. They are passed as the bits of floats, so they stay
            # exact.
            offsets = (1 + (y * source.width + x) * pitch + channel).astype(np.int32).view(np.float32)
            op = replace(node.op, fill=0.0) if isinstance(node.op, ops.Embed) else node.op
            moved = evaluate(replace(node, op=op), [offsets[None]], self._weights, 1)[0]
            return np.moveaxis(moved, 0, -1).view(np.int32) - 1

        return self.get((node.op, source, pitch), make)
