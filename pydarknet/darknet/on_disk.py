"""Weights whose large arrays are read from their file only when they are needed.

A back end reads each array once, to pack it. Keeping the unpacked arrays of a large model too would waste memory.
"""

import os
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from pydarknet.errors import DarknetError
from pydarknet.graph.budget import stays_on_disk
from pydarknet.graph.params import Weights
from pydarknet.support.arrays import FloatArray

_LARGE_ARRAY = 1 << 15


def leave_on_disk(weights: Weights, offsets: Mapping[str, int], file: BinaryIO) -> Weights:
    """Return weights that read their large arrays from `file` on demand. A small model is returned unchanged.

    `offsets` gives the position of each array that needs no conversion. The file may be renamed or deleted afterwards.
    """
    if stays_on_disk(sum(array.nbytes for array in weights.values())):
        return _LazyWeights(weights, offsets, file)
    return weights


class _LazyWeights(Mapping[str, FloatArray]):
    def __init__(self, weights: Weights, offsets: Mapping[str, int], file: BinaryIO) -> None:
        self._name = file.name
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._version = self._current_version()
        self._entries: dict[str, FloatArray | tuple[int, tuple[int, ...]]] = {
            name: (offsets[name], array.shape) if name in offsets and array.nbytes > _LARGE_ARRAY else array
            for name, array in weights.items()
        }

    def __getitem__(self, name: str) -> FloatArray:
        entry = self._entries[name]
        if not isinstance(entry, tuple):
            return entry
        array = np.empty(entry[1], "<f4")
        done = 0
        while count := os.preadv(self._descriptor, [array.data.cast("B")[done:]], entry[0] + done):
            done += count
        if done != array.nbytes or self._current_version() != self._version:
            raise DarknetError(f"{self._name}: This file was overwritten after it was loaded. Load the model again.")
        return array

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ({**self},)
