"""A whole model as ONNX: its graph, its outputs, and what a consumer must know to use them."""

import json
from pathlib import Path

from pydarknet.darknet.architecture import Architecture, Layer, RegionHead
from pydarknet.diagnostics import printable
from pydarknet.export.builder import Builder, Value, concat
from pydarknet.export.heads import box_count, decoded
from pydarknet.export.translate import translate
from pydarknet.loading import Model

INPUT = "images"


def to_onnx(model: Model, raw: bool = False, letterbox: bool | None = None) -> bytes:
    architecture = model.architecture
    builder, layers = Builder(INPUT, architecture.input), architecture.outputs
    values = translate(architecture.graph([layer.index for layer in layers]), model.weights, builder)
    if architecture.heads and not raw:
        _add_decoding(builder, architecture, values)
    else:
        for layer, value in zip(layers, values, strict=True):
            builder.output(layer_output(layer), value, layer.shape)
    return builder.finish(printable(Path(architecture.config.net.place.file).stem), _metadata(model, letterbox))


def layer_output(layer: Layer) -> str:
    return f"layer_{layer.index}" if layer.head else "output"


def _add_decoding(builder: Builder, architecture: Architecture, values: list[Value]) -> None:
    builder.scope = "decode"
    heads = [*zip(architecture.heads, (layer.shape for layer in architecture.outputs), values, strict=True)]
    parts = [decoded(head, value, shape, architecture.size) for head, shape, value in heads]
    rows = sum(box_count(head, shape) for head, shape, _ in heads)
    columns = {"boxes": 4, "scores": architecture.classes}
    if any(isinstance(head, RegionHead) and head.tree for head in architecture.heads):
        columns["objectness"] = 1  # a tree's scores leave it out, and Darknet thresholds both
    for name, count in columns.items():
        builder.output(name, concat([getattr(part, name).reshape(-1, count) for part in parts], axis=1), (rows, count))


def _metadata(model: Model, letterbox: bool | None) -> dict[str, str]:
    architecture = model.architecture
    if letterbox is None:
        resize = "crop" if not architecture.heads else "letterbox" if architecture.letterbox else "stretch"
    else:
        resize = "letterbox" if letterbox else "stretch"
    metadata = {"names": json.dumps(model.names, ensure_ascii=False), "resize": resize}
    if architecture.heads and (exponent := architecture.heads[-1].nms_exponent) is not None:
        metadata["nms_exponent"] = f"{exponent:g}"
    return metadata
