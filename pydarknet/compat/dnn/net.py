"""`cv2.dnn.Net` for a Darknet model."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from pydarknet.compat.dnn.column_arrays import as_column
from pydarknet.compat.dnn.layers import NamedLayer, name_layers, sources_of, unconnected
from pydarknet.compat.dnn.layouts import in_opencv_layout, opencv_shape
from pydarknet.darknet.architecture import Architecture
from pydarknet.engine.engine import Engine
from pydarknet.engine.options import EngineOptions
from pydarknet.errors import DarknetError, DarknetWarning
from pydarknet.graph.params import BATCH_NORM_EPSILON, Weights
from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import FloatArray
from pydarknet.support.text import suggestion

Scalar: TypeAlias = float | Sequence[float]
"""As in OpenCV: a number for each channel, and 0 for those left out."""

_EPSILON = 1e-6


class DnnError(DarknetError, cv2.error):
    """An error that `except cv2.error` in an existing script also catches."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.msg = self.err = message


@contextmanager
def as_opencv_errors() -> Iterator[None]:
    try:
        yield
    except DarknetError as error:
        raise DnnError(str(error)) from error


class Net:
    """Made by `readNetFromDarknet`. Like OpenCV's, it holds its input, so each thread needs its own."""

    options: ClassVar[EngineOptions] = EngineOptions()
    """For networks yet to be read. OpenCV's functions have no argument for them, so `install` sets them here."""

    def __init__(self, architecture: Architecture, weights: Weights | None) -> None:
        options = replace(Net.options, threads=max(cv2.getNumThreads(), 1))
        self._engine = Engine(architecture, _for_opencv(architecture, weights) if weights else {}, options)
        self._lacks_weights = weights is None and bool(architecture.blobs)
        self._size = architecture.size
        """Of the last input. The layers' nodes are for that size, though their names and ids never change."""
        self._layers = name_layers(architecture)
        self._ids = {layer.name: number for number, layer in enumerate(self._layers)}
        self._outputs = unconnected(architecture, self._layers)
        self._channels = architecture.input.channels
        self._blob: FloatArray | None = None
        self._ticks = 0

    def empty(self) -> bool:
        return False

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self._layers[1:])

    def getLayerId(self, layer: str) -> int:
        """Ids count from 1; an unknown name gives -1."""
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str) -> NamedLayer:
        return self._layers[self._id_of(layerId)]

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({layer.type or "__NetInputLayer__" for layer in self._layers}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(layer.type == layerType for layer in self._layers)

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        return as_column(np.array(self._outputs, np.int32))

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._layers[number].name for number in self._outputs)

    def getFLOPS(self, netInputShape: Any, netInputType: Any = None) -> int:
        """As Darknet counts them, which is a little fewer than OpenCV did."""
        batch, architecture = self._at(netInputShape)
        return batch * sum(layer.flops for layer in architecture.layers)

    def getLayersShapes(self, netInputShape: Any, netInputType: Any = None) -> tuple[Any, Any, Any]:
        """The ids, and for each layer the shapes of its inputs and of its outputs."""
        batch, architecture = self._at(netInputShape)
        layers = name_layers(architecture)
        shapes = [opencv_shape(layer, architecture.nodes[layer.node].shape, batch) for layer in layers]
        inputs = [tuple(shapes[source] for source in sources) for sources in sources_of(architecture, layers)]
        return as_column(np.arange(len(layers), dtype=np.int32)), tuple(inputs), tuple((shape,) for shape in shapes)

    def setPreferableBackend(self, backendId: int) -> None:
        if backendId not in (cv2.dnn.DNN_BACKEND_DEFAULT, cv2.dnn.DNN_BACKEND_OPENCV):
            _warn_cpu_only(f"back end {backendId}")

    def setPreferableTarget(self, targetId: int) -> None:
        if targetId != cv2.dnn.DNN_TARGET_CPU:
            _warn_cpu_only(f"target {targetId}")

    def enableFusion(self, fusion: bool) -> None:
        """Has no effect: layers are fused wherever their outputs are not asked for."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Has no effect: each layer gets the fastest method."""

    def setInput(self, blob: NDArray[Any], name: str = "", scalefactor: float = 1.0, mean: Scalar = 0) -> None:
        """Keep `(blob - mean) * scalefactor`. The blob sets the input size, not the cfg."""
        blob = np.asarray(on_host(blob))
        if blob.ndim != 4 or blob.shape[1] != self._channels or blob.size == 0 or blob.dtype.kind not in "fiu":
            expected = f"numbers of shape (batch, {self._channels}, height, width), as blobFromImage gives"
            raise DnnError(f"setInput needs {expected}; got {blob.dtype} of shape {blob.shape}.")
        self._blob = own = blob.astype(np.float32, order="C")
        for channel, level in enumerate(np.atleast_1d(mean)[: self._channels]):
            if level:
                own[:, channel] -= level
        if scalefactor != 1:
            own *= scalefactor

    @overload
    def forward(self, outputName: str | None = None) -> FloatArray: ...
    @overload
    def forward(self, outputName: list[str] | tuple[str, ...]) -> tuple[FloatArray, ...]: ...
    @overload
    def forward(self, *, outBlobNames: Sequence[str]) -> tuple[FloatArray, ...]: ...
    def forward(
        self, outputName: str | Sequence[str] | None = None, *, outBlobNames: Sequence[str] | None = None
    ) -> FloatArray | tuple[FloatArray, ...]:
        """A new array for a name, or by default for the last layer; a tuple of them for several names.

        A detection layer gives (rows, 5 + classes), after a batch axis if the blob holds more than one image.
        """
        names = outputName if outBlobNames is None else outBlobNames
        if names is None or isinstance(names, str):
            return self.run_layers([names or self._layers[-1].name])[0]
        return self.run_layers(names)

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The last `forward` in `cv2.getTickCount` ticks, then by layer.

        OpenCV gives 0 for a layer that is fused into another. Here all are one program, so the last has the total.
        """
        by_layer = np.zeros(len(self._layers) - 1)
        by_layer[-1] = self._ticks
        return self._ticks, by_layer

    def run_layers(self, names: Sequence[str], nms: bool = True) -> tuple[FloatArray, ...]:
        """Not OpenCV's: `forward`, but a `DetectionModel` can leave out the layers' own NMS."""
        if self._blob is None:
            raise DnnError("there is no input. Call setInput(blob) before forward().")
        start = cv2.getTickCount()
        ids = [*map(self._id_of, names)]
        if self._lacks_weights:
            raise DnnError("the network was read without weights. Use readNetFromDarknet(cfg, weights).")
        size = (self._blob.shape[3], self._blob.shape[2])
        with as_opencv_errors():
            if size != self._size:
                self._layers = name_layers(self._engine.architecture_at(size))
                self._size = size
            layers = [self._layers[number] for number in ids]
            outputs = self._engine.forward(self._blob, tuple(layer.node for layer in layers))
        results = tuple(
            in_opencv_layout(layer, output, size, nms) for layer, output in zip(layers, outputs, strict=True)
        )
        self._ticks = cv2.getTickCount() - start
        return results

    def _at(self, shape: Any) -> tuple[int, Architecture]:
        sides = np.ravel(shape).tolist()  # one shape, or a list of one
        if len(sides) != 4 or sides[1] != self._channels or min(sides) < 1:
            raise DnnError(f"the input's shape must be (batch, {self._channels}, height, width); got {shape!r}.")
        with as_opencv_errors():
            return sides[0], self._engine.architecture_at((sides[3], sides[2]))

    def _id_of(self, layer: int | str) -> int:
        number = self._ids.get(layer, -1) if isinstance(layer, str) else layer
        if not (isinstance(number, int | np.integer) and 0 <= number < len(self._layers)):
            outputs = ", ".join(self.getUnconnectedOutLayersNames())
            raise DnnError(f"there is no layer {layer!r}.{suggestion(str(layer), self._ids)} The outputs: {outputs}.")
        return int(number)


def on_host(array: Any) -> Any:
    return array.get() if isinstance(array, cv2.UMat) else array


def _for_opencv(architecture: Architecture, weights: Weights) -> Weights:
    """OpenCV's batch norm adds a smaller epsilon than Darknet's, which moves scores by as much as 0.001."""
    variances = (blob.name for blob in architecture.blobs if blob.role == "variance")
    return {**weights, **{name: weights[name] + (_EPSILON - BATCH_NORM_EPSILON) for name in variances}}


def _warn_cpu_only(wanted: str) -> None:
    warnings.warn(f"OpenCV's {wanted} is not available here, so the CPU is used.", DarknetWarning, stacklevel=3)
