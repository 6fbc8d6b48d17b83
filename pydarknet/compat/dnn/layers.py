"""OpenCV's names for the layers of a cfg.

OpenCV makes separate layers for batch norm and activation, so one cfg layer can become three.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from pydarknet.darknet.architecture import Architecture, Layer
from pydarknet.darknet.options import SectionOptions
from pydarknet.graph.ops import Activation, BatchNorm, Concat, Normalize
from pydarknet.support.diagnostics import Report

# OpenCV's name prefix and layer type for each section. A section that OpenCV cannot read keeps its own name.
_SECTIONS = {
    "convolutional": ("conv", "Convolution"),
    "connected": ("fullyConnected", "InnerProduct"),
    "maxpool": ("pool", "Pooling"),
    "avgpool": ("avgpool", "Pooling"),
    "upsample": ("upsample", "Resize"),
    "reorg": ("reorg", "Reorg"),
    "crop": ("crop", "Slice"),
    "shortcut": ("shortcut", "Eltwise"),
    "sam": ("sam", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "softmax": ("softmax", "Softmax"),
    "dropout": ("identity", "Identity"),
    "cost": ("identity", "Identity"),
}
_ACTIVATION_TYPES = {"leaky": "ReLU", "relu": "ReLU", "logistic": "Sigmoid", "tanh": "TanH"}
_ENDS_IN_ACTIVATION = ("convolutional", "deconvolutional", "connected", "local", "shortcut", "sam", "scale_channels")


@dataclass(frozen=True)
class NamedLayer:
    """The result of `Net.getLayer`. Only `name`, `type` and `outputNameToIndex` also exist in OpenCV."""

    name: str
    type: str
    node: int
    """The node of the graph that holds the output."""
    layout: Literal["planes", "pixels", "vector", "rows"] = "planes"
    """OpenCV's layout of the output: channels first, channels last, flat, or decoded into one row for each box."""
    head: Layer | None = None

    def outputNameToIndex(self, outputName: str) -> int:
        """Return -1, because the outputs of Darknet layers have no names."""
        return -1


def name_layers(network: Architecture) -> list[NamedLayer]:
    """Return the layers in the order of their ids. The first is the input, which `getLayerNames` leaves out."""
    by_layer = groupby(range(len(network.nodes)), lambda node: network.nodes[node].layer)
    nodes_of = {index: [*nodes] for index, nodes in by_layer}
    layers = [NamedLayer("_input", "", 0)]
    for layer in network.layers:
        layers += _stages(network, layer, nodes_of.get(layer.index, []), layers[-1])
    return layers


def unconnected(network: Architecture, layers: list[NamedLayer]) -> list[int]:
    """Return the ids of the detection layers, and of any other layer whose output is not used."""
    read = {source for node in network.nodes for source in node.inputs}
    last_of = {layer.node: number for number, layer in enumerate(layers)}
    return sorted(number for node, number in last_of.items() if node not in read or layers[number].head)


def sources_of(network: Architecture, layers: list[NamedLayer]) -> list[list[int]]:
    """Return, for each layer, the ids of the layers that are its inputs."""
    ids: dict[int, int] = {}
    sources = []

    def named(node: int) -> list[int]:
        return [ids[node]] if node in ids else [each for source in network.nodes[node].inputs for each in named(source)]

    for number, layer in enumerate(layers):
        sources.append([max(number - 1, 0)] if layer.head or not number else named(layer.node))
        if layer.layout != "pixels":
            ids[layer.node] = number
    return sources


def _stages(network: Architecture, layer: Layer, nodes: list[int], previous: NamedLayer) -> Iterator[NamedLayer]:
    kind = layer.section.kind
    index = layer.index
    if layer.head:
        yield NamedLayer(f"permute_{index}", "Permute", previous.node, "pixels")
        yield NamedLayer("detection_out" if kind == "region" else f"yolo_{index}", "Region", layer.node, "rows", layer)
        return
    if kind == "route":
        if not nodes:
            stem = "identity"
        elif isinstance(network.nodes[nodes[-1]].op, Concat):
            stem = "concat"
        else:
            stem = "slice"
        yield NamedLayer(f"{stem}_{index}", stem.title(), layer.node)
        return

    is_flat = kind == "connected" or (previous.layout == "vector" and kind in ("softmax", "dropout", "cost"))
    stem, type_name = _SECTIONS.get(kind, (kind, kind.title()))
    # Work back from the output, and split off the activation and the batch norm as OpenCV does.
    stages = []
    node = layer.node
    options = SectionOptions(layer.section, Report())
    activation = next((own for own in reversed(nodes) if _is_activation(network, own)), None)
    name = options.text("activation") or ("logistic" if activation else "linear")
    name = "swish" if name == "silu" else name
    if kind in _ENDS_IN_ACTIVATION and name != "linear":
        stages.append((f"{name}_{index + 1}", _ACTIVATION_TYPES.get(name, name.title()), node))
        node = network.nodes[activation].inputs[0] if activation else node
    if kind in _ENDS_IN_ACTIVATION and options.flag("batch_normalize"):
        stages.append((f"bn_{index}", "BatchNorm", node))
        node = network.nodes[node].inputs[0] if isinstance(network.nodes[node].op, BatchNorm) else node
    for stage in ((f"{stem}_{index}", type_name, node), *reversed(stages)):
        yield NamedLayer(*stage, "vector" if is_flat else "planes")


def _is_activation(network: Architecture, node: int) -> bool:
    op = network.nodes[node].op
    # "sign" is not the layer's activation: an xnor layer applies it to its input, before the convolution.
    return isinstance(op, Activation | Normalize) and op != Activation("sign")
