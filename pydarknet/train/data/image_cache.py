"""Loads training images. A large photograph is decoded once, and kept at the size that training needs."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pydarknet.media.images import load_image, upright_size
from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import Image, Size
from pydarknet.support.system import memory_limit

_DETAIL = 2  # times the network's size, because augmentation zooms in
_WORTH_SHRINKING = 0.6
_MEMORY_SHARE = 0.25


class ImageCache:
    """An image is the same whether or not it fits in the cache, so a run's result does not depend on the memory."""

    def __init__(self, paths: Sequence[Path], network_size: Size, channels: int) -> None:
        self._paths = paths
        self._network_size = network_size
        self._channels = channels
        self._kept: dict[int, Image] = {}
        self._free_bytes = _MEMORY_SHARE * memory_limit()
        self._lock = threading.Lock()

    def load(self, index: int) -> Image:
        if index in self._kept:
            return self._kept[index]
        size = self._needed_size(self._paths[index])
        image = load_image(self._paths[index], self._channels, at_least=size)
        if size is None:
            return image
        image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8).reshape(*size[::-1], -1)
        with self._lock:  # nothing is evicted: in shuffled epochs, no image is needed sooner than another
            if index not in self._kept and image.nbytes <= self._free_bytes:
                self._free_bytes -= image.nbytes
                self._kept[index] = image
        return image

    def _needed_size(self, path: Path) -> Size | None:
        """Return None for an image that is used at its own size."""
        width, height = upright_size(path) or self._network_size
        scale = _DETAIL * max(self._network_size[0] / width, self._network_size[1] / height)
        return (round(width * scale), round(height * scale)) if scale < _WORTH_SHRINKING else None
