"""Loads a Darknet model into the other CPU engines with which pydarknet is compared."""

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scripts.benchmarks.converter import read_steps, to_ncnn, to_onnx

# OpenVINO and ONNX Runtime report usage over the network unless these are set before they are imported.
os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1")

Engines: TypeAlias = dict[str, Callable[[], Any]]
"""A function for each engine, by name, that runs one forward pass on a (1, channels, height, width) input.

Each returns the inputs of the [yolo] layers, except for OpenCV's, which also decodes the boxes.
"""


def load_float32_engines(cfg: Path, weights: Path, x: NDArray[Any], threads: int) -> Engines:
    """Load the model into each engine, in float32."""
    steps, heads = read_steps(cfg, weights)
    model = to_onnx(steps, heads, x.shape)
    engines = {
        "ONNX Runtime": _on_onnxruntime(model, x, threads),
        "OpenVINO": _on_openvino(model, x, threads, INFERENCE_PRECISION_HINT="f32"),
    }
    try:
        import ncnn
    except ImportError:
        pass
    else:
        net = ncnn.Net()
        net.opt.num_threads = threads
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        with tempfile.TemporaryDirectory() as folder:
            param, binary = to_ncnn(steps, Path(folder))
            assert net.load_param(param) == 0 and net.load_model(binary) == 0

        def run_ncnn() -> list[NDArray[Any]]:
            with net.create_extractor() as extractor:
                extractor.input("input", ncnn.Mat(x[0]).clone())
                return [np.array(extractor.extract(head)[1])[None] for head in heads]

        engines["ncnn"] = run_ncnn
    import cv2

    if hasattr(cv2.dnn, "readNetFromDarknet"):
        cv2.setNumThreads(threads)
        dnn = cv2.dnn.readNetFromDarknet(str(cfg), str(weights))

        def run_opencv() -> Any:
            dnn.setInput(x)
            return dnn.forward(dnn.getUnconnectedOutLayersNames())

        engines["OpenCV 4"] = run_opencv
    return engines


def load_default_engines(cfg: Path, weights: Path, x: NDArray[Any], threads: int) -> Engines:
    """Load the engines whose default is not always float32. OpenVINO uses bf16 if the processor supports it."""
    return {"OpenVINO default": _on_openvino(to_onnx(*read_steps(cfg, weights), x.shape), x, threads)}


def load_int8_engines(cfg: Path, weights: Path, x: NDArray[Any], threads: int) -> Engines:
    """Load the model in int8, with the kind of quantization that each engine runs fastest.

    Calibration uses `x` itself, so the measured error is lower than it would be in real use.
    """
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self._batches = iter([{"input": x}])

        def get_next(self) -> dict[str, NDArray[Any]] | None:
            return next(self._batches, None)

    def quantized(**settings: Any) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder, "plain.onnx")
            result = Path(folder, "int8.onnx")
            plain.write_bytes(to_onnx(*read_steps(cfg, weights), x.shape))
            types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
            quantization.quantize_static(plain, result, Calibration(), per_channel=True, **types, **settings)
            return result.read_bytes()

    # Hide the quantizer's advice to simplify the model, which is already simplified.
    logging.getLogger().setLevel(logging.ERROR)
    activations_fused = quantized(
        op_types_to_quantize=["Conv", "Add", "Concat", "MaxPool", "Resize"],
        extra_options={"OpTypesToExcludeOutputQuantization": ["Conv"]},
    )
    return {
        "ONNX Runtime int8": _on_onnxruntime(quantized(), x, threads),
        "OpenVINO int8": _on_openvino(activations_fused, x, threads),
    }


def _on_onnxruntime(model: bytes, x: NDArray[Any], threads: int) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"input": x})


def _on_openvino(model: bytes, x: NDArray[Any], threads: int, **settings: str) -> Callable[[], Any]:
    import openvino

    core = openvino.Core()
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, **settings}
    request = core.compile_model(core.read_model(model, b""), "CPU", config).create_infer_request()
    return lambda: [*request.infer([x], share_inputs=True, share_outputs=True).values()]
