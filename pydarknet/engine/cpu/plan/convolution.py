"""Plans a convolution: picks the method, packs the weights, and cuts the work into tasks."""

from functools import cache
from itertools import groupby
from math import gcd

from pydarknet.engine.cpu.jit.simd import Floats, Map, Span
from pydarknet.engine.cpu.kernels.activations import Finish
from pydarknet.engine.cpu.kernels.cook_toom import Scheme
from pydarknet.engine.cpu.kernels.depthwise import depthwise
from pydarknet.engine.cpu.kernels.direct import pointwise, windowed
from pydarknet.engine.cpu.kernels.pixelwise import IMAGE_CHANNELS
from pydarknet.engine.cpu.plan.context import Context
from pydarknet.engine.cpu.plan.packing import merge_groups, pack_depthwise, pack_panels
from pydarknet.engine.cpu.plan.schedule import Task, split, split_span
from pydarknet.engine.cpu.plan.schemes import key_of
from pydarknet.engine.cpu.plan.target import Panel
from pydarknet.engine.cpu.plan.winograd import WinogradLayer
from pydarknet.graph.ops import Conv
from pydarknet.graph.shapes import Window
from pydarknet.support.arrays import FloatArray, ceil_div

_DEPTHWISE_TILE = (2, 4)  # pixels
_WIDEST_RUN = 11  # pixels; the code grows with it
_FIRST_LEVEL_CACHE = 8 << 10  # floats


def row_unit(op: Conv, scheme: Scheme | None) -> int:
    """How many rows of output a convolution's kernel computes at once."""
    return scheme.outputs if scheme else _DEPTHWISE_TILE[0] if _is_depthwise(op) else 1


def plan_conv(op: Conv, inputs: list[Map], target: Map, rows: Span, context: Context) -> list[list[Task]]:
    source = inputs[0]
    filters = context.target.padded(target.channels)
    residual = inputs[1] if len(inputs) > 1 else target._replace(pitch=0)
    finish = Finish(context.packs.bias(op.bias, filters), residual.data, residual.pitch)
    if _is_depthwise(op):
        return [_plan_depthwise(op, source, target._replace(channels=filters), rows, finish, context)]
    if op.groups > 1:
        return [_plan_grouped(op, source, target, rows, finish, context)]
    target = target._replace(channels=filters)
    if scheme := context.packs.schemes.get(key_of(op)):
        return WinogradLayer(op, scheme, source, target, finish, context).stages(rows)
    panels = context.target.panels(filters)
    weights = context.packs.get(
        ("direct", op.weights),
        filters * source.channels * op.window.taps,
        lambda out: pack_panels(op.weights.value(context.packs.weights), panels, out),
    )
    return [_plan_direct(op, source, target, rows, weights, finish, context)]


def _plan_direct(
    op: Conv, source: Map, target: Map, rows: Span, weights: Floats, finish: Finish, context: Context
) -> list[Task]:
    panels = context.target.panels(target.channels)
    pixels = (rows.stop - rows.start) * target.width
    weight_floats = target.channels * source.channels * op.window.taps
    input_floats = (rows.stop - rows.start) * op.window.stride[0] * source.width * source.channels
    # Every panel passes over a task's pixels, so with several panels the pixels must stay in cache.
    room = context.target.cache // (8 if weight_floats <= _FIRST_LEVEL_CACHE else 2)
    blocks = ceil_div(input_floats, room) if len(panels) > 1 else 1
    if weight_floats > 2 * input_floats and len(panels) >= 2 * context.threads:
        # Weights outweigh pixels: let each thread fetch only its own filters from memory.
        shares = [panels[slice(*span)] for span in split(len(panels), context.task_count(pixels * weight_floats))]
    else:
        shares = [panels]
        blocks = context.task_count(pixels * weight_floats, blocks)
    spans = split_span(Span(rows.start * target.width, rows.stop * target.width), blocks, unit=panels[0].rows)
    return [
        _direct_calls(op, source, target, weights, finish, span, share, context) for span in spans for share in shares
    ]


