"""Tensor layouts and index arithmetic for kernels."""

from typing import Any, NamedTuple, TypeVar

from pydarknet.engine.cuda.device import helper

_Number = TypeVar("_Number", bound=Any)


class DeviceMap(NamedTuple):
    """A batch of channels-last tensors in the arena, whose pixels lie `pitch` floats apart."""

    start: int
    images: int
    height: int
    width: int
    channels: int
    pitch: int

    @property
    def pixels(self) -> int:
        return self.images * self.height * self.width

    @property
    def size(self) -> int:
        return self.pixels * self.channels


@helper
def larger(a: _Number, b: _Number) -> _Number:
    """Return the larger value. Numba 0.68's own CUDA target cannot compile `max` or `min`."""
    return a if a > b else b


@helper
def smaller(a: _Number, b: _Number) -> _Number:
    return a if a < b else b


@helper
def pixels_of(tensor: DeviceMap) -> int:
    return tensor.images * tensor.height * tensor.width


@helper
def size_of(tensor: DeviceMap) -> int:
    return pixels_of(tensor) * tensor.channels


@helper
def split(index: int, count: int) -> tuple[int, int]:
    """Return `divmod(index, count)` with only one division, because a GPU divides in software."""
    quotient = index // count
    return quotient, index - quotient * count


@helper
def locate(tensor: DeviceMap, pixel: int) -> tuple[int, int, int]:
    """Return the image, row and column of a pixel, given its index in the whole batch."""
    line, x = split(pixel, tensor.width)
    image, y = split(line, tensor.height)
    return image, y, x


@helper
def at(tensor: DeviceMap, pixel: int) -> int:
    """Return the arena offset of a pixel's first channel."""
    return tensor.start + pixel * tensor.pitch


@helper
def at_cell(tensor: DeviceMap, image: int, y: int, x: int) -> int:
    return at(tensor, (image * tensor.height + y) * tensor.width + x)
