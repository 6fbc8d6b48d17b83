"""What a section's lowering function works with: its options, the layers before it, and the growing graph."""

from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple, NoReturn

from pydarknet.darknet.architecture import Blob, Head, Layer
from pydarknet.darknet.cfg import Config
from pydarknet.darknet.options import SectionOptions
from pydarknet.darknet.tree import Tree, parse_tree
from pydarknet.graph.graph import Node
from pydarknet.graph.ops import BatchNorm, Conv, Op
from pydarknet.graph.params import Stored
from pydarknet.graph.shapes import Shape
from pydarknet.support.diagnostics import ModelError, Report
from pydarknet.support.reading import find_named_file, is_file, read_lines
from pydarknet.support.text import quoted

MAX_FLOATS = 2**31 - 1  # in one tensor or one array of weights; Darknet's own limit


class Tensor(NamedTuple):
    node: int
    shape: Shape


@dataclass
class Draft:
    """An architecture under construction."""

    config: Config
    report: Report
    nodes: list[Node]
    training: bool
    layers: list[Layer] = field(default_factory=list)
    blobs: list[Blob] = field(default_factory=list)
    guessed: set[int] = field(default_factory=set)
    """Layers whose shape is a guess, because they or a layer that they read had an error."""
    filters: dict[int, tuple[Conv, BatchNorm | None]] = field(default_factory=dict)
    """Each convolutional layer's parameters, for `share_index`."""
    joined: set[int] = field(default_factory=set)
    """Layers that a route, shortcut, sam or scale_channels reads."""


class LayerBuilder(SectionOptions):
    def __init__(self, draft: Draft, index: int) -> None:
        super().__init__(draft.config.layers[index], draft.report)
        self.draft = draft
        self.index = index
        self.input = self.output_of(index - 1)
        self.guessing = index - 1 in draft.guessed
        self.likely_shape = self.input.shape
        """What later layers should assume if this one fails."""
        self.flops = 0
        self.detail = ""
        self.head: Head | None = None
        self.tree: Tree | None = None

    def output_of(self, layer: int) -> Tensor:
        node = self.draft.layers[layer].node if layer >= 0 else 0
        return Tensor(node, self.draft.nodes[node].shape)

    def references(self, key: str) -> list[int]:
        """The earlier layers that `key` lists, by index or by distance back."""
        written = self.integers(key)
        if not written:
            self.refuse(key, "bad-reference", f"[{self.section.kind}] needs '{key}=' to say which layers it reads.")
        layers = [self.index + number if number < 0 else number for number in written]
        for number, layer in zip(written, layers, strict=True):
            if not 0 <= layer < self.index:
                problem = "does not come before it" if 0 <= layer < len(self.draft.config.layers) else "does not exist"
                valid = f"Use 0 to {self.index - 1}, or -1 to -{self.index}" if self.index else "It cannot be first"
                message = f"layer {self.index} reads {number}, that is layer {layer}, which {problem}. {valid}."
                self.refuse(key, "bad-reference", message)
        self.guessing |= not self.draft.guessed.isdisjoint(layers)
        return layers

    def emit(self, op: Op, *inputs: Tensor) -> Tensor:
        shape = op.output([tensor.shape for tensor in inputs])
        if min(shape) < 1:
            message = f"layer {self.index} leaves nothing of its {self.input.shape} input. Use a larger network size."
            self.misfit(None, "size-mismatch", message)
        self._check_limit(shape.size, f"a {shape} tensor")
        self.draft.nodes.append(Node(op, tuple(tensor.node for tensor in inputs), shape, self.index))
        return Tensor(len(self.draft.nodes) - 1, shape)

    def stored(self, role: str, *shape: int, rows: int | None = None, fill: float = 0.0) -> Stored:
        """Claim the next array of the weights file, which holds only its first `rows` if that is given."""
        self._check_limit(prod(shape), f"{prod(shape):,} weights")
        if self.flag("dontload"):
            message = f"layer {self.index} is not in the weights file. Darknet leaves it random; here it is all zeros."
            self.warn("dontload", "not-loaded", f"{message} Remove the line to run a trained model.")
            rows = 0
        blob = Blob(self.index, role, shape, prod(shape) if rows is None else rows * prod(shape[1:]), fill)
        self.draft.blobs.append(blob)
        return Stored(blob.name, shape)

    def read_tree(self, classes: int) -> Tree | None:
        """The class hierarchy that `tree=` names, if it is set."""
        name = self.text("tree")
        known = self.draft.config.side_files
        if name is None:
            return None
        path = find_named_file(name, self.place().file)
        if name not in known:
            if not is_file(path):
                self.refuse("tree", "unreadable-file", f"'{quoted(name)}' was not found. Put it beside the cfg.")
            known[name] = read_lines(path)
        tree = parse_tree(known[name], str(path))
        if len(tree.parents) != classes:
            message = (
                f"the tree has {len(tree.parents)} classes, but the layer has {classes}. Use the model's own tree."
            )
            self.misfit("tree", "bad-tree", message)
        return tree

    def misfit(self, key: str | None, code: str, message: str) -> NoReturn:
        """Refuse a shape; in silence if it is only a guess, since the cause has been reported."""
        if self.guessing:
            raise ModelError([])
        self.refuse(key, code, message)

    def _check_limit(self, floats: int, what: str) -> None:
        if floats > MAX_FLOATS:
            self.likely_shape = self.input.shape
            message = f"layer {self.index} needs {what}, past the memory limit of {MAX_FLOATS:,} floats in one array."
            self.misfit(None, "limit", f"{message} Check its numbers and the network size.")