def _direct_calls(
    op: Conv,
    source: Map,
    target: Map,
    weights: Floats,
    finish: Finish,
    pixels: Span,
    panels: list[Panel],
    context: Context,
) -> Task:
    calls = []
    for tile, (first, *rest) in groupby(panels, key=lambda panel: (panel.rows, panel.columns, panel.lanes)):
        arguments = (source, target, weights, finish, pixels, Span(first.first, [first, *rest][-1].stop))
        if op.window == Window((1, 1)):
            calls.append(pointwise(*tile, op.activation).bind(*arguments))
        else:
            zeros = context.packs.zeros(source.channels)
            kernel = windowed(*tile, op.activation, *_runs(op.window, source))
            calls.append(kernel.bind(*arguments, op.window.sweep, zeros))
    return calls


def _runs(window: Window, source: Map) -> tuple[int, int]:
    """The length and spacing of a window's rows, if they are runs of floats in an image."""
    if source.pitch == source.channels <= IMAGE_CHANNELS and window.dilation == 1 and window.size[1] <= _WIDEST_RUN:
        return window.size[1] * source.channels, window.stride[1] * source.channels
    return 0, 0


def _plan_grouped(op: Conv, source: Map, target: Map, rows: Span, finish: Finish, context: Context) -> list[Task]:
    """A direct convolution for each bundle of groups. A bundle is as few groups as fill whole vectors of filters."""
    count = target.channels // op.groups
    depth = op.weights.shape[1]
    granule = context.target.granule
    bundle = granule // gcd(granule, count)
    values = cache(lambda: op.weights.value(context.packs.weights))
    tasks = []
    for first in range(0, op.groups, bundle):
        groups = min(bundle, op.groups - first)
        start = first * count
        stop = start + groups * count
        filters = ceil_div(stop - start, granule) * granule

        def fill(
            out: FloatArray, chosen: slice = slice(start, stop), groups: int = groups, filters: int = filters
        ) -> None:
            pack_panels(merge_groups(values()[chosen], groups), context.target.panels(filters), out)

        weights = context.packs.get(
            ("bundle", op.weights, op.groups, first), filters * groups * depth * op.window.taps, fill
        )
        tasks += _plan_direct(
            op,
            source._replace(data=source.data + first * depth, channels=groups * depth),
            target._replace(data=target.data + start, channels=filters),
            rows,
            weights,
            finish._replace(bias=finish.bias + start, residual=finish.residual + start),
            context,
        )
    return tasks


def _is_depthwise(op: Conv) -> bool:
    """Whether the depthwise kernel applies. Rarer windows run as a grouped convolution."""
    height, width = op.window.size
    down, across = op.window.stride
    usual = height == width and height in (3, 5) and down == across and down <= 2 and op.window.dilation == 1
    return usual and op.groups > 1 and op.weights.shape[:2] == (op.groups, 1)


def _plan_depthwise(op: Conv, source: Map, target: Map, rows: Span, finish: Finish, context: Context) -> list[Task]:
    size = op.window.size[0]
    stride = op.window.stride[0]
    lanes = context.target.lanes_for(target.channels)
    weights = context.packs.get(
        ("depthwise", op.weights),
        target.channels * op.window.taps,
        lambda out: pack_depthwise(op.weights.value(context.packs.weights), lanes, out),
    )
    kernel = depthwise(size, stride, *_DEPTHWISE_TILE, lanes, op.activation)
    zeros = context.packs.zeros(target.channels)
    count = context.task_count((rows.stop - rows.start) * target.width * target.channels * op.window.taps)
    return [
        [kernel.bind(source, target, weights, finish, band, op.window.sweep, zeros)]
        for band in split_span(rows, count, unit=_DEPTHWISE_TILE[0])
    ]
