"""Sections that read the outputs of earlier layers."""

import numpy as np

from pydarknet.darknet.builder import LayerBuilder, Tensor
from pydarknet.darknet.layers.elementwise import activate, activation_name, scaled
from pydarknet.graph.derivations import relu_shares, softmax_shares
from pydarknet.graph.ops import Binary, Concat, Constant, Embed, Slice
from pydarknet.graph.params import Derived, Param
from pydarknet.graph.shapes import Shape


def route(layer: LayerBuilder) -> Tensor:
    layer.guessing = False  # A route reads the previous layer only if `layers` lists it.
    sources = layer.references("layers")
    groups = layer.integer("groups", 1, least=1)
    group = layer.integer("group_id", 0, least=0)
    if group >= groups:
        message = f"This layer has group_id={group}, but groups={groups} allows only 0 to {groups - 1}."
        layer.refuse("group_id", "bad-value", message)
    parts = [layer.output_of(source) for source in sources]
    first = parts[0].shape
    layer.likely_shape = first._replace(channels=max(sum(part.shape.channels for part in parts) // groups, 1))
    layer.detail = " ".join(map(str, sources)) + (f" group {group}/{groups}" if groups > 1 else "")
    for source, (_, shape) in zip(sources, parts, strict=True):
        if shape[1:] != first[1:]:
            message = (
                f"The route at layer {layer.index} joins layer {sources[0]} ({first}) and layer {source} ({shape})"
            )
            layer.refuse_shape("layers", "size-mismatch", f"{message}, which differ in width or height.")
        if shape.channels % groups:
            message = (
                f"The {shape.channels} channels of layer {source} cannot be split into {groups} equal groups. "
                f"Set groups to a divisor of {shape.channels}."
            )
            layer.refuse_shape("groups", "indivisible", message)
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
        factor = layer.emit(Slice(Shape(weights.shape.channels, 1, 1), (0, row, 0)), weights)
        return layer.emit(Binary("multiply"), x, factor)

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
        message = f"To scale layer {source} ({x.shape}), the previous layer must output {expected}"
        layer.refuse_shape("from", code, f"{message}, but it outputs {gate.shape}.")
    return activate(layer, layer.emit(Binary("multiply"), x, gate), activation)


def _addend(layer: LayerBuilder, source: int) -> Tensor:
    """Return what a shortcut adds to its input for one source layer, in the shape of the input.

    Only the channels that both tensors have are added. If their sizes differ, the larger is sampled with a stride.
    """
    x = layer.output_of(source)
    shape = layer.input.shape
    alpha = layer.number("alpha", 1)
    beta = layer.number("beta", 1)
    common = Shape(*map(min, x.shape, shape))
    skip = x.shape.width // common.width
    spread = shape.width // common.width
    addition = f"The shortcut at layer {layer.index} adds layer {source} ({x.shape}) to its {shape} input"
    if (skip, spread) != (x.shape.height // common.height, shape.height // common.height):
        layer.refuse_shape("from", "size-mismatch", f"{addition}, but their widths and heights are not in proportion.")
    if x.shape[1:] != shape[1:] and skip == spread == 1 and not layer.guessing:
        layer.warn("from", "partial-shortcut", f"{addition}, so they overlap only in part. Check the network size.")
    elif x.shape[1:] != shape[1:] and not layer.guessing and _has_yolo_head(layer):
        message = (
            f"{addition}, which has a different size. The larger one is sampled as in pjreddie's Darknet, "
            "but AlexeyAB's Darknet aborts here. Check the value of 'from'."
        )
        layer.warn("from", "shortcut-sizes", message)

    def sampled(tensor: Tensor, step: int) -> Tensor:
        return tensor if tensor.shape == common else layer.emit(Slice(common, step=(1, step, step)), tensor)

    x = scaled(layer, sampled(x, skip), beta)
    if alpha != 1:
        x = layer.emit(Binary("add"), x, scaled(layer, sampled(layer.input, spread), alpha - 1))
    return x if common == shape else layer.emit(Embed(shape, step=(1, spread, spread)), x)


def _has_yolo_head(layer: LayerBuilder) -> bool:
    """pjreddie's ResNets add feature maps of different sizes on purpose. In a detector, that is usually a mistake."""
    return any(section.kind == "yolo" for section in layer.draft.config.layers)


def _shortcut_weights(layer: LayerBuilder, inputs: int) -> Tensor | None:
    """Return the shortcut's weights, if it has any: one row for each input, with one channel or all of the layer's."""
    kind = layer.choice("weights_type", ("none", "per_feature", "per_layer", "per_channel"), "none")
    normalization = layer.choice("weights_normalization", ("none", "relu", "avg_relu", "softmax"), "none")
    if kind == "none":
        return None
    channels = layer.input.shape.channels if kind == "per_channel" else 1
    weights: Param = layer.stored("weights", inputs, channels)
    if normalization != "none":
        weights = Derived(softmax_shares if normalization == "softmax" else relu_shares, (weights,), weights.shape)
    return layer.emit(Constant(Derived(np.transpose, (weights,), (channels, inputs, 1))))
