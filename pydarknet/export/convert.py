"""Conversion of a whole model to ONNX: its graph, its outputs, and the metadata that is needed to use them."""

import json
from pathlib import Path

from pydarknet.darknet.architecture import Architecture, Layer, RegionHead
from pydarknet.export.builder import OnnxBuilder, OnnxTensor, concat
from pydarknet.export.heads import box_count, decoded
from pydarknet.export.operators import translate
from pydarknet.models.load import LoadedModel
from pydarknet.support.text import printable
from pydarknet.vision.resizing import choose_fit

INPUT = "images"


def to_onnx(model: LoadedModel, raw: bool = False, letterbox: bool | None = None) -> bytes:
    architecture = model.architecture
    builder = OnnxBuilder(INPUT, architecture.input)
    layers = architecture.outputs
    values = translate(architecture.graph(), model.weights, builder)
    if architecture.heads and not raw:
        _add_decoding(builder, architecture, values)
    else:
        for layer, value in zip(layers, values, strict=True):
            builder.output(layer_output(layer), value, layer.shape)
    return builder.finish(printable(Path(architecture.config.net.place.file).stem), _metadata(model, letterbox))


def layer_output(layer: Layer) -> str:
    return f"layer_{layer.index}" if layer.head else "output"


def _add_decoding(builder: OnnxBuilder, architecture: Architecture, values: list[OnnxTensor]) -> None:
    builder.scope = "decode"
    heads = [*zip(architecture.heads, (layer.shape for layer in architecture.outputs), values, strict=True)]
    parts = [decoded(head, value, shape, architecture.size) for head, shape, value in heads]
    rows = sum(box_count(head, shape) for head, shape, _ in heads)
    columns = {"boxes": 4, "scores": architecture.classes}
    if any(isinstance(head, RegionHead) and head.tree for head in architecture.heads):
        columns["objectness"] = 1  # a class tree's scores exclude it, and Darknet applies the threshold to both
    for name, count in columns.items():
        builder.output(name, concat([getattr(part, name).reshape(-1, count) for part in parts], axis=1), (rows, count))


def _metadata(model: LoadedModel, letterbox: bool | None) -> dict[str, str]:
    architecture = model.architecture
    metadata = {"names": json.dumps(model.names, ensure_ascii=False), "resize": choose_fit(architecture, letterbox)}
    if architecture.nms_exponent is not None:
        metadata["nms_exponent"] = f"{architecture.nms_exponent:g}"
    return metadata
