"""A Darknet network as a function from tensors to tensors."""

from collections.abc import Iterable
from copy import copy
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from pydarknet.darknet.architecture import Architecture
from pydarknet.engine.engine import Engine
from pydarknet.engine.options import EngineOptions
from pydarknet.errors import ArgumentError
from pydarknet.graph.params import Weights
from pydarknet.models.load import ModelSpec, SizeLike, as_size, load_model
from pydarknet.support.arrays import FloatArray, Size
from pydarknet.support.reading import PathLike

if TYPE_CHECKING:
    from pydarknet.torch_module import DarknetModule


class Network:
    """A network without image handling. Create one with `Network.load`.

    It may be called from several threads, pickled, and used after a fork.

    >>> network = Network.load("codes", size=(416, 256))
    >>> [head.shape for head in network.forward(np.zeros((1, 3, 256, 416), np.float32))]
    [(1, 24, 8, 13), (1, 24, 16, 26), (1, 24, 32, 52)]
    """

    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        backend: str = "cpu",
        threads: int | None = None,
        *,
        precision: str = "float32",
        device: str | None = None,
    ) -> None:
        self.architecture = architecture
        self.engine = Engine(architecture, weights, EngineOptions(backend, threads, precision, device))

    @classmethod
    def load(
        cls,
        cfg: PathLike,
        weights: PathLike | None = None,
        size: SizeLike | None = None,
        backend: str = "cpu",
        threads: int | None = None,
        *,
        allow_long_weights: bool = False,
        precision: str = "float32",
        device: str | None = None,
    ) -> "Network":
        """Load a network. `cfg` may also be a zoo name, a weights file or a folder.

        `size` is (width, height). By default, it is the size in the cfg.
        `precision` may be "int16" or "int8", which are faster and need no calibration.
        With `backend="torch"`, `device` is PyTorch's name for a device, and `precision` may be "float16".
        """
        model = load_model(ModelSpec(cfg, weights, size=size, allow_long_weights=allow_long_weights), named=False)
        return cls(model.architecture, model.weights, backend, threads, precision=precision, device=device)

    @property
    def size(self) -> Size:
        """The input's width and height."""
        return self.architecture.size

    @property
    def channels(self) -> int:
        return self.architecture.input.channels

    @property
    def precision(self) -> str:
        return self.engine.options.precision

    @property
    def batch_size(self) -> int:
        """How many images the back end processes at once. To fill a batch, call a `Detector` from this many threads."""
        return self.engine.backend.batch_size

    def resized(self, size: SizeLike) -> "Network":
        """Return the same network with another input size. The two networks share their weights in memory."""
        other = copy(self)
        other.architecture = self.engine.architecture_at(as_size(size))
        return other

    def forward(self, x: FloatArray, layers: Iterable[int] | None = None) -> list[FloatArray]:
        """Run a (batch, channels, height, width) array of any batch size, at any size that the network accepts.

        Return a new (batch, channels, height, width) array for each of `layers`, with the same values as in Darknet.
        By default, these are the detection layers, or the last layer if there are none.
        """
        x = np.asarray(x)
        if x.ndim != 4 or x.shape[1] != self.channels or 0 in x.shape[1:] or x.dtype.kind != "f":
            expected = f"a float32 array of shape (batch, {self.channels}, height, width)"
            raise ArgumentError(f"The input must be {expected}, but it is {x.dtype} of shape {x.shape}.")
        nodes = None if layers is None else self._nodes_of([*layers], (x.shape[3], x.shape[2]))
        return self.engine.forward(x.astype(np.float32, copy=False), nodes)

    def to_torch(self) -> "DarknetModule":
        """Return a `torch.nn.Module` with a copy of the weights. It is on the CPU, and in eval mode."""
        from pydarknet.torch_module import DarknetModule

        return DarknetModule(self.architecture, self.engine.weights)

    def _nodes_of(self, layers: list[int], size: Size) -> tuple[int, ...]:
        count = len(self.architecture.layers)
        for index in layers:
            if not (isinstance(index, Integral) and -count <= index < count):
                raise ArgumentError(f"There is no layer {index!r}. The network has layers 0 to {count - 1}.")
        return self.engine.architecture_at(size).nodes_of(layers)

    def __repr__(self) -> str:
        return f"<Network {self.architecture.config.net.place.file}, {self.architecture.input}>"
