"""Sections that pool, enlarge, crop or rearrange a feature map."""

from typing import Literal

import numpy as np

from pydarknet.darknet.builder import LayerBuilder, Tensor
from pydarknet.darknet.layers.elementwise import reshaped, scaled
from pydarknet.graph.ops import Affine, Conv, Embed, Pool, Rearrange, Slice, Upsample
from pydarknet.graph.params import Fixed
from pydarknet.graph.shapes import Pair, Shape, Window
from pydarknet.support.arrays import ceil_div

_BLUR = tuple(row * column / 16 for row in (1, 2, 1) for column in (1, 2, 1))


def strides(layer: LayerBuilder) -> Pair:
    both = layer.integer("stride", 1, least=1)
    return layer.integer("stride_y", both, least=1), layer.integer("stride_x", both, least=1)


def describe(size: int, stride: Pair) -> str:
    return f"{size}x{size}/" + (str(stride[0]) if stride[0] == stride[1] else f"{stride[1]}x{stride[0]}")


def antialias(layer: LayerBuilder, x: Tensor, stride: Pair) -> Tensor:
    """Add the blur of an antialiased layer. The layer itself runs at stride 1, and the blur applies the stride."""
    mode = layer.integer("antialiasing", 0)
    channels = x.shape.channels
    if mode == 0:
        return x
    if mode == 2:
        taps: tuple[float, ...] = (0.25,)
        size = 2
        margin = 0
    else:
        taps = _BLUR
        size = 3
        margin = 1
    window = Window((size, size), stride, (margin, margin), (margin, margin))
    x = layer.emit(Conv(Fixed(taps, (channels, 1, size, size)), Fixed((0.0,), (channels,)), window, channels), x)
    layer.flops += 2 * window.taps * x.shape.size
    return x


def maxpool(layer: LayerBuilder) -> Tensor:
    if layer.flag("maxpool_depth"):
        return _max_over_channels(layer)
    stride = strides(layer)
    return antialias(layer, _pool(layer, "max", (1, 1) if layer.flag("antialiasing") else stride), stride)


def local_avgpool(layer: LayerBuilder) -> Tensor:
    return _pool(layer, "mean", strides(layer))


def avgpool(layer: LayerBuilder) -> Tensor:
    _, height, width = layer.input.shape
    return layer.emit(Pool("mean", Window((height, width))), layer.input)


def upsample(layer: LayerBuilder) -> Tensor:
    stride = layer.integer("stride", 2)
    scale = layer.number("scale", 1)
    layer.detail = f"{stride}x"
    if stride == 0:
        layer.refuse("stride", "bad-value", "'stride' cannot be 0. The default is 2.")
    if stride > 0:
        return scaled(layer, layer.emit(Upsample(stride), layer.input), scale)
    block = (-stride, -stride)
    _require_whole_blocks(layer, -stride)
    return scaled(layer, layer.emit(Pool("mean", Window(block, block)), layer.input), scale * stride**2)


def reorg(layer: LayerBuilder) -> Tensor:
    """`[reorg3d]` moves blocks of pixels into channels. `[reorg]` does too, but swaps the input and output shapes."""
    stride = layer.integer("stride", 1, least=1)
    reverse = layer.flag("reverse")
    source = layer.input.shape
    layer.detail = f"/{stride}"
    if extra := layer.integer("extra", 0, least=0):
        flat = reshaped(layer, layer.input, Shape(source.size, 1, 1))
        return layer.emit(Embed(Shape(source.size + extra, 1, 1)), flat)
    if reverse:
        shape = Shape(_split_channels(layer, source, stride), source.height * stride, source.width * stride)
    else:
        _require_whole_blocks(layer, stride)
        shape = Shape(source.channels * stride**2, source.height // stride, source.width // stride)
    if layer.flag("flatten"):
        view = (source.pixels, source.channels) if reverse else (source.channels, source.pixels)
        return layer.emit(Rearrange(shape, view, (1, 0)), layer.input)

    deep = shape if layer.section.kind == "reorg3d" else source
    channels = _split_channels(layer, deep, stride)
    if reverse:
        op = Rearrange(shape, (stride, stride, channels, deep.height, deep.width), (2, 3, 0, 4, 1))
    else:
        op = Rearrange(shape, (channels, deep.height, stride, deep.width, stride), (2, 4, 0, 1, 3))
    return layer.emit(op, layer.input)


def crop(layer: LayerBuilder) -> Tensor:
    source = layer.input.shape
    shape = Shape(source.channels, layer.integer("crop_height", 1, least=1), layer.integer("crop_width", 1, least=1))
    layer.likely_shape = shape
    if shape.height > source.height or shape.width > source.width:
        message = f"This layer cannot crop {shape} out of its {source} input. Use a larger network size."
        layer.refuse_shape("crop_width", "size-mismatch", message)
    start = (0, (source.height - shape.height) // 2, (source.width - shape.width) // 2)
    x = layer.emit(Slice(shape, start), layer.input)
    return x if layer.flag("noadjust") else layer.emit(Affine(2, -1), x)


def _pool(layer: LayerBuilder, kind: Literal["max", "mean"], stride: Pair) -> Tensor:
    source = layer.input.shape
    size = layer.integer("size", layer.integer("stride", 1), least=1)
    total = layer.integer("padding", size - 1, least=0)
    before = total // 2

    def padding_after(side: int, step: int) -> int:
        # C's division rounds toward zero, so a window that overhangs by less than a stride still gives one output.
        overhang = size - side - total
        return total - before + (overhang if 0 < overhang < step else 0)

    bottom = padding_after(source.height, stride[0])
    right = padding_after(source.width, stride[1])
    x = layer.emit(Pool(kind, Window((size, size), stride, (before, before), (bottom, right))), layer.input)
    layer.flops = size**2 * x.shape.size
    layer.detail = describe(size, strides(layer))
    return x


def _max_over_channels(layer: LayerBuilder) -> Tensor:
    """Make output channel g the maximum of input channels g, g + out_channels, ..., by pooling a reshaped tensor."""
    source = layer.input.shape
    groups = layer.integer("out_channels", 1, least=1)
    rounds = ceil_div(source.channels, groups)
    shape = source._replace(channels=groups)
    x = layer.emit(Embed(source._replace(channels=rounds * groups), fill=float(np.finfo(np.float32).min)), layer.input)
    x = layer.emit(Pool("max", Window((rounds, 1))), reshaped(layer, x, Shape(1, rounds, shape.size)))
    layer.flops = layer.integer("size", layer.integer("stride", 1)) ** 2 * source.size
    layer.detail = "over channels"
    return reshaped(layer, x, shape)


def _require_whole_blocks(layer: LayerBuilder, block: int) -> None:
    source = layer.input.shape
    if source.height % block or source.width % block:
        message = f"The {source} input of layer {layer.index} cannot be split into {block}x{block} blocks."
        layer.refuse_shape("stride", "size-mismatch", message)


def _split_channels(layer: LayerBuilder, shape: Shape, stride: int) -> int:
    if shape.channels % stride**2:
        message = f"stride={stride} needs a multiple of {stride**2} channels, but this layer has {shape.channels}."
        layer.refuse_shape("stride", "indivisible", message)
    return shape.channels // stride**2
