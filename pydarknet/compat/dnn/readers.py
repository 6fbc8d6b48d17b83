"""Reading a `Net` from Darknet's files or from their contents. Other model formats are passed to OpenCV."""

import io
import os
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from pydarknet.compat.dnn.net import DnnError, Net, as_opencv_errors
from pydarknet.darknet.cfg import decode_config, read_config
from pydarknet.darknet.checks import build
from pydarknet.darknet.weights import decode_weights, read_weights
from pydarknet.media.opencv import cv2
from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.reading import PathLike

FileOrBytes: TypeAlias = PathLike | bytes | bytearray | memoryview | NDArray[Any]
"""A path, or a file's contents."""

_opencv_read_net = cv2.dnn.readNet  # saved before `install` can replace it


def readNetFromDarknet(
    cfgFile: FileOrBytes = "",
    darknetModel: FileOrBytes = "",
    *,
    bufferCfg: FileOrBytes = "",
    bufferModel: FileOrBytes = "",
) -> Net:
    """Read a Darknet model.

    Without weights, the network can list its layers but cannot run. A weights file that is longer than the cfg needs
    causes a warning.
    """
    cfg = _either(cfgFile, bufferCfg)
    weights = _either(darknetModel, bufferModel)
    report = Report()
    if isinstance(cfg, str) and not cfg:
        raise DnnError("A Darknet model needs a cfg as well as its weights. Use readNetFromDarknet(cfg, weights).")
    architecture = None
    arrays = None
    with report.catching():
        if isinstance(cfg, str | os.PathLike):
            config = read_config(cfg, report)
        else:
            config = decode_config(_contents(cfg), "the cfg buffer", report)
        architecture = build(config, None, report)
        if architecture and not isinstance(weights, str | os.PathLike):
            file = io.BytesIO(_contents(weights))
            place = Location("the weights buffer")
            arrays = decode_weights(file, place, architecture, report, allow_long=True)
        elif architecture and isinstance(weights, str | os.PathLike) and weights:
            arrays = read_weights(weights, architecture, report, allow_long=True)
    with as_opencv_errors():
        report.emit()
    assert architecture
    return Net(architecture, arrays)


def readNet(*arguments: Any, **keywords: Any) -> Any:
    """Read a Darknet model, or pass a model in any other format to OpenCV.

    Call `readNet(model, config, framework)` with the two paths in either order, or `readNet("darknet", weights, cfg)`
    with the contents of the files.
    """
    sources = darknet_sources(*arguments, **keywords)
    return _opencv_read_net(*arguments, **keywords) if sources is None else readNetFromDarknet(*sources)


def darknet_sources(
    model: Any = "",
    config: Any = "",
    framework: Any = "",
    *_: Any,
    bufferModel: Any = "",
    bufferConfig: Any = "",
    **__: Any,
) -> tuple[FileOrBytes, FileOrBytes] | None:
    """Return the cfg and the weights if these arguments of `readNet` describe a Darknet model, or else None."""
    if _is_darknet(model):  # OpenCV's overload for buffers has the framework as its first argument
        return _either(framework, bufferConfig), _either(config, bufferModel)
    first = _suffix(model)
    second = _suffix(config)
    if first == ".cfg" or second == ".weights":
        return model, config
    if first == ".weights" or second == ".cfg" or _is_darknet(framework):
        return _either(config, bufferConfig), _either(model, bufferModel)
    return None


def _is_darknet(framework: Any) -> bool:
    return isinstance(framework, str) and framework.lower() == "darknet"


def _suffix(path: Any) -> str:
    return Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else ""


def _either(source: FileOrBytes | None, fallback: FileOrBytes) -> FileOrBytes:
    return fallback if source is None or (isinstance(source, str) and not source) else source


def _contents(buffer: Any) -> bytes:
    try:
        return bytes(memoryview(buffer))
    except TypeError:
        raise DnnError(f"The argument must be a path or a file's bytes, not {type(buffer).__name__}.") from None
