"""Plans a yolo head that computes its objectness first, and its other outputs only where a box can be found."""

from dataclasses import dataclass, replace
from functools import cache, partial

from pydarknet.engine.cpu.jit.simd import LINE, Map, Span
from pydarknet.engine.cpu.kernels.gated_head import HeadTables, head_in_cells, select_cells
from pydarknet.engine.cpu.plan.context import OUTPUTS, Context
from pydarknet.engine.cpu.plan.direct import alike_panels
from pydarknet.engine.cpu.plan.methods import Method
from pydarknet.engine.cpu.plan.packing import pack_dense
from pydarknet.engine.cpu.plan.schedule import Task, split_span
from pydarknet.graph.detection import Decode
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Conv, Op, Yolo
from pydarknet.graph.params import Derived, Param
from pydarknet.graph.passes import prune
from pydarknet.graph.shapes import Shape, Window
from pydarknet.support.arrays import FloatArray, ceil_div, round_up


@dataclass(frozen=True)
class GatedHead(Op):
    """A 1x1 convolution and its yolo layer. The second input holds each anchor's objectness logit.

    Only `Decode` may read the output, because a cell that cannot pass the threshold holds only an objectness of 0.
    """

    conv: Conv
    yolo: Yolo
    objectness: int
    """The index of the objectness among an anchor's entries."""

    def output(self, inputs: list[Shape]) -> Shape:
        return self.conv.output(inputs)


def with_gated_heads(graph: Graph) -> Graph:
    """Replace each head that only `Decode` reads with a small convolution for its objectness, and a `GatedHead`."""
    decode = graph.nodes[-1]
    if not isinstance(decode.op, Decode):
        return graph
    readers = graph.readers()
    gaussian = {position: coding.gaussian for position, coding in zip(decode.inputs, decode.op.codings, strict=True)}
    nodes: list[Node] = []
    moved: list[int] = []
    for position, node in enumerate(graph.nodes):
        new = replace(node, inputs=tuple(moved[source] for source in node.inputs))
        if position in gaussian and len(readers[position]) == len(readers[node.inputs[0]]) == 1:
            source = nodes[new.inputs[0]]
            if head := _gated(source, node.op, objectness=8 if gaussian[position] else 4):
                gate = _gate(head)
                nodes.append(Node(gate, source.inputs, node.shape._replace(channels=gate.bias.shape[0]), source.layer))
                new = replace(node, op=head, inputs=(*source.inputs, len(nodes) - 1))
        moved.append(len(nodes))
        nodes.append(new)
    return prune(Graph(tuple(nodes), tuple(moved[output] for output in graph.outputs)))


def plan_gated_head(op: GatedHead, source: Map, logits: Map, target: Map, context: Context) -> list[Task]:
    packs = context.packs
    filters = context.target.padded(target.channels)
    panels = context.target.panels(filters)
    weights = packs.get(
        (op.conv.weights, Method()),
        filters * source.channels,
        lambda out: pack_dense(op.conv.weights.value(packs.weights), panels, Method(), out),
    )
    coefficients = enumerate(op.yolo.coefficients(filters))
    vectors = (packs.vector((op.yolo, index), filters, table.copy) for index, table in coefficients)
    tables = HeadTables(packs.bias(op.conv.bias, filters), *vectors)

    pixels = target.height * target.width
    blocks = ceil_div(pixels * source.channels, context.target.cache // 2)  # each panel reads a block's cells again
    spans = split_span(Span(0, pixels), round_up(blocks, context.threads))
    spare = context.scratch
    cells = spare + round_up(max(panel.rows * panel.width for panel in panels), LINE)
    context.reserve_scratch(cells + 1 + max(span.stop - span.start for span in spans))

    def task(span: Span) -> Task:
        calls = [select_cells().bind(logits, target, span, op.objectness, OUTPUTS, cells)]
        for tile, own in alike_panels(panels):
            compute = head_in_cells(*tile, op.conv.activation)
            calls.append(compute.bind(source, target, weights, tables, span.start, own, cells, spare))
        return calls

    return [*map(task, spans)]


def _gated(source: Node, yolo: Op, objectness: int) -> GatedHead | None:
    """Return None unless the objectness is the logistic function of one output of a plain 1x1 convolution."""
    conv = source.op
    if not (isinstance(conv, Conv) and isinstance(yolo, Yolo)):
        return None
    is_plain = conv.window == Window((1, 1)) and conv.groups == 1 and len(source.inputs) == 1
    is_logistic_once = conv.activation == ("linear" if yolo.logistic else "logistic")
    return GatedHead(conv, yolo, objectness) if is_plain and is_logistic_once else None


def _gate(head: GatedHead) -> Conv:
    def objectness_rows(param: Param) -> Derived:
        anchors = param.shape[0] // head.yolo.entries
        return Derived(_row_picker(head.objectness, head.yolo.entries), (param,), (anchors, *param.shape[1:]))

    return Conv(objectness_rows(head.conv.weights), objectness_rows(head.conv.bias), head.conv.window)


@cache  # equal parameters must compare equal, so that all programs share their packed weights
def _row_picker(first: int, step: int) -> "partial[FloatArray]":
    return partial(_every, first, step)


def _every(first: int, step: int, rows: FloatArray) -> FloatArray:
    return rows[first::step]
