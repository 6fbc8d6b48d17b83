"""Sections with learnt weights. The order of the `stored` calls is the order of the weights file."""

from dataclasses import replace
from math import prod

import numpy as np

from pydarknet.darknet.builder import LayerBuilder, Tensor
from pydarknet.darknet.layers.elementwise import activate, activation_name, reshaped
from pydarknet.darknet.layers.spatial import antialias, describe, strides
from pydarknet.graph.ops import Activation, BatchNorm, Constant, Conv, Embed, Local, Slice
from pydarknet.graph.params import Derived, Fixed, Param
from pydarknet.graph.passes import fold_batch_norm
from pydarknet.graph.shapes import Shape, Window
from pydarknet.support.arrays import FloatArray


def convolutional(layer: LayerBuilder) -> Tensor:
    x = layer.input
    activation = _filter_activation(layer)
    filters = layer.integer("filters", 1, least=1)
    size = layer.integer("size", 1, least=1)
    xnor = layer.flag("xnor")
    stride = strides(layer)
    blurred = layer.flag("antialiasing")
    groups = 1 if xnor else layer.integer("groups", 1, least=1)
    dilation = 1 if size == 1 else layer.integer("dilation", 1, least=1)
    padding = _padding(layer, size)
    layer.likely_shape = x.shape._replace(channels=filters)
    if dilation > 1 and 2 * padding != size - 1:
        message = f"with dilation={dilation}, Darknet is only right for an odd size with pad=1. Use those."
        layer.refuse("dilation", "bad-dilation", message)
    if x.shape.channels % groups or filters % groups:
        message = f"groups={groups} must divide both the {x.shape.channels} input channels and the {filters} filters."
        layer.misfit("groups", "indivisible", message)

    margin = (padding * dilation,) * 2
    window = Window((size, size), (1, 1) if blurred else stride, margin, margin, dilation)
    shape = (filters, x.shape.channels // groups, size, size)
    conv, norm = _shared_filters(layer, shape) or _own_filters(layer, shape, window)
    layer.draft.filters[layer.index] = conv, norm
    conv = replace(conv, window=window, groups=groups)
    x = _binary_conv(layer, conv, norm) if xnor else _normalized(layer, layer.emit(conv, x), norm)
    if xnor and layer.flag("bin_output") and layer.index not in layer.draft.joined:
        activation = "linear"
    layer.flops = 2 * prod(shape) * x.shape.pixels
    notes = [f"groups {groups}"] * (groups > 1) + [f"dilation {dilation}"] * (dilation > 1) + ["xnor"] * xnor
    layer.detail = " ".join([str(filters), describe(size, stride), activation, *notes])
    return antialias(layer, activate(layer, x, activation), stride)


def deconvolutional(layer: LayerBuilder) -> Tensor:
    """A transposed convolution is a plain one, with mirrored filters, over an input spread out with zeros."""
    activation = _filter_activation(layer)
    channels, height, width = layer.input.shape
    filters, size, stride = (layer.integer(key, 1, least=1) for key in ("filters", "size", "stride"))
    padding = _padding(layer, size)
    bias, norm = _bias_and_norm(layer, layer.stored("bias", filters))
    stored = layer.stored("weights", channels, filters, size, size)
    spread = Shape(channels, (height - 1) * stride + 1, (width - 1) * stride + 1)
    margin = max(size - 1 - padding, 0)
    excess = max(padding - size + 1, 0)
    window = Window((size, size), before=(margin, margin), after=(margin, margin))
    conv = Conv(Derived(_mirror, (stored,), (filters, channels, size, size)), bias, window)
    x = layer.emit(conv, layer.emit(Embed(spread, step=(1, stride, stride)), layer.input))
    if excess:
        inner = Shape(filters, x.shape.height - 2 * excess, x.shape.width - 2 * excess)
        x = layer.emit(Slice(inner, (0, excess, excess)), x)
    layer.detail = f"{filters} {describe(size, (stride, stride))} {activation}"
    return activate(layer, _normalized(layer, x, norm), activation)


def connected(layer: LayerBuilder) -> Tensor:
    activation = activation_name(layer, "logistic")
    outputs = layer.integer("output", 1, least=1)
    inputs = layer.input.shape.size
    offsets = layer.stored("bias", outputs)
    matrix = layer.stored("matrix", outputs, inputs)
    bias, norm = _bias_and_norm(layer, offsets)
    conv = Conv(replace(matrix, shape=(outputs, inputs, 1, 1)), bias, Window((1, 1)))
    x = layer.emit(conv, reshaped(layer, layer.input, Shape(inputs, 1, 1)))
    layer.detail = f"{outputs} {activation}"
    return activate(layer, _normalized(layer, x, norm), activation)


def local(layer: LayerBuilder) -> Tensor:
    activation = activation_name(layer, "logistic")
    source = layer.input.shape
    filters, size, stride = (layer.integer(key, 1, least=1) for key in ("filters", "size", "stride"))
    pad = layer.integer("pad", 0, least=0)
    if pad and 2 * pad != size - 1:
        message = (
            f"[local] pads by {pad} pixels, which Darknet only gets right for size={2 * pad + 1}. Use that, or pad=0."
        )
        layer.refuse("pad", "bad-value", message)
    window = Window((size, size), (stride, stride), (pad, pad), (pad, pad))
    shape = window.slide(source, filters)
    bias = layer.stored("bias", *shape)
    weights = layer.stored("weights", shape.pixels, filters, source.channels, size, size)
    layer.detail = f"{filters} {describe(size, window.stride)} {activation}"
    return activate(layer, layer.emit(Local(weights, bias, window), layer.input), activation)


def batchnorm(layer: LayerBuilder) -> Tensor:
    return layer.emit(_batch_norm(layer, layer.stored("shift", layer.input.shape.channels)), layer.input)


def implicit(layer: LayerBuilder) -> Tensor:
    filters = layer.integer("filters", 128, least=1)
    atoms = layer.integer("atoms", 1, least=1)
    return layer.emit(Constant(layer.stored("weights", filters, atoms, 1)))


def _filter_activation(layer: LayerBuilder) -> str:
    if "activation" not in layer.section.options:
        message = "no activation is given, so logistic is used, as in Darknet. Add activation=leaky, linear or another."
        layer.warn(None, "default-activation", message)
    return activation_name(layer, "logistic")


def _padding(layer: LayerBuilder, size: int) -> int:
    return size // 2 if layer.flag("pad") else layer.integer("padding", 0, least=0)


def _own_filters(layer: LayerBuilder, shape: tuple[int, ...], window: Window) -> tuple[Conv, BatchNorm | None]:
    filters = shape[0]
    rows = min(layer.integer("numload", 0, least=0), filters) or None
    if rows is not None and rows < filters:
        message = f"only {rows} of {filters} filters are in the weights file. Darknet leaves the rest random; here they"
        layer.warn("numload", "not-loaded", f"{message} are zeros. Remove the line to run a trained model.")
    bias, norm = _bias_and_norm(layer, layer.stored("bias", filters, rows=rows), rows)
    weights: Param = layer.stored("weights", *shape, rows=rows)
    if layer.flag("flipped"):
        weights = Derived(_filters_first, (weights,), shape)
    return Conv(weights, bias, window), norm


def _shared_filters(layer: LayerBuilder, shape: tuple[int, ...]) -> tuple[Conv, BatchNorm | None] | None:
    if layer.text("share_index") is None:
        return None
    owner = layer.references("share_index")[0]
    shared = layer.draft.filters.get(owner)
    if shared is None or shared[0].weights.shape != shape:
        message = f"layer {owner} is not a convolution with {shape[0]} filters of {shape[2]}x{shape[3]}x{shape[1]}"
        layer.misfit("share_index", "bad-reference", f"{message}, so its weights cannot be shared. Name one that is.")
    return shared


def _bias_and_norm(layer: LayerBuilder, bias: Param, rows: int | None = None) -> tuple[Param, BatchNorm | None]:
    """The convolution's own bias, and its batch norm. Darknet adds the stored bias after the norm."""
    if layer.flag("batch_normalize") or layer.flag("cbn"):
        return Fixed((0.0,), bias.shape), _batch_norm(layer, bias, rows)
    return bias, None


def _batch_norm(layer: LayerBuilder, bias: Param, rows: int | None = None) -> BatchNorm:
    if layer.flag("dontloadscales") and layer.section.kind != "batchnorm":
        message = f"layer {layer.index}'s batch norm is not in the weights file, so its variance is 0, as in Darknet."
        layer.warn("dontloadscales", "not-loaded", f"{message} Remove the line to run a trained model.")
        rows = 0
    scale = layer.stored("scale", *bias.shape, rows=rows, fill=1)
    mean, variance = (layer.stored(role, *bias.shape, rows=rows) for role in ("mean", "variance"))
    return BatchNorm(scale, mean, variance, bias)


def _normalized(layer: LayerBuilder, x: Tensor, norm: BatchNorm | None) -> Tensor:
    return layer.emit(norm, x) if norm else x


def _binary_conv(layer: LayerBuilder, conv: Conv, norm: BatchNorm | None) -> Tensor:
    """XNOR: signs of the input, padded with -1, against the signs of the filters after batch norm is folded in."""
    conv = fold_batch_norm(conv, norm) if norm else conv
    channels, height, width = layer.input.shape
    margin = conv.window.before[0]
    x = layer.emit(Activation("sign"), layer.input)
    if margin:
        x = layer.emit(Embed(Shape(channels, height + 2 * margin, width + 2 * margin), (0, margin, margin), fill=-1), x)
    weights = Derived(_binarize, (conv.weights,), conv.weights.shape)
    return layer.emit(replace(conv, weights=weights, window=replace(conv.window, before=(0, 0), after=(0, 0))), x)


def _binarize(weights: FloatArray) -> FloatArray:
    magnitude = np.abs(weights).mean(axis=(1, 2, 3), keepdims=True)
    return np.where(weights > 0, magnitude, -magnitude)


def _filters_first(weights: FloatArray) -> FloatArray:
    return weights.reshape(-1, len(weights)).T


def _mirror(weights: FloatArray) -> FloatArray:
    return weights[:, :, ::-1, ::-1].swapaxes(0, 1)
