"""The tasks that compute some rows of one node."""

from collections.abc import Callable

import numpy as np

from pydarknet.backends.cpu.context import MOVE_COST, Context, sweep_of
from pydarknet.backends.cpu.convolution import plan_conv
from pydarknet.backends.cpu.delivery import Decode, Export
from pydarknet.backends.cpu.schedule import Task, split_span
from pydarknet.darknet.architecture import YoloHead
from pydarknet.graph import ops
from pydarknet.kernels import pixelwise
from pydarknet.kernels.activations import ACTIVATIONS
from pydarknet.kernels.kernel import Call
from pydarknet.kernels.simd import Ints, Map, Span
from pydarknet.kernels.yolo import Grid, activate_head, decode_head


def plan_op(op: ops.Op, inputs: list[Map], target: Map, rows: Span, context: Context) -> list[list[Task]] | None:
    """The tasks of each stage, or None if the op has no kernel. The maps come with their true channel counts."""
    if isinstance(op, ops.Conv):
        return plan_conv(op, inputs, target, rows, context)
    if isinstance(op, Export):
        return [_plan_export(inputs[0], context.outputs + op.index, target, rows, context)]
    if isinstance(op, Decode):  # one task, since the rows' order matters
        return [[[_decode(head, source, op, context) for head, source in zip(op.heads, inputs, strict=True)]]]
    target = target._replace(channels=context.target.padded(target.channels))
    bind = _pixelwise(op, inputs, target, context)
    cost = op.window.taps if isinstance(op, ops.Pool) else 1
    return None if bind is None else [[[bind(band)] for band in bands_for(target, rows, context, cost)]]


def bands_for(target: Map, rows: Span, context: Context, cost: int = 1) -> list[Span]:
    """One for each task of a kernel that does `cost` operations for each float."""
    work = (rows.stop - rows.start) * target.width * target.channels * (cost + MOVE_COST)
    return split_span(rows, context.task_count(work))


def copy_rows(source: Map, target: Map, rows: Span, context: Context) -> Call:
    """The copy is exact, to spare the target's neighbours."""
    return pixelwise.repeat(context.target.lanes_for(target.channels), "linear").bind(source, target, rows, 1)


def _plan_export(source: Map, slot: Ints, target: Map, rows: Span, context: Context) -> list[Task]:
    source, pixels = source._replace(height=target.height), Span(rows.start * source.width, rows.stop * source.width)
    count, lanes = pixels.stop - pixels.start, context.target.lanes_for(context.target.padded(source.channels))
    spans = split_span(pixels, min(context.task_count(count * source.channels * MOVE_COST), count // lanes))
    return [[pixelwise.deinterleave(lanes if count >= lanes else 1).bind(source, slot, span)] for span in spans]


def _decode(head: YoloHead, source: Map, op: Decode, context: Context) -> Call:
    grid = Grid(source.data, len(head.mask), head.classes, source.height, source.width, source.pitch, 1)
    sides = head.relative_anchors(op.size)
    anchors = context.packs.vector(sides, 2 * len(sides), np.array(sides, np.float32).flatten)
    return decode_head(head.gaussian, head.new_coords, head.point).bind(grid, anchors, context.outputs + op.index)


def _pixelwise(op: ops.Op, inputs: list[Map], target: Map, context: Context) -> Callable[[Span], Call] | None:
    lanes = context.target.lanes_for(target.channels)
    match op:
        case ops.Pool(kind, window):
            columns = next(count for count in (8, 4, 2, 1) if target.channels % (count * lanes) == 0)
            kernel = pixelwise.pool(kind, 8 // columns, columns, lanes)
            return lambda band: kernel.bind(inputs[0], target, band, sweep_of(window))
        case ops.Upsample(stride):
            return lambda band: pixelwise.repeat(lanes, "linear").bind(inputs[0], target, band, stride)
        case ops.Activation(name) if name in ACTIVATIONS:
            return lambda band: pixelwise.repeat(lanes, name).bind(inputs[0], target, band, 1)
        case ops.Binary(operation) if inputs[1].channels == inputs[0].channels:
            second = inputs[1] if inputs[1][1:3] == inputs[0][1:3] else inputs[1]._replace(pitch=0)
            return lambda band: pixelwise.binary(operation, lanes).bind(inputs[0], second, target, band)
        case ops.Yolo():
            squashed, gain, shift = (
                context.packs.vector((op, index), target.channels, table.copy)
                for index, table in enumerate(op.coefficients(target.channels))
            )
            return lambda band: activate_head(lanes).bind(inputs[0], target, band, squashed, gain, shift)
    return None
