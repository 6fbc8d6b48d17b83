"""Sections to a graph. Loading and `validate` both come through here, so they cannot disagree."""

from pydarknet.darknet.architecture import Architecture, Layer
from pydarknet.darknet.builder import MAX_FLOATS, Draft, LayerBuilder, Tensor
from pydarknet.darknet.cfg import Config
from pydarknet.darknet.keys import ALIASES, GPU_ONLY, UNSUPPORTED
from pydarknet.darknet.layers import LOWERINGS
from pydarknet.darknet.options import SectionOptions
from pydarknet.graph.graph import Node
from pydarknet.graph.ops import Input
from pydarknet.graph.shapes import Shape
from pydarknet.support.arrays import Size
from pydarknet.support.diagnostics import ModelError, Report
from pydarknet.support.text import quoted, suggestion

_STAND_IN_INPUT = Shape(3, 416, 416)


def lower(config: Config, size: Size | None, report: Report, training: bool = False) -> Architecture:
    """Lower every layer, going on past errors. The result can be run only if `report` gained none."""
    draft = Draft(config, report, [], training)
    net = SectionOptions(config.net, report)
    try:
        shape = _input_shape(net, size)
        letterbox = net.flag("letter_box")
    except ModelError as error:
        report.diagnostics += error.diagnostics
        shape = _STAND_IN_INPUT
        letterbox = False
        draft.guessed.add(-1)
    draft.nodes.append(Node(Input(shape), (), shape, -1))
    draft.joined = _joined_layers(config)
    for index in range(len(config.layers)):
        draft.layers.append(_lower_layer(LayerBuilder(draft, index)))
    _compare_heads(draft)
    return Architecture(config, tuple(draft.nodes), tuple(draft.layers), tuple(draft.blobs), letterbox)


def _input_shape(net: SectionOptions, size: Size | None) -> Shape:
    if size is None and net.text("inputs") and not any(net.flag(key) for key in ("width", "height", "channels")):
        return Shape(net.integer("inputs", 0, least=1), 1, 1)
    width, height = size or (net.integer("width", 0, least=1), net.integer("height", 0, least=1))
    shape = Shape(net.integer("channels", 0, least=1), height, width)
    if shape.size > MAX_FLOATS:
        net.refuse("width", "limit", f"a {shape} input is past the memory limit of {MAX_FLOATS:,} floats in one array.")
    return shape


def _lower_layer(layer: LayerBuilder) -> Layer:
    draft = layer.draft
    try:
        output = _dispatch(layer)
    except ModelError as error:
        draft.report.diagnostics += error.diagnostics
        draft.nodes.append(Node(Input(layer.likely_shape), (), layer.likely_shape, layer.index))
        output = Tensor(len(draft.nodes) - 1, layer.likely_shape)
        layer.guessing = True
    if layer.guessing:
        draft.guessed.add(layer.index)
    return Layer(
        layer.index,
        layer.section,
        output.node,
        layer.input.shape,
        output.shape,
        layer.flops,
        layer.detail,
        layer.head,
        layer.tree,
    )


def _dispatch(layer: LayerBuilder) -> Tensor:
    kind = layer.section.kind
    if kind in UNSUPPORTED:
        message = f"[{kind}] is not supported: {UNSUPPORTED[kind]}. Run this model with Darknet itself."
        layer.refuse(None, "unsupported-section", message)
    if kind == "net":
        layer.refuse(None, "unknown-section", "[net] may only be the first section. Were two cfgs joined?")
    if kind not in LOWERINGS:
        hint = suggestion(kind, [*LOWERINGS, *ALIASES]) or " It may come from a fork of Darknet."
        layer.refuse(None, "unknown-section", f"unknown section '{quoted(kind)}'.{hint}")
    for key in GPU_ONLY.get(kind, ()):
        if layer.flag(key):
            message = f"'{key}' only has an effect in Darknet's GPU build; it is ignored here, as on Darknet's CPU."
            layer.warn(key, "gpu-only-key", f"{message} Expect other results than on a GPU.")
    return LOWERINGS[kind](layer)


def _joined_layers(config: Config) -> set[int]:
    """Known before lowering starts, because it changes what an earlier layer with `bin_output` does."""
    joined: set[int] = set()
    for index, section in enumerate(config.layers):
        try:
            numbers = SectionOptions(section, Report()).integers("layers" if section.kind == "route" else "from")
        except ModelError:
            continue  # reported when the layer is lowered
        joined.update(index + number if number < 0 else number for number in numbers)
    return joined


def _compare_heads(draft: Draft) -> None:
    heads = [(SectionOptions(layer.section, draft.report), layer.head) for layer in draft.layers if layer.head]
    if not heads:
        return
    last_options, last = heads[-1]
    for options, head in heads[:-1]:
        if head.classes != last.classes:
            message = (
                f"classes={head.classes} here, but classes={last.classes} on line {last_options.place('classes').line}."
            )
            draft.report.error(options.place("classes"), "head-classes", f"{message} Give every head the same count.")
        if head.nms_exponent != last.nms_exponent:
            message = f"this head's NMS differs from that of the last (line {last_options.place('nms_kind').line})"
            options.warn("nms_kind", "head-nms", f"{message}, which is used for all, as in Darknet. Make them agree.")
