"""From a model's files to a checked .onnx file."""

from pathlib import Path
from typing import NamedTuple

from pydarknet.errors import ArgumentError
from pydarknet.export.builder import PRODUCER
from pydarknet.export.check import measure_error
from pydarknet.export.convert import to_onnx
from pydarknet.models.load import ModelSpec, Names, SizeLike, load_model
from pydarknet.support.ownership import OwnFile, starts_with
from pydarknet.support.reading import PathLike

_EARLIER_EXPORT = rb"(?s).{0,23}" + PRODUCER.encode()  # which can be made again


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

    >>> export_onnx("codes").path.name
    'codes.onnx'
    """
    loaded = load_model(ModelSpec(model, weights, names, size, data, allow_long_weights))
    target = Path(f"{Path(loaded.architecture.config.net.place.file).stem}.onnx" if path is None else path)
    if target.suffix.lower() != ".onnx":
        raise ArgumentError(f"{target}: the name of an ONNX file must end in .onnx.")
    output = OwnFile(target, "Choose another name", starts_with(_EARLIER_EXPORT))
    output.claim()
    contents = to_onnx(loaded, raw, letterbox)
    error = measure_error(contents, loaded) if check else None
    output.write(contents)
    return Export(target, error)
