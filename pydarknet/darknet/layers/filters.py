"""Sections that have trained weights. The `stored` calls must be in the same order as the arrays in the file."""

from dataclasses import replace
from math import prod

from pydarknet.darknet.builder import LayerBuilder, Tensor
from pydarknet.darknet.layers.elementwise import activate, activation_name, reshaped
from pydarknet.darknet.layers.spatial import antialias, describe, strides
from pydarknet.graph.derivations import binarize, filters_first, mirror
from pydarknet.graph.ops import Activation, BatchNorm, Constant, Conv, Embed, Local, Slice
from pydarknet.graph.params import Derived, Fixed, Param
from pydarknet.graph.passes import fold_batch_norm
from pydarknet.graph.shapes import Shape, Window
from pydarknet.support.text import plural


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
        message = f"With dilation={dilation}, Darknet gives correct results only for an odd size with pad=1."
        layer.refuse("dilation", "bad-dilation", f"{message} Use an odd size and set pad=1.")
    if x.shape.channels % groups or filters % groups:
        message = f"groups={groups} must divide both the {x.shape.channels} input channels and the {filters} filters."
        layer.refuse_shape("groups", "indivisible", message)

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
    layer.detail = f"{filters} {describe(size, stride)} {activation}"
    if groups > 1:
        layer.detail += f" groups {groups}"
    if dilation > 1:
        layer.detail += f" dilation {dilation}"
    if xnor:
        layer.detail += " xnor"
    return antialias(layer, activate(layer, x, activation), stride)


def deconvolutional(layer: LayerBuilder) -> Tensor:
    """Lower a transposed convolution to a plain one with mirrored filters, on an input with zeros between pixels."""
    activation = _filter_activation(layer)
    channels, height, width = layer.input.shape
    filters = layer.integer("filters", 1, least=1)
    size = layer.integer("size", 1, least=1)
    stride = layer.integer("stride", 1, least=1)
    padding = _padding(layer, size)
    bias, norm = _bias_and_norm(layer, layer.stored("bias", filters))
    stored = layer.stored("weights", channels, filters, size, size)
    spread = Shape(channels, (height - 1) * stride + 1, (width - 1) * stride + 1)
    margin = max(size - 1 - padding, 0)
    excess = max(padding - size + 1, 0)
    window = Window((size, size), before=(margin, margin), after=(margin, margin))
    conv = Conv(Derived(mirror, (stored,), (filters, channels, size, size)), bias, window)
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
    filters = layer.integer("filters", 1, least=1)
    size = layer.integer("size", 1, least=1)
    stride = layer.integer("stride", 1, least=1)
    pad = layer.integer("pad", 0, least=0)
    if pad and 2 * pad != size - 1:
        message = (
            f"[local] pads by {plural(pad, 'pixel')}, and Darknet then gives correct results only for "
            f"size={2 * pad + 1}. Use that size, or set pad=0."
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
        message = "This layer has no activation, so logistic is used, as in Darknet."
        layer.warn(None, "default-activation", f"{message} Add a line such as activation=leaky or activation=linear.")
    return activation_name(layer, "logistic")


def _padding(layer: LayerBuilder, size: int) -> int:
    return size // 2 if layer.flag("pad") else layer.integer("padding", 0, least=0)


def _own_filters(layer: LayerBuilder, shape: tuple[int, ...], window: Window) -> tuple[Conv, BatchNorm | None]:
    filters = shape[0]
    rows = min(layer.integer("numload", 0, least=0), filters) or None
    if rows is not None and rows < filters:
        message = (
            f"Only {rows} of the {filters} filters are read from the weights file. Darknet leaves the others random, "
            "and pydarknet sets them to zero. Remove this line to run a trained model."
        )
        layer.warn("numload", "not-loaded", message)
    bias, norm = _bias_and_norm(layer, layer.stored("bias", filters, rows=rows), rows)
    weights: Param = layer.stored("weights", *shape, rows=rows)
    if layer.flag("flipped"):
        weights = Derived(filters_first, (weights,), shape)
    return Conv(weights, bias, window), norm


def _shared_filters(layer: LayerBuilder, shape: tuple[int, ...]) -> tuple[Conv, BatchNorm | None] | None:
    if layer.text("share_index") is None:
        return None
    owner = layer.references("share_index")[0]
    shared = layer.draft.filters.get(owner)
    if shared is None or shared[0].weights.shape != shape:
        message = (
            f"Layer {owner} is not a convolution with {shape[0]} filters of {shape[2]}x{shape[3]}x{shape[1]}, "
            "so its weights cannot be shared. Set share_index to a convolution of that shape."
        )
        layer.refuse_shape("share_index", "bad-reference", message)
    return shared


def _bias_and_norm(layer: LayerBuilder, bias: Param, rows: int | None = None) -> tuple[Param, BatchNorm | None]:
    """Return the convolution's bias and its batch norm. Darknet adds the stored bias after the batch norm."""
    if layer.flag("batch_normalize") or layer.flag("cbn"):
        return Fixed((0.0,), bias.shape), _batch_norm(layer, bias, rows)
    return bias, None


def _batch_norm(layer: LayerBuilder, bias: Param, rows: int | None = None) -> BatchNorm:
    if layer.flag("dontloadscales") and layer.section.kind != "batchnorm":
        message = (
            f"The batch norm of layer {layer.index} is not read from the weights file, so its variance is 0, "
            "as in Darknet. Remove this line to run a trained model."
        )
        layer.warn("dontloadscales", "not-loaded", message)
        rows = 0
    scale = layer.stored("scale", *bias.shape, rows=rows, fill=1)
    mean = layer.stored("mean", *bias.shape, rows=rows)
    variance = layer.stored("variance", *bias.shape, rows=rows)
    return BatchNorm(scale, mean, variance, bias)


def _normalized(layer: LayerBuilder, x: Tensor, norm: BatchNorm | None) -> Tensor:
    return layer.emit(norm, x) if norm else x


def _binary_conv(layer: LayerBuilder, conv: Conv, norm: BatchNorm | None) -> Tensor:
    """Lower an XNOR convolution, which convolves the signs of the input with the signs of the filters.

    The input is padded with -1. Batch norm is folded into the filters before their signs are taken.
    """
    conv = fold_batch_norm(conv, norm) if norm else conv
    channels, height, width = layer.input.shape
    margin = conv.window.before[0]
    x = layer.emit(Activation("sign"), layer.input)
    if margin:
        x = layer.emit(Embed(Shape(channels, height + 2 * margin, width + 2 * margin), (0, margin, margin), fill=-1), x)
    weights = Derived(binarize, (conv.weights,), conv.weights.shape)
    return layer.emit(replace(conv, weights=weights, window=replace(conv.window, before=(0, 0), after=(0, 0))), x)
