"""Resizing and box decoding on the device. Images are uploaded as bytes, and only candidate boxes are downloaded."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from pydarknet.engine.image_input import ImageInput, Sampling
from pydarknet.graph.detection import LETTERBOX_FILL, TO_CENTRE, BoxCoding
from pydarknet.support.arrays import FloatArray
from pydarknet.support.pytorch import download, torch, upload

Tensor = torch.Tensor


class TorchResizer:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._taps = WeakKeyDictionary[Sampling, list[Tensor]]()

    def resize(self, image: ImageInput) -> Tensor:
        """Return the network's input: (channels, height, width), RGB, with values from 0 to 1."""
        pixels, sampling = image
        _, width, channels = pixels.shape
        rows = sampling.rows
        columns = sampling.columns
        if sampling not in self._taps:
            tables = (
                rows.offsets // (width * channels),
                rows.weights / 255,
                columns.offsets // channels,
                columns.weights,
            )
            self._taps[sampling] = [upload(table, self._device) for table in tables]
        row_pairs, row_weights, column_pairs, column_weights = self._taps[sampling]
        corners = upload(pixels, self._device).permute(2, 0, 1)[:, row_pairs[:, :, None, None], column_pairs]
        planes = ((corners * row_weights[:, :, None, None]).sum(2) * column_weights).sum(3)
        if channels >= 3:
            planes = torch.cat([planes[:3].flip(0), planes[3:]])
        right = sampling.canvas[0] - columns.start - planes.shape[2]
        bottom = sampling.canvas[1] - rows.start - planes.shape[1]
        return torch.nn.functional.pad(planes, (columns.start, right, rows.start, bottom), value=LETTERBOX_FILL)


class TorchDecoder:
    """Lists the candidates in the outputs of one program's heads."""

    def __init__(self, codings: Sequence[BoxCoding], device: torch.device) -> None:
        self._codings = codings
        self._anchors = [upload(np.array(coding.anchors, np.float32), device) for coding in codings]

    def decode(self, outputs: Sequence[Tensor], threshold: float) -> list[FloatArray]:
        """Return each image's candidates in Darknet's order. A NaN counts as above the threshold."""
        heads = zip(self._codings, self._anchors, outputs, strict=True)
        rows = download(torch.cat([_candidates(*head, threshold) for head in heads]))
        return [rows[rows[:, 0] == image, 1:] for image in range(len(outputs[0]))]


def _candidates(coding: BoxCoding, anchors: Tensor, output: Tensor, threshold: float) -> Tensor:
    """Return rows of an image's index, a class, a score and a box."""
    _, _, height, width = output.shape
    boxes = torch.unflatten(output.float(), 1, (len(anchors), -1)).permute(0, 3, 4, 1, 2)
    step = 2 if coding.gaussian else 1  # in a Gaussian head, each coordinate is followed by its uncertainty
    objectness = boxes[..., 4 * step, None]
    scores = objectness * boxes[..., 4 * step + 1 :]
    if coding.gaussian:
        scores = scores * (1 - boxes[..., 1:8:2].mean(-1, keepdim=True))
    image, row, column, anchor, label = (~((objectness <= threshold) | (scores <= threshold))).nonzero().unbind(1)
    x, y, *sides = boxes[image, row, column, anchor][:, : 4 * step : step].unbind(1)
    sizes = torch.stack(sides, 1)
    sizes = anchors[anchor] * (4 * sizes.square() if coding.new_coords else sizes.exp())
    centres = torch.stack([(column + x) / width, (row + y) / height], 1)
    if shift := TO_CENTRE[coding.point]:
        centres = centres + shift * sizes
    return torch.column_stack([image.float(), label.float(), scores[image, row, column, anchor, label], centres, sizes])
