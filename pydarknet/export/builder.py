"""Building an ONNX graph with Python arithmetic on its tensors. This is the only module that imports `onnx`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pydarknet import __version__
from pydarknet.errors import DarknetError

try:
    import onnx
except ImportError as error:
    message = f"Export needs the onnx package ({error}). Install it with: pip install 'pydarknet[onnx]'"
    raise DarknetError(message) from error

PRODUCER = "pydarknet"
FLOAT = onnx.TensorProto.FLOAT

# Every runtime in use supports opset 13, and it is the first to have a softmax along any axis.
_OPSET = 13
_IR_VERSION = 7
_MAX_BYTES = 2**31 - (1 << 24)  # protobuf's limit, minus room for the nodes

Operand: TypeAlias = "OnnxTensor | NDArray[Any] | float | Sequence[int] | None"
"""A node's input. A number becomes a float32 constant and a sequence an int64 one. None omits an optional input."""


@dataclass(frozen=True)
class OnnxTensor:
    """A tensor of the graph. Its first axis is the batch, which methods keep unless an argument names axis 0."""

    builder: "OnnxBuilder"
    name: str

    def apply(self, op: str, *others: Operand, **attributes: Any) -> "OnnxTensor":
        return self.builder.node(op, self, *others, **attributes)

    def reshape(self, *shape: int) -> "OnnxTensor":
        return self.apply("Reshape", (0, *shape))

    def transpose(self, *axes: int) -> "OnnxTensor":
        return self if axes == tuple(range(len(axes))) else self.apply("Transpose", perm=axes)

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "OnnxTensor":
        return self.apply("Slice", [start], [start + (count - 1) * step + 1], [axis], [step])

    def gather(self, axis: int, indices: NDArray[Any]) -> "OnnxTensor":
        return self.apply("Gather", indices.astype(np.int64), axis=axis)

    def pad(self, before: Sequence[int], after: Sequence[int], fill: float = 0.0) -> "OnnxTensor":
        return self.apply("Pad", (0, *before, 0, *after), fill) if any((*before, *after)) else self

    def affine(self, gain: "NDArray[Any] | float", shift: "NDArray[Any] | float") -> "OnnxTensor":
        scaled = self if np.all(gain == 1) else self * gain
        return scaled if np.all(shift == 0) else scaled + shift

    def where(self, chosen: Operand, otherwise: Operand) -> "OnnxTensor":
        return self.apply("Where", chosen, otherwise)

    def __add__(self, other: Operand) -> "OnnxTensor":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "OnnxTensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "OnnxTensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "OnnxTensor":
        return self.apply("Div", other)

    def __gt__(self, other: Operand) -> "OnnxTensor":
        return self.apply("Greater", other)

    def __lt__(self, other: Operand) -> "OnnxTensor":
        return self.apply("Less", other)


def concat(values: Sequence[OnnxTensor], axis: int) -> OnnxTensor:
    return values[0].apply("Concat", *values[1:], axis=axis) if len(values) > 1 else values[0]


class OnnxBuilder:
    def __init__(self, input_name: str, shape: Sequence[int]) -> None:
        self.input = OnnxTensor(self, input_name)
        self.scope = ""
        """The prefix of new nodes' names, so that a model viewer shows which cfg layer each node came from."""
        self._model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name=PRODUCER, producer_version=__version__)
        self._model.opset_import.add(domain="", version=_OPSET)
        self._graph = self._model.graph
        self._graph.input.append(_batch_of(input_name, shape))
        self._bytes = 0

    def node(self, op: str, *inputs: Operand, **attributes: Any) -> OnnxTensor:
        name = f"{self.scope}/{op}_{len(self._graph.node)}"
        sources = ["" if operand is None else self.value(operand).name for operand in inputs]
        self._graph.node.append(onnx.helper.make_node(op, sources, [name], name, **attributes))
        return OnnxTensor(self, name)

    def value(self, operand: Operand) -> OnnxTensor:
        if isinstance(operand, OnnxTensor):
            return operand
        is_index = isinstance(operand, Sequence) or (isinstance(operand, np.ndarray) and operand.dtype == np.int64)
        array = np.asarray(operand, np.int64 if is_index else np.float32)
        self._bytes += array.nbytes
        if self._bytes > _MAX_BYTES:
            raise DarknetError("The model's weights exceed the limit of 2 GB for an ONNX file.")
        name = f"{self.scope}/constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return OnnxTensor(self, name)

    def output(self, name: str, value: OnnxTensor, shape: Sequence[int]) -> None:
        self._graph.node.append(onnx.helper.make_node("Identity", [value.name], [name], name))
        self._graph.output.append(_batch_of(name, shape))

    def finish(self, title: str, metadata: Mapping[str, str]) -> bytes:
        """Check the model with `onnx.checker`, and return the contents of its file."""
        self._graph.name = title
        onnx.helper.set_model_props(self._model, dict(metadata))
        data = self._model.SerializeToString()
        onnx.checker.check_model(data)
        return data


def _batch_of(name: str, shape: Sequence[int]) -> Any:
    return onnx.helper.make_tensor_value_info(name, FLOAT, ["batch", *shape])
