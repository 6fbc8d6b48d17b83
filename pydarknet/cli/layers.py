"""An architecture as text."""

from pydarknet.darknet.architecture import Architecture, Layer
from pydarknet.darknet.weights import HEADER_BYTES

LAYER_HEADINGS = (">layer", "type", "details", ">input", ">output", ">BFLOPs")


def layer_row(layer: Layer) -> list[str]:
    source = "" if layer.section.kind == "route" else str(layer.input)
    flops = f"{layer.flops / 1e9:.3f}" if layer.flops else ""
    return [str(layer.index), layer.section.kind, layer.detail, source, str(layer.shape), flops]


def summary(architecture: Architecture) -> str:
    return (
        f"{len(architecture.layers)} layers, {architecture.floats:,} parameters, "
        f"{architecture.bflops:.3f} BFLOPs at {architecture.input}, "
        f"weights file of {HEADER_BYTES + 4 * architecture.floats:,} bytes"
    )
