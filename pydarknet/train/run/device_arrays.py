"""Keeps many named arrays in one tensor on a PyTorch device, so that one operation can update them all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from pydarknet.darknet.architecture import Blob
from pydarknet.support.arrays import FloatArray
from pydarknet.support.pytorch import device_errors, download, torch, upload

Tensor = torch.Tensor


class FlatLayout:
    """The places of some arrays of the weights file within a flat tensor."""

    def __init__(self, blobs: Sequence[Blob], device: torch.device) -> None:
        self.blobs = blobs
        self._device = device

    def flat(self, values: Callable[[Blob], FloatArray | float]) -> Tensor:
        """Upload an array, or a number to repeat, for each blob."""
        parts = [np.broadcast_to(np.ravel(values(blob)), blob.size) for blob in self.blobs]
        return upload(np.concatenate([*parts, []], dtype=np.float32), self._device)

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        parts = torch.split(flat, [blob.size for blob in self.blobs])
        return {blob.name: part.view(blob.shape) for blob, part in zip(self.blobs, parts, strict=True)}


class DeviceArrays(Mapping[str, FloatArray]):
    """Arrays that are downloaded only if they are read. Their tensors must never change."""

    def __init__(self, parts: Sequence[tuple[FlatLayout, Tensor, str]], others: Mapping[str, FloatArray]) -> None:
        """Each part is a layout, its tensor, and a suffix for its names. `others` supplies the remaining arrays."""
        self._parts = parts
        self._others = others

    @cached_property
    def _arrays(self) -> dict[str, FloatArray]:
        arrays = {**self._others}
        for layout, flat, suffix in self._parts:
            with device_errors(flat.device):
                views = layout.views(torch.from_numpy(download(flat)))
            arrays |= {name + suffix: view.numpy() for name, view in views.items()}
        return arrays

    def __getitem__(self, name: str) -> FloatArray:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
