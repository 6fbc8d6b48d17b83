"""The context of a section's lowering function: its options, the earlier layers, and the graph so far."""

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
from pydarknet.support.text import plural, quoted

MAX_FLOATS = 2**31 - 1  # Darknet's own limit for one tensor or one array of weights


class Tensor(NamedTuple):
    node: int
    shape: Shape


@dataclass
class Draft:
    """An architecture that is still being built."""

    config: Config
    report: Report
    nodes: list[Node]
    training: bool
    layers: list[Layer] = field(default_factory=list)
    blobs: list[Blob] = field(default_factory=list)
    guessed: set[int] = field(default_factory=set)
    """Layers whose shape is a guess, because they or a layer that they read had an error."""
    filters: dict[int, tuple[Conv, BatchNorm | None]] = field(default_factory=dict)
    """The parameters of each convolutional layer, which `share_index` can refer to."""
    joined: set[int] = field(default_factory=set)
    """Layers whose output is read by a route, shortcut, sam or scale_channels layer."""


class LayerBuilder(SectionOptions):
    """Reads the options of one section, and adds its ops and weight arrays to the draft."""

    def __init__(self, draft: Draft, index: int) -> None:
        super().__init__(draft.config.layers[index], draft.report)
        self.draft = draft
        self.index = index
        self.input = self.output_of(index - 1)
        self.guessing = index - 1 in draft.guessed
        self.likely_shape = self.input.shape
        """The output shape that later layers assume if this layer has an error."""
        self.flops = 0
        self.detail = ""
        self.head: Head | None = None
        self.tree: Tree | None = None

    def output_of(self, layer: int) -> Tensor:
        node = self.draft.layers[layer].node if layer >= 0 else 0
        return Tensor(node, self.draft.nodes[node].shape)

    def references(self, key: str) -> list[int]:
        """Return the earlier layers that `key` lists. A negative number counts back from this layer."""
        written = self.integers(key)
        if not written:
            self.refuse(key, "bad-reference", f"[{self.section.kind}] needs '{key}=' to say which layers it reads.")
        layers = [self.index + number if number < 0 else number for number in written]
        for number, layer in zip(written, layers, strict=True):
            if not 0 <= layer < self.index:
                problem = "does not come before it" if 0 <= layer < len(self.draft.config.layers) else "does not exist"
                valid = f"Use 0 to {self.index - 1}, or -1 to -{self.index}"
                advice = valid if self.index else "This section cannot be the first layer"
                message = f"Layer {self.index} refers to {number}, that is layer {layer}, which {problem}. {advice}."
                self.refuse(key, "bad-reference", message)
        self.guessing |= not self.draft.guessed.isdisjoint(layers)
        return layers

    def emit(self, op: Op, *inputs: Tensor) -> Tensor:
        shape = op.output([tensor.shape for tensor in inputs])
        if min(shape) < 1:
            message = f"Layer {self.index} gives an empty output for its {self.input.shape} input."
            self.refuse_shape(None, "size-mismatch", f"{message} Use a larger network size.")
        self._check_limit(shape.size, f"a {shape} tensor")
        self.draft.nodes.append(Node(op, tuple(tensor.node for tensor in inputs), shape, self.index))
        return Tensor(len(self.draft.nodes) - 1, shape)

    def stored(self, role: str, *shape: int, rows: int | None = None, fill: float = 0.0) -> Stored:
        """Declare the next array of the weights file. If `rows` is given, the file holds only that many of its rows."""
        self._check_limit(prod(shape), f"{prod(shape):,} weights")
        if self.flag("dontload"):
            message = (
                f"The weights of layer {self.index} are not read from the weights file. Darknet leaves them random, "
                "and pydarknet sets them to zero. Remove this line to run a trained model."
            )
            self.warn("dontload", "not-loaded", message)
            rows = 0
        blob = Blob(self.index, role, shape, prod(shape) if rows is None else rows * prod(shape[1:]), fill)
        self.draft.blobs.append(blob)
        return Stored(blob.name, shape)

    def read_tree(self, classes: int) -> Tree | None:
        """Return the class hierarchy in the file that `tree=` names, or None if the key is not set."""
        name = self.text("tree")
        known = self.draft.config.side_files
        if name is None:
            return None
        path = find_named_file(name, self.place().file)
        if name not in known:
            if not is_file(path):
                message = f"The tree file '{quoted(name)}' was not found. Put it beside the cfg."
                self.refuse("tree", "unreadable-file", message)
            known[name] = read_lines(path)
        tree = parse_tree(known[name], str(path))
        if len(tree.parents) != classes:
            message = f"The tree has {plural(len(tree.parents), 'class', 'classes')}, but the layer has {classes}."
            self.refuse_shape("tree", "bad-tree", f"{message} Use the tree file that belongs to this model.")
        return tree

    def refuse_shape(self, key: str | None, code: str, message: str) -> NoReturn:
        """Raise an error about a shape. A guessed shape gets no message, because its cause was already reported."""
        if self.guessing:
            raise ModelError([])
        self.refuse(key, code, message)

    def _check_limit(self, floats: int, what: str) -> None:
        if floats > MAX_FLOATS:
            self.likely_shape = self.input.shape
            message = (
                f"Layer {self.index} needs {what}, which is over the memory limit of {MAX_FLOATS:,} floats in one "
                "array. Check the layer's options and the network size."
            )
            self.refuse_shape(None, "limit", message)
