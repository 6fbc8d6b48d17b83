"""From a model's files to a checked .onnx file."""

from pathlib import Path
from typing import NamedTuple

from pydarknet.errors import ArgumentError, DarknetError
from pydarknet.export.builder import PRODUCER
from pydarknet.export.check import measure_error
from pydarknet.export.convert import to_onnx
from pydarknet.files import PathLike, atomic_write, is_file, open_regular
from pydarknet.loading import Names, SizeLike, load_model

_PRODUCER_WITHIN = 32


class Export(NamedTuple):
    path: Path
    error: float | None
    """How far ONNX Runtime's outputs were from pydarknet's, relative to their size; None if that was not checked."""


def export_onnx(
    model: PathLike,
    path: PathLike | None = None,
    *,
    weights: PathLike | None = None,
    names: Names | None = None,
    size: SizeLike | None = None,
    letterbox: bool | None = None,
    data: PathLike | None = None,
    allow_long_weights: bool = False,
    raw: bool = False,
    check: bool = True,
) -> Export:
    """Write a model, chosen as for `Detector`, to `path`: by default, its name with .onnx in the working folder.

    A detector's outputs are `boxes` and `scores` or, with `raw`, its detection layers as `Network.forward` gives them.
    With `check`, and ONNX Runtime installed, the file is written only if it gives the right answers there.
    """
    loaded = load_model(model, weights, size, named=True, names=names, data=data, allow_long_weights=allow_long_weights)
    target = Path(f"{Path(loaded.architecture.config.net.place.file).stem}.onnx" if path is None else path)
    _check_target(target)
    contents = to_onnx(loaded, raw, letterbox)
    error = measure_error(contents, loaded) if check else None
    try:
        with atomic_write(target) as file:
            file.write(contents)
    except OSError as failure:
        raise DarknetError(f"{target}: cannot be written: {failure.strerror}. Choose another path.") from failure
    return Export(target, error)


def _check_target(path: Path) -> None:
    """Only an earlier export, which can be made again, is ever replaced."""
    if path.suffix.lower() != ".onnx":
        raise ArgumentError(f"{path}: the name of an ONNX file must end in .onnx.")
    if is_file(path):
        with open_regular(path) as file:
            start = file.read(_PRODUCER_WITHIN)
        if start and PRODUCER.encode() not in start:
            raise DarknetError(f"{path}: was not written by pydarknet, so it is left alone. Choose another name.")
