"""What a cfg means at one input size: its graph, its layers and heads, and the layout of its weights file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from pydarknet.darknet.cfg import Config, Section
from pydarknet.darknet.tree import Tree
from pydarknet.graph.detection import BoxCoding
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.shapes import Shape
from pydarknet.support.arrays import Size


@dataclass(frozen=True)
class Blob:
    """One array of the weights file."""

    layer: int
    role: str
    shape: tuple[int, ...]
    stored: int
    """How many of its floats the file holds: all, unless the layer has `dontload` or the like."""
    fill: float = 0.0
    """The value of the rest."""

    @property
    def name(self) -> str:
        return f"{self.layer}.{self.role}"

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True, kw_only=True)
class Head:
    """What it takes to turn a detection layer's output into boxes."""

    classes: int
    nms_exponent: float | None = None
    """NMS compares IoU less the normalised centre distance to this power; None for plain IoU."""


@dataclass(frozen=True, kw_only=True)
class YoloHead(Head):
    anchors: tuple[tuple[float, float], ...]
    """Width and height in network pixels, of all heads."""
    mask: tuple[int, ...]
    scale_x_y: float
    new_coords: bool
    gaussian: bool
    point: str
    """What x and y locate: "center", "left_top" or "right_bottom"."""
    loss: Mapping[str, float | str] = field(default_factory=dict)
    """The training keys that the section sets, such as `ignore_thresh`."""

    def coding(self, size: Size) -> BoxCoding:
        """For a network whose input has that size."""
        width, height = size
        anchors = tuple((self.anchors[index][0] / width, self.anchors[index][1] / height) for index in self.mask)
        return BoxCoding(anchors, self.classes, self.gaussian, self.new_coords, self.point)


@dataclass(frozen=True, kw_only=True)
class RegionHead(Head):
    anchors: tuple[tuple[float, float], ...]
    """Width and height in grid cells."""
    min_objectness: float
    tree: Tree | None


@dataclass(frozen=True, kw_only=True)
class GridHead(Head):
    """YOLOv1's `[detection]`."""

    side: int
    boxes: int
    squared: bool


@dataclass(frozen=True)
class Layer:
    index: int
    section: Section
    node: int
    """The node that holds the layer's output."""
    input: Shape
    shape: Shape
    flops: int
    """As Darknet counts them."""
    detail: str
    """A few words for the layer table."""
    head: Head | None
    tree: Tree | None


@dataclass(frozen=True)
class Architecture:
    config: Config
    nodes: tuple[Node, ...]
    layers: tuple[Layer, ...]
    blobs: tuple[Blob, ...]
    letterbox: bool

    @property
    def input(self) -> Shape:
        return self.nodes[0].shape

    @property
    def size(self) -> Size:
        return self.input.width, self.input.height

    @cached_property
    def heads(self) -> list[Head]:
        return [layer.head for layer in self.layers if layer.head]

    @cached_property
    def outputs(self) -> list[Layer]:
        """The detection layers, or else the last layer that computes something."""
        computing = [layer for layer in self.layers if layer.section.kind != "cost"] or self.layers
        return [layer for layer in self.layers if layer.head] or [computing[-1]]

    @cached_property
    def codings(self) -> tuple[BoxCoding, ...]:
        """Of every head; or none, if any head is of an older kind, which the `Decode` op does not cover."""
        codings = tuple(head.coding(self.size) for head in self.heads if isinstance(head, YoloHead))
        return codings if len(codings) == len(self.heads) else ()

    @property
    def nms_exponent(self) -> float | None:
        """As in Darknet, the last head's serves for all."""
        return self.heads[-1].nms_exponent if self.heads else None

    @property
    def classes(self) -> int:
        """A detector's classes, or the length of any other network's output."""
        return self.heads[-1].classes if self.heads else self.outputs[0].shape.size

    @property
    def floats(self) -> int:
        """How many floats the weights file holds."""
        return sum(blob.stored for blob in self.blobs)

    @property
    def bflops(self) -> float:
        return sum(layer.flops for layer in self.layers) / 1e9

    def nodes_of(self, layers: Iterable[int] | None = None) -> tuple[int, ...]:
        """The nodes that hold those layers' outputs; by default, those of `outputs`."""
        chosen = self.outputs if layers is None else (self.layers[index] for index in layers)
        return tuple(layer.node for layer in chosen)

    def graph(self, layers: Iterable[int] | None = None) -> Graph:
        return Graph(self.nodes, self.nodes_of(layers))
