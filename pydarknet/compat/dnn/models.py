"""OpenCV's high-level models, which turn a frame into a blob and interpret the network's output."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from pydarknet.compat.dnn.column_arrays import as_column
from pydarknet.compat.dnn.net import DnnError, Net, Scalar, on_host
from pydarknet.compat.dnn.readers import darknet_sources, readNet
from pydarknet.media.opencv import cv2
from pydarknet.support.arrays import FloatArray, Image
from pydarknet.vision.boxes import BoxTable

_Self = TypeVar("_Self", bound="Model")


class Model:
    """A model made from a `Net` or from its two files. For other formats than Darknet's, OpenCV's class is used."""

    _opencv_class: ClassVar[Any] = cv2.dnn.Model

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        is_subclass = "_opencv_class" not in vars(cls)  # a user's subclass can take any arguments
        has_net = any(isinstance(given, Net) for given in (*arguments, *keywords.values()))
        if is_subclass or has_net or darknet_sources(*arguments, **keywords):
            return super().__new__(cls)
        return cls._opencv_class(*arguments, **keywords)

    def __init__(self, model: Any = "", config: Any = "", *, network: Net | None = None) -> None:
        net = network or (model if isinstance(model, Net | cv2.dnn.Net) else readNet(model, config))
        if not isinstance(net, Net):
            raise DnnError(
                f"{type(self).__name__} is a subclass of pydarknet's {Model.__name__}, so it needs a Darknet model."
            )
        self._net = net
        self._names: Sequence[str] = net.getUnconnectedOutLayersNames()
        self.setInputParams()

    def setInputParams(
        self,
        scale: float = 1.0,
        size: Sequence[int] = (0, 0),
        mean: Scalar = 0,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        """Set all five input parameters. Any that is not given returns to its default."""
        self._blob: dict[str, Any] = {"scalefactor": scale, "size": size, "mean": mean, "swapRB": swapRB, "crop": crop}

    def setInputSize(self: _Self, size: int | Sequence[int] = 0, height: int | None = None, *, width: int = 0) -> _Self:
        """Set the input size, given as a (width, height) pair or as two arguments."""
        return self._with(size=size if height is None else (width or size, height))

    def setInputScale(self: _Self, scale: Scalar) -> _Self:
        return self._with(scalefactor=scale)

    def setInputMean(self: _Self, mean: Scalar) -> _Self:
        return self._with(mean=mean)

    def setInputSwapRB(self: _Self, swapRB: bool) -> _Self:
        return self._with(swapRB=swapRB)

    def setInputCrop(self: _Self, crop: bool) -> _Self:
        return self._with(crop=crop)

    def setOutputNames(self: _Self, outNames: Sequence[str]) -> _Self:
        self._names = tuple(outNames)
        return self

    def setPreferableBackend(self: _Self, backendId: int) -> _Self:
        self._net.setPreferableBackend(backendId)
        return self

    def setPreferableTarget(self: _Self, targetId: int) -> _Self:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self: _Self, useWinograd: bool) -> _Self:
        self._net.enableWinograd(useWinograd)
        return self

    def predict(self, frame: Image) -> tuple[FloatArray, ...]:
        self._set_input(frame)
        return self._net.run_layers(self._names)

    def _with(self: _Self, **settings: Any) -> _Self:
        self._blob |= settings
        return self

    def _set_input(self, frame: Image) -> None:
        frame = on_host(frame)
        if frame is None:
            raise DnnError("The frame is None. cv2.imread returns None for a file that it cannot read.")
        if not np.all(self._blob["size"]):
            raise DnnError("The input size is not set. Call setInputParams(size=(416, 416), scale=1/255, swapRB=True).")
        if np.ndim(scales := self._blob["scalefactor"]) == 0:
            self._net.setInput(cv2.dnn.blobFromImage(frame, **self._blob))
        else:
            unscaled: dict[str, Any] = self._blob | {"scalefactor": 1}
            blob = cv2.dnn.blobFromImage(frame, **unscaled)
            self._net.setInput(blob * np.resize(scales, (blob.shape[1], 1, 1)))


class ClassificationModel(Model):
    _opencv_class = cv2.dnn.ClassificationModel
    _softmax = False

    def setEnableSoftmaxPostProcessing(self, enable: bool) -> "ClassificationModel":
        self._softmax = enable
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        return self._softmax

    def classify(self, frame: Image) -> tuple[int, float]:
        """Return the id and the score of the best class."""
        scores = self.predict(frame)[0].ravel()
        best = int(scores.argmax())
        return best, float(1 / np.exp(scores - scores[best]).sum() if self._softmax else scores[best])


class DetectionModel(Model):
    _opencv_class = cv2.dnn.DetectionModel
    _across_classes = False

    def setNmsAcrossClasses(self, value: bool) -> "DetectionModel":
        self._across_classes = value
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def predict(self, frame: Image) -> tuple[FloatArray, ...]:
        self._set_input(frame)
        return self._net.run_layers(self._names, nms=False)  # `detect` applies NMS itself

    def detect(self, frame: Image, confThreshold: float = 0.5, nmsThreshold: float = 0.0) -> tuple[Any, Any, Any]:
        """Return the class ids, the scores and the boxes (left, top, width and height, in pixels).

        Each box has only its best class. If nothing is found, the result is three empty tuples.
        """
        frame = on_host(frame)
        if not all(self._net.getLayer(name).head for name in self._names):
            names = ", ".join(self._names)
            raise DnnError(f"detect needs outputs that are all detection layers, but the outputs are {names}.")
        table = BoxTable.join(_confident(BoxTable(rows), confThreshold) for rows in self.predict(frame))
        ids = table.scores.argmax(axis=1).astype(np.int32)
        scores = table.scores.max(axis=1)
        boxes = _pixel_boxes(table.xywh, frame.shape[1], frame.shape[0])
        if nmsThreshold and len(table):
            labels = np.zeros_like(ids) if self._across_classes else ids
            groups = (np.flatnonzero(labels == label) for label in np.unique(labels))
            kept = [
                group[index]
                for group in groups
                for index in cv2.dnn.NMSBoxes(
                    boxes[group].tolist(), scores[group].tolist(), confThreshold, nmsThreshold
                )
            ]
            ids = ids[kept]
            scores = scores[kept]
            boxes = boxes[kept]
        return (as_column(ids), as_column(scores), boxes) if len(ids) else ((), (), ())


def _confident(table: BoxTable, threshold: float) -> BoxTable:
    return table[table.scores.max(axis=1) >= np.float32(threshold)]


def _pixel_boxes(boxes: FloatArray, width: int, height: int) -> NDArray[np.int32]:
    """Convert boxes to pixels. As in OpenCV, a box that crosses the left or top edge is moved inside, not clipped."""
    frame = np.array([width, height], np.int32)
    scaled = np.nan_to_num(boxes * np.tile(frame, 2).astype(np.float32))
    whole = scaled.clip(-(2**30), 2**30).astype(np.int32)
    corners = (whole[:, :2] - whole[:, 2:] // 2).clip(0, frame - 1)
    return np.hstack([corners, whole[:, 2:].clip(1, frame - corners)])
