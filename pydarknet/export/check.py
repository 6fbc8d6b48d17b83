"""Runs an export in ONNX Runtime, and compares its answers with the reference back end's."""

import os
from types import ModuleType

import numpy as np

from pydarknet.engine.engine import Engine
from pydarknet.engine.options import EngineOptions
from pydarknet.errors import DarknetError
from pydarknet.export.convert import INPUT, layer_output
from pydarknet.models.load import LoadedModel
from pydarknet.support.arrays import FloatArray
from pydarknet.vision.boxes import BoxTable
from pydarknet.vision.decoding import tabulate

_TOLERANCE = 1e-3  # rounding gives about 1e-6, and a wrong op about 1
_ADVICE = "Nothing was written; --no-check writes it all the same."


def measure_error(data: bytes, model: LoadedModel) -> float | None:
    """The largest error of any output, relative to its norm; None if ONNX Runtime is not installed."""
    runtime = _onnx_runtime()
    if runtime is None:
        return None
    batch = np.random.default_rng(0).random((2, *model.architecture.input), np.float32)
    try:
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # it raises whatever matters
        session = runtime.InferenceSession(data, options, ["CPUExecutionProvider"])
        found = dict(zip((port.name for port in session.get_outputs()), session.run(None, {INPUT: batch}), strict=True))
    except Exception as error:  # its errors have no base of their own
        raise DarknetError(f"ONNX Runtime cannot run the export: {error}\n{_ADVICE}") from error
    expected = _expected(model, batch[-1:])  # the last image is right only if the batch is dynamic
    errors = {name: _relative_error(output[-1], expected[name]) for name, output in found.items()}
    for name, gap in errors.items():
        if not gap < _TOLERANCE:
            raise DarknetError(f"in ONNX Runtime, the export's '{name}' is off by {gap:.2g} of its size. {_ADVICE}")
    return max(errors.values())


def _onnx_runtime() -> ModuleType | None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports usage over the network
    try:
        import onnxruntime
    except ImportError:
        return None
    return onnxruntime


def _expected(model: LoadedModel, image: FloatArray) -> dict[str, FloatArray]:
    """Every output that an export of this model may have."""
    architecture = model.architecture
    engine = Engine(architecture, model.weights, EngineOptions("reference"))
    outputs = [output[0] for output in engine.forward(image)]
    expected = dict(zip(map(layer_output, architecture.outputs), outputs, strict=True))
    if architecture.heads:
        heads = zip(architecture.heads, outputs, strict=True)
        table = BoxTable.join(tabulate(head, output, architecture.size, -np.inf) for head, output in heads)
        expected |= {"boxes": table.xywh, "objectness": table.objectness[:, None], "scores": table.scores}
    return expected


def _relative_error(found: FloatArray, expected: FloatArray) -> float:
    """Where noise makes the network itself overflow, there is nothing to compare."""
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)
    # ONNX Runtime's logistic function is exact to 1e-7, not relatively so, and noise may leave every score that low.
    size = max(float(np.linalg.norm(wanted)), 1e-3 * wanted.size**0.5, 1e-3)
    return float(np.linalg.norm(found[finite] - wanted)) / size
