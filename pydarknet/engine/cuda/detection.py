"""Resizing and box decoding on the GPU. Images are uploaded as bytes, and only candidate boxes are downloaded."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from pydarknet.engine.cuda.device import Buffer, Device, DeviceArray
from pydarknet.engine.cuda.kernels.detection import Coverage, Ranks, decode, resample
from pydarknet.engine.cuda.kernels.layout import DeviceMap
from pydarknet.engine.cuda.tables import Tables
from pydarknet.engine.image_input import ImageInput, Sampling
from pydarknet.graph.detection import CANDIDATE_COLUMNS, LETTERBOX_FILL, USUAL_CANDIDATES, BoxCoding
from pydarknet.support.arrays import FloatArray


class Resizer:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._bytes = Buffer(device, np.uint8)
        self._taps = WeakKeyDictionary[Sampling, list[DeviceArray]]()

    def resize(self, images: Sequence[ImageInput], arena: DeviceArray, batch: DeviceMap) -> None:
        """Resize each image into its place in `batch`."""
        device = self._device
        target = batch._replace(images=1)
        for pixels, sampling in images:
            rows, columns = sampling.rows, sampling.columns
            if sampling not in self._taps:
                tables = (rows.offsets, columns.offsets), (rows.weights, columns.weights)
                self._taps[sampling] = [device.upload(np.concatenate(both_axes)) for both_axes in tables]
            uploaded = device.upload(pixels, self._bytes.take(pixels.size))
            frame = Coverage(rows.start, columns.start, len(rows.offsets), len(columns.offsets))
            arguments = uploaded, *self._taps[sampling], frame, np.float32(LETTERBOX_FILL), target
            device.run(device.spread(resample(), target.size, *arguments), arena)
            target = target._replace(start=target.start + target.pixels * target.pitch)


class Decoder:
    def __init__(self, device: Device, tables: Tables) -> None:
        self._device = device
        self._tables = tables
        self._capacity = USUAL_CANDIDATES
        self._rows = Buffer(device, np.float32)
        self._order = Buffer(device, np.int64)
        self._tally = Buffer(device, np.int64)

    def decode(
        self, codings: Sequence[BoxCoding], threshold: float, arena: DeviceArray, outputs: Sequence[DeviceMap]
    ) -> list[FloatArray]:
        """Return each image's candidates in Darknet's order, or one row of NaN if its outputs contain NaN."""
        device = self._device
        images = outputs[0].images
        sizes = [output.size // images for output in outputs]
        firsts = [0, *accumulate(sizes[:-1])]
        per_image = sum(sizes)
        while True:
            rows = self._rows.take(self._capacity * CANDIDATE_COLUMNS)
            order = self._order.take(self._capacity)
            tally = device.upload(np.zeros(1 + images, np.int64), self._tally.take(1 + images))
            for coding, output, first in zip(codings, outputs, firsts, strict=True):
                kernel = decode(coding.gaussian, coding.new_coords, coding.point)
                sides = self._tables.get(coding.anchors, np.array(coding.anchors, np.float32).flatten)
                arguments = sides, output, Ranks(first, per_image), np.float32(threshold), rows, order, tally
                device.run(device.spread(kernel, output.size, *arguments), arena)
            count, *has_nan = device.download(tally).tolist()
            if count <= self._capacity:
                break
            self._capacity = 2 * count

        found = np.empty((0, CANDIDATE_COLUMNS), np.float32)
        ranks = np.empty(0, np.int64)
        if count:
            found = device.download(rows[: count * CANDIDATE_COLUMNS]).reshape(-1, CANDIDATE_COLUMNS)
            ranks = device.download(order[:count])
        in_order = np.argsort(ranks)  # threads append in any order
        spans = pairwise(np.searchsorted(ranks[in_order], np.arange(images + 1) * per_image))
        broken = np.full((1, CANDIDATE_COLUMNS), np.nan, np.float32)
        return [
            broken if nan else found[in_order[start:stop]] for nan, (start, stop) in zip(has_nan, spans, strict=True)
        ]
