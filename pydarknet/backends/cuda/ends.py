"""A detector's traffic with the GPU: pictures go up as bytes, and only candidate boxes come down."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.backends import Search
from pydarknet.backends.candidates import USUAL_CANDIDATES
from pydarknet.backends.cuda.device import Buffer, Device, DeviceArray
from pydarknet.backends.cuda.kernels.detection import Frame, Ranks, decode, resample
from pydarknet.backends.cuda.kernels.layout import Map
from pydarknet.backends.cuda.tables import Tables
from pydarknet.backends.picture import Picture, Sampling
from pydarknet.kernels.resize import BARS
from pydarknet.kernels.yolo import COLUMNS


class Feeder:
    def __init__(self, device: Device) -> None:
        self._device, self._bytes = device, Buffer(device, np.uint8)
        self._taps = WeakKeyDictionary[Sampling, list[DeviceArray]]()

    def feed(self, pictures: Sequence[Picture], arena: DeviceArray, batch: Map) -> None:
        """Resize each picture into its image of `batch`."""
        device, target = self._device, batch._replace(images=1)
        for pixels, sampling in pictures:
            rows, columns = sampling.rows, sampling.columns
            if sampling not in self._taps:
                tables = (rows.offsets, columns.offsets), (rows.weights, columns.weights)
                self._taps[sampling] = [device.upload(np.concatenate(both_axes)) for both_axes in tables]
            image = device.upload(pixels, self._bytes.take(pixels.size))
            frame = Frame(rows.start, columns.start, len(rows.offsets), len(columns.offsets))
            arguments = image, *self._taps[sampling], frame, np.float32(BARS), target
            device.run(device.spread(resample(), target.size, *arguments), arena)
            target = target._replace(start=target.start + target.pixels * target.pitch)


class Collector:
    def __init__(self, device: Device, tables: Tables) -> None:
        self._device, self._tables, self._capacity = device, tables, USUAL_CANDIDATES
        self._rows, self._order = Buffer(device, np.float32), Buffer(device, np.int64)
        self._tally = Buffer(device, np.int64)

    def collect(self, search: Search, arena: DeviceArray, outputs: Sequence[Map]) -> list[FloatArray]:
        """Each image's candidates in Darknet's order, or a row of NaN if its outputs hold a NaN."""
        device, images = self._device, outputs[0].images
        *firsts, per_image = accumulate((output.size // images for output in outputs), initial=0)
        while True:
            rows, order = self._rows.take(self._capacity * COLUMNS), self._order.take(self._capacity)
            tally = device.upload(np.zeros(1 + images, np.int64), self._tally.take(1 + images))
            for head, output, first in zip(search.heads, outputs, firsts, strict=True):
                kernel, anchors = decode(head.gaussian, head.new_coords, head.point), head.relative_anchors(search.size)
                sides = self._tables.get(anchors, np.array(anchors, np.float32).flatten)
                arguments = sides, output, Ranks(first, per_image), np.float32(search.threshold), rows, order, tally
                device.run(device.spread(kernel, output.size, *arguments), arena)
            count, *has_nan = device.download(tally).tolist()
            if count <= self._capacity:
                break
            self._capacity = 2 * count

        found, ranks = np.empty((0, COLUMNS), np.float32), np.empty(0, np.int64)
        if count:
            found, ranks = device.download(rows[: count * COLUMNS]).reshape(-1, COLUMNS), device.download(order[:count])
        in_order = np.argsort(ranks)  # threads append in any order
        spans = pairwise(np.searchsorted(ranks[in_order], np.arange(images + 1) * per_image))
        broken = np.full((1, COLUMNS), np.nan, np.float32)
        return [
            broken if nan else found[in_order[start:stop]] for nan, (start, stop) in zip(has_nan, spans, strict=True)
        ]
