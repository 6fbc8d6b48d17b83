"""Darknet's activations as ONNX nodes, in the patterns that runtimes can fuse."""

from collections.abc import Callable

from pydarknet.export.builder import OnnxTensor


def _stair(x: OnnxTensor) -> OnnxTensor:
    whole = x.apply("Floor")
    half = (x * 0.5).apply("Floor")
    return half + (whole - half * 2) * (x - whole)


def _leaking_clip(x: OnnxTensor, limits: tuple[float, float], slope: float, shift: float, leak: float) -> OnnxTensor:
    """Return `slope * x + shift` between the limits. Outside them, the line continues with a slope of `leak`."""
    inside = x.apply("Clip", *limits)
    return inside.affine(slope, shift) + (x - inside) * leak


ACTIVATIONS: dict[str, Callable[[OnnxTensor], OnnxTensor]] = {
    "linear": lambda x: x,
    "logistic": lambda x: x.apply("Sigmoid"),
    "tanh": lambda x: x.apply("Tanh"),
    "relu": lambda x: x.apply("Relu"),
    "leaky": lambda x: x.apply("LeakyRelu", alpha=0.1),
    "relie": lambda x: x.apply("LeakyRelu", alpha=0.01),
    "relu6": lambda x: x.apply("Clip", 0, 6),
    "hardtan": lambda x: x.apply("Clip", -1, 1),
    "ramp": lambda x: x.apply("Relu") + x * 0.1,
    "loggy": lambda x: x.apply("Sigmoid").affine(2, -1),
    "elu": lambda x: x.apply("Elu"),
    "selu": lambda x: x.apply("Selu", alpha=1.6732, gamma=1.0507),
    "gelu": lambda x: x * (x * (x * x).affine(0.035677, 0.797885)).apply("Tanh").affine(0.5, 0.5),
    "swish": lambda x: x * x.apply("Sigmoid"),
    "mish": lambda x: x * x.apply("Softplus").apply("Tanh"),
    "hard_mish": lambda x: x * x.apply("HardSigmoid", alpha=0.5, beta=1.0),
    "plse": lambda x: _leaking_clip(x, (-4, 4), 0.125, 0.5, leak=0.01),
    "lhtan": lambda x: _leaking_clip(x, (0, 1), 1, 0, leak=0.001),
    "stair": _stair,
    "sign": lambda x: (x > 0).where(1, -1),
}
