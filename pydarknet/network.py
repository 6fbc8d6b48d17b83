"""A Darknet network as a function from tensors to tensors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from numbers import Integral
from typing import Any, cast

import numpy as np

from pydarknet.arrays import FloatArray
from pydarknet.backends import Finder, Program, Search, create_backend
from pydarknet.backends.picture import Picture
from pydarknet.darknet.architecture import Architecture, Size
from pydarknet.darknet.checks import build
from pydarknet.diagnostics import ModelError, Report
from pydarknet.errors import ArgumentError, DarknetError
from pydarknet.files import PathLike
from pydarknet.graph.params import Weights
from pydarknet.loading import SizeLike, as_size, load_model
from pydarknet.system import usable_cores

_PROGRAMS_KEPT = 8  # each holds an arena


class Network:
    """Make one with `Network.load`. It may be called from several threads, pickled, and used after a fork."""

    def __init__(
        self, architecture: Architecture, weights: Weights, backend: str = "cpu", threads: int | None = None
    ) -> None:
        if threads is not None and not (isinstance(threads, Integral) and threads > 0):
            raise ArgumentError(f"threads must be a whole number above 0; got {threads!r}.")
        self._architecture, self._weights, self._settings = architecture, weights, (backend, threads)
        # More threads than cores would only wait for each other.
        self._backend = create_backend(backend, weights, min(threads or usable_cores(), usable_cores()))
        self._programs: dict[tuple[Size, tuple[int, ...]], Program] = {}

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
    ) -> "Network":
        """`cfg` may also be a zoo name, a weights file or a folder. `size` is (width, height); the cfg's by default."""
        model = load_model(cfg, weights, size, allow_long_weights=allow_long_weights)
        return cls(model.architecture, model.weights, backend, threads)

    @property
    def size(self) -> Size:
        """The input's width and height."""
        return self._architecture.size

    @property
    def channels(self) -> int:
        return self._architecture.input.channels

    @property
    def batch_size(self) -> int:
        """How many images the back end works on at once. As many threads that call a `Detector` will fill a batch."""
        return self._backend.batch_size

    def resized(self, size: SizeLike) -> "Network":
        """The same network for another input size. The two share their weights, packed or not."""
        other = copy(self)
        other._architecture = self._at(as_size(size))
        return other

    def forward(self, x: FloatArray, layers: Iterable[int] | None = None) -> list[FloatArray]:
        """Run a (batch, channels, height, width) array of any batch size, at any size that the network accepts.

        Returns a new (batch, channels, height, width) array for each of `layers`, as Darknet holds it. By default
        they are the detection layers, or else the last layer.
        """
        return self._run(x, layers)

    def _run(
        self, x: FloatArray, layers: Iterable[int] | None, seconds: dict[int, float] | None = None
    ) -> list[FloatArray]:
        x = np.asarray(x)
        if x.ndim != 4 or x.shape[1] != self.channels or 0 in x.shape[1:] or x.dtype.kind != "f":
            expected = f"a float32 array of shape (batch, {self.channels}, height, width)"
            raise ArgumentError(f"expected {expected}; got {x.dtype} of shape {x.shape}.")
        size, wanted = (x.shape[3], x.shape[2]), self._layer_indices(layers)
        with _memory_errors():
            return self._program(size, wanted).run(x.astype(np.float32, copy=False), seconds)

    def _see(self, picture: Picture) -> list[FloatArray]:
        """As `forward` on the resized picture."""
        with _memory_errors():
            return self._program(self.size, self._layer_indices(None)).run_picture(picture)

    def _find(self, picture: Picture, search: Search) -> FloatArray:
        """Only for a back end that `finds`."""
        with _memory_errors():
            return cast(Finder, self._program(self.size, self._layer_indices(None))).find(picture, search)

    def _program(self, size: Size, layers: tuple[int, ...]) -> Program:
        program = self._programs.get((size, layers))
        if program is None:
            program = self._programs.setdefault((size, layers), self._backend.compile(self._at(size).graph(layers)))
            for oldest in list(self._programs)[:-_PROGRAMS_KEPT]:
                self._programs.pop(oldest, None)
        return program

    def _layer_indices(self, layers: Iterable[int] | None) -> tuple[int, ...]:
        if layers is None:
            return tuple(layer.index for layer in self._architecture.outputs)
        count, indices = len(self._architecture.layers), [*layers]
        for index in indices:
            if not (isinstance(index, Integral) and -count <= index < count):
                raise ArgumentError(f"there is no layer {index!r}: the network has layers 0 to {count - 1}.")
        return tuple(int(index) % count for index in indices)

    def _at(self, size: Size) -> Architecture:
        own, report = self._architecture, Report()
        if size == own.size:
            return own
        architecture = build(own.config, size, report)
        if architecture is None:
            raise ModelError(report.errors)
        for needed, stored in zip(architecture.blobs, own.blobs, strict=True):
            if needed != stored:
                layer = f"layer {stored.layer} ([{own.layers[stored.layer].section.kind}])"
                raise ArgumentError(f"the weights of {layer} tie this network to an input of {own.input}.")
        return architecture

    def __copy__(self) -> "Network":
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._architecture, self._weights, *self._settings)

    def __repr__(self) -> str:
        return f"<Network {self._architecture.config.net.place.file}, {self._architecture.input}>"


@contextmanager
def _memory_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DarknetError("there is not enough memory for this network. Use a smaller size or batch.") from error
