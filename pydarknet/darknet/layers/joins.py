"""Sections that read earlier layers."""

import numpy as np

from pydarknet.darknet.builder import LayerBuilder, Tensor
from pydarknet.darknet.layers.elementwise import activate, activation_name, scaled
from pydarknet.graph.ops import Binary, Concat, Constant, Embed, Slice
from pydarknet.graph.params import Derived, Param
from pydarknet.graph.shapes import Shape
from pydarknet.support.arrays import FloatArray


def route(layer: LayerBuilder) -> Tensor:
    layer.guessing = False  # a route does not read the layer before it, unless it says so
    sources = layer.references("layers")
    groups = layer.integer("groups", 1, least=1)
    group = layer.integer("group_id", 0, least=0)
    if group >= groups:
        layer.refuse("group_id", "bad-value", f"group_id={group}, but groups={groups} allows only 0 to {groups - 1}.")
    parts = [layer.output_of(source) for source in sources]
    first = parts[0].shape
    layer.likely_shape = first._replace(channels=max(sum(part.shape.channels for part in parts) // groups, 1))
    layer.detail = " ".join(map(str, sources)) + (f" group {group}/{groups}" if groups > 1 else "")
    for source, (_, shape) in zip(sources, parts, strict=True):
        if shape[1:] != first[1:]:
            message = f"route {layer.index} joins layer {sources[0]} ({first}) and layer {source} ({shape})"
            layer.misfit("layers", "size-mismatch", f"{message}, which differ in width or height.")
        if shape.channels % groups:
            message = f"layer {source}'s {shape.channels} channels do not split into {groups} groups. Use a divisor."
            layer.misfit("groups", "indivisible", message)
    if groups > 1:
        shares = [part.shape._replace(channels=part.shape.channels // groups) for part in parts]
        parts = [
            layer.emit(Slice(share, (group * share.channels, 0, 0)), part)
            for part, share in zip(parts, shares, strict=True)
        ]
    return parts[0] if len(parts) == 1 else layer.emit(Concat(), *parts)


def shortcut(layer: LayerBuilder) -> Tensor:
    activation = activation_name(layer, "linear")
    sources = layer.references("from")
    weights = _shortcut_weights(layer, len(sources) + 1)

    def weighted(x: Tensor, row: int) -> Tensor:
        if weights is None:
            return x
        return layer.emit(
            Binary("multiply"), x, layer.emit(Slice(Shape(weights.shape.channels, 1, 1), (0, row, 0)), weights)
        )

    total = weighted(layer.input, 0)
    for row, source in enumerate(sources, 1):
        total = layer.emit(Binary("add"), total, weighted(_addend(layer, source), row))
    layer.flops = total.shape.size * len(sources)
    layer.detail = " ".join(map(str, sources)) + (f" {activation}" if activation != "linear" else "")
    return activate(layer, total, activation)


def scale_channels(layer: LayerBuilder) -> Tensor:
    source = layer.references("from")[0]
    channels, height, width = layer.output_of(source).shape
    return _gate(layer, source, Shape(1, height, width) if layer.flag("scale_wh") else Shape(channels, 1, 1))


def sam(layer: LayerBuilder) -> Tensor:
    source = layer.references("from")[0]
    return _gate(layer, source, layer.output_of(source).shape)


def _gate(layer: LayerBuilder, source: int, expected: Shape) -> Tensor:
    """Multiply layer `source` by the previous layer, which must have the `expected` shape."""
    activation = activation_name(layer, "linear")
    x = layer.output_of(source)
    gate = layer.input
    layer.likely_shape = x.shape
    layer.detail = str(source)
    if gate.shape != expected:
        code = "size-mismatch" if gate.shape.channels == expected.channels else "channel-mismatch"
        message = f"to scale layer {source} ({x.shape}), the layer before this one must give {expected}"
        layer.misfit("from", code, f"{message}, but it gives {gate.shape}.")
    return activate(layer, layer.emit(Binary("multiply"), x, gate), activation)


def _addend(layer: LayerBuilder, source: int) -> Tensor:
    """What a shortcut adds to its input for one source, in the input's shape.

    Only the channels that both have take part. If the maps differ in size, the larger is stepped through.
    """
    x = layer.output_of(source)
    shape = layer.input.shape
    alpha, beta = layer.number("alpha", 1), layer.number("beta", 1)
    common = Shape(*map(min, x.shape, shape))
    skip, spread = x.shape.width // common.width, shape.width // common.width
    if (skip, spread) != (x.shape.height // common.height, shape.height // common.height):
        message = f"shortcut {layer.index} adds layer {source} ({x.shape}) to {shape}, which is not in proportion."
        layer.misfit("from", "size-mismatch", message)
    if x.shape[1:] != shape[1:] and skip == spread == 1 and not layer.guessing:
        message = f"shortcut {layer.index} adds layer {source} ({x.shape}) to {shape}, so only their corners overlap."
        layer.warn("from", "partial-shortcut", f"{message} Check the network size.")
    elif x.shape[1:] != shape[1:] and not layer.guessing and _has_yolo_head(layer):
        message = f"shortcut {layer.index} adds layer {source} ({x.shape}) to {shape}, a map of another size."
        advice = "It is sampled as in pjreddie's Darknet, but AlexeyAB's aborts here. Check `from`."
        layer.warn("from", "shortcut-sizes", f"{message} {advice}")

    def sampled(tensor: Tensor, step: int) -> Tensor:
        return tensor if tensor.shape == common else layer.emit(Slice(common, step=(1, step, step)), tensor)

    x = scaled(layer, sampled(x, skip), beta)
    if alpha != 1:
        x = layer.emit(Binary("add"), x, scaled(layer, sampled(layer.input, spread), alpha - 1))
    return x if common == shape else layer.emit(Embed(shape, step=(1, spread, spread)), x)


def _has_yolo_head(layer: LayerBuilder) -> bool:
    """pjreddie's ResNets add maps of different sizes on purpose. A detector that does is likelier a slip."""
    return any(section.kind == "yolo" for section in layer.draft.config.layers)


def _shortcut_weights(layer: LayerBuilder, inputs: int) -> Tensor | None:
    """A constant with one row for each input, and one channel or as many as the layer has."""
    kind = layer.choice("weights_type", ("none", "per_feature", "per_layer", "per_channel"), "none")
    normalization = layer.choice("weights_normalization", ("none", "relu", "avg_relu", "softmax"), "none")
    if kind == "none":
        return None
    channels = layer.input.shape.channels if kind == "per_channel" else 1
    weights: Param = layer.stored("weights", inputs, channels)
    if normalization != "none":
        weights = Derived(_softmax_shares if normalization == "softmax" else _relu_shares, (weights,), weights.shape)
    return layer.emit(Constant(Derived(np.transpose, (weights,), (channels, inputs, 1))))


def _relu_shares(weights: FloatArray) -> FloatArray:
    return _shares(np.maximum(weights, 0.001))


def _softmax_shares(weights: FloatArray) -> FloatArray:
    return _shares(np.exp(weights - weights.max(axis=0)))


def _shares(weights: FloatArray) -> FloatArray:
    return weights / (1e-4 + weights.sum(axis=0))
