"""The first and last kernels of a detector: they resize an image, and decode a yolo layer into candidate boxes."""

from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from pydarknet.engine.cuda.device import DeviceArray, cuda, helper, kernel
from pydarknet.engine.cuda.kernels.activations import FOUR, ONE, Float, exp
from pydarknet.engine.cuda.kernels.layout import DeviceMap, at, locate, size_of, split
from pydarknet.graph.detection import CANDIDATE_COLUMNS, TO_CENTRE


class Coverage(NamedTuple):
    """The part of the network's input that an image covers."""

    top: int
    left: int
    height: int
    width: int


class Ranks(NamedTuple):
    """The first rank of a head in Darknet's order of candidates, and the number of ranks for all heads of one image."""

    first: int
    per_image: int


@helper
def _blend(image: DeviceArray, line: int, offsets: DeviceArray, weights: DeviceArray, tap: int) -> Float:
    left, right = float32(image[line + offsets[tap]]), float32(image[line + offsets[tap + 1]])
    return weights[tap] * (left / float32(255)) + weights[tap + 1] * (right / float32(255))


@kernel
def resample() -> Callable[..., None]:
    """Fill one image of the input.

    `offsets` and `weights` hold a pair for each row of `frame`, then for each column.
    """

    def run(
        arena: DeviceArray,
        image: DeviceArray,
        offsets: DeviceArray,
        weights: DeviceArray,
        frame: Coverage,
        fill: Float,
        target: DeviceMap,
    ) -> None:
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            y, x = split(pixel, target.width)
            y = y - frame.top
            x = x - frame.left
            value = fill
            if 0 <= y < frame.height and 0 <= x < frame.width:
                byte = 2 - channel if target.channels >= 3 and channel < 3 else channel  # BGR to RGB
                row, column = 2 * y, 2 * (frame.height + x)
                above = _blend(image, offsets[row] + byte, offsets, weights, column)
                below = _blend(image, offsets[row + 1] + byte, offsets, weights, column)
                value = weights[row] * above + weights[row + 1] * below
            arena[at(target, pixel) + channel] = value

    return run


@kernel
def decode(gaussian: bool, new_coords: bool, point: str) -> Callable[..., None]:
    """Append to `rows` each box and class that scores above `threshold`, and to `order` its rank.

    There is a thread for each value of the head's output, so that reads are contiguous. `tally[0]` counts the
    candidates, including those that do not fit. `tally[1 + image]` is set if that image's output contains NaN.
    """
    spacing = 2 if gaussian else 1  # a Gaussian head follows each coordinate with its uncertainty
    to_centre = float32(TO_CENTRE[point])

    def run(
        arena: DeviceArray,
        anchors: DeviceArray,
        head: DeviceMap,
        ranks: Ranks,
        threshold: Float,
        rows: DeviceArray,
        order: DeviceArray,
        tally: DeviceArray,
    ) -> None:
        entries = 2 * head.channels // anchors.size
        per_image = head.height * head.width * head.channels
        for index in range(cuda.grid(1), size_of(head), cuda.gridsize(1)):
            pixel, channel = split(index, head.channels)
            anchor, entry = split(channel, entries)
            box = at(head, pixel) + anchor * entries
            label = entry - 4 * spacing - 1
            value = arena[box + entry]
            objectness = arena[box + 4 * spacing]
            if value != value:
                tally[1 + index // per_image] = 1
            if label < 0 or not objectness > threshold:
                continue
            score = objectness * value
            if gaussian:
                score *= ONE - (arena[box + 1] + arena[box + 3] + arena[box + 5] + arena[box + 7]) / FOUR
            if not score > threshold:
                continue
            slot = cuda.atomic.add(tally, 0, 1)
            if slot >= order.size:
                continue
            image, y, x = locate(head, pixel)
            order[slot] = image * (ranks.per_image - per_image) + ranks.first + index
            row = slot * CANDIDATE_COLUMNS
            rows[row] = float32(label)
            rows[row + 1] = score
            for axis in range(2):
                cell, cells = (y, head.height) if axis else (x, head.width)
                side = arena[box + (2 + axis) * spacing]
                side = (FOUR * side * side if new_coords else exp(side)) * anchors[2 * anchor + axis]
                rows[row + 2 + axis] = (float32(cell) + arena[box + axis * spacing]) / float32(cells) + to_centre * side
                rows[row + 4 + axis] = side

    return run
