"""`cv2.dnn` with the Darknet reader that OpenCV 5 removed. Any name that is not defined here comes from OpenCV."""

from typing import Any

from pydarknet.compat.dnn import net
from pydarknet.compat.dnn.column_arrays import NMSBoxes
from pydarknet.compat.dnn.models import ClassificationModel, DetectionModel, Model
from pydarknet.compat.dnn.readers import readNet, readNetFromDarknet
from pydarknet.engine.options import EngineOptions
from pydarknet.media.opencv import cv2

__all__ = ["ClassificationModel", "DetectionModel", "Model", "NMSBoxes", "install", "readNet", "readNetFromDarknet"]

DNN_BACKEND_HALIDE = 1
"""OpenCV 5 removed this constant, but OpenCV's sample scripts, and programs copied from them, still use it."""


def install(precision: str = "float32") -> None:
    """Add this module's readers and model classes to `cv2`, for the current process.

    Darknet models that are read after this call run in `precision`. OpenCV still reads all other model formats.
    """
    net.Net.options = EngineOptions(precision=precision)
    vars(cv2.dnn).setdefault("DNN_BACKEND_HALIDE", DNN_BACKEND_HALIDE)
    for function in (readNet, readNetFromDarknet, NMSBoxes):
        setattr(cv2.dnn, function.__name__, function)
    for model in (Model, ClassificationModel, DetectionModel):
        setattr(cv2.dnn, model.__name__, model)
        setattr(cv2, f"dnn_{model.__name__}", model)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(cv2.dnn, name):
        raise AttributeError(f"Neither {__name__} nor cv2.dnn has an attribute {name!r}.")
    return getattr(cv2.dnn, name)
