"""Plans a convolution: picks the method, packs the weights, and cuts the work into tasks."""

from functools import cache
from itertools import groupby
from math import gcd

from pydarknet.arrays import FloatArray, ceil_div
from pydarknet.backends.cpu.context import Context, sweep_of
from pydarknet.backends.cpu.packing import merge_groups, pack_depthwise, pack_panels
from pydarknet.backends.cpu.schedule import Task, split
from pydarknet.backends.cpu.schemes import key_of
from pydarknet.backends.cpu.target import Panel
from pydarknet.backends.cpu.winograd import WinogradLayer
from pydarknet.graph.ops import Conv, Window
from pydarknet.kernels.activations import Finish
from pydarknet.kernels.depthwise import depthwise
from pydarknet.kernels.direct import pointwise, windowed
from pydarknet.kernels.simd import Floats, Map, Span

_DEPTHWISE_TILE = (2, 4)  # pixels
_FIRST_LEVEL_CACHE = 8 << 10  # floats


def plan_conv(op: Conv, inputs: list[Map], target: Map, context: Context) -> list[Task]:
    """The maps come with their true channel counts."""
    source, filters = inputs[0], context.target.padded(target.channels)
    residual = inputs[1] if len(inputs) > 1 else target._replace(pitch=0)
    finish = Finish(context.packs.bias(op.bias, filters), residual.data, residual.pitch)
    if _is_depthwise(op):
        return _plan_depthwise(op, source, target._replace(channels=filters), finish, context)
    if op.groups > 1:
        return _plan_grouped(op, source, target, finish, context)
    target = target._replace(channels=filters)
    if scheme := context.packs.schemes.get(key_of(op)):
        return WinogradLayer(op, scheme, source, target, finish, context).tasks()
    panels = context.target.panels(filters)
    weights = context.packs.get(
        ("direct", op.weights),
        filters * source.channels * op.window.taps,
        lambda out: pack_panels(op.weights.value(context.packs.weights), panels, out),
    )
    return _plan_direct(op, source, target, weights, finish, context)


def _plan_direct(op: Conv, source: Map, target: Map, weights: Floats, finish: Finish, context: Context) -> list[Task]:
    panels, pixels = context.target.panels(target.channels), target.height * target.width
    weight_floats = target.channels * source.channels * op.window.taps
    input_floats = source.height * source.width * source.channels
    # Every panel passes over a task's pixels, so with several panels the pixels must stay in cache.
    room = context.target.cache // (8 if weight_floats <= _FIRST_LEVEL_CACHE else 2)
    blocks = ceil_div(input_floats, room) if len(panels) > 1 else 1
    if weight_floats > 2 * input_floats and len(panels) >= 2 * context.threads:
        # Weights outweigh pixels: let each thread fetch only its own filters from memory.
        shares = [panels[slice(*span)] for span in split(len(panels), context.task_count(pixels * weight_floats))]
    else:
        shares, blocks = [panels], context.task_count(pixels * weight_floats, blocks)
    spans = split(pixels, blocks, unit=panels[0].rows)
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
            calls.append(windowed(*tile, op.activation).bind(*arguments, sweep_of(op.window), zeros))
    return calls


def _plan_grouped(op: Conv, source: Map, target: Map, finish: Finish, context: Context) -> list[Task]:
    """A direct convolution for each bundle of groups. A bundle is as few groups as fill whole vectors of filters."""
    count, depth, granule = target.channels // op.groups, op.weights.shape[1], context.target.granule
    bundle = granule // gcd(granule, count)
    values = cache(lambda: op.weights.value(context.packs.weights))
    tasks = []
    for first in range(0, op.groups, bundle):
        groups, start = min(bundle, op.groups - first), first * count
        stop = start + groups * count
        filters = ceil_div(stop - start, granule) * granule

        def fill(
            out: FloatArray, rows: slice = slice(start, stop), groups: int = groups, filters: int = filters
        ) -> None:
            pack_panels(merge_groups(values()[rows], groups), context.target.panels(filters), out)

        weights = context.packs.get(
            ("bundle", op.weights, op.groups, first), filters * groups * depth * op.window.taps, fill
        )
        tasks += _plan_direct(
            op,
            source._replace(data=source.data + first * depth, channels=groups * depth),
            target._replace(data=target.data + start, channels=filters),
            weights,
            finish._replace(bias=finish.bias + start, residual=finish.residual + start),
            context,
        )
    return tasks


def _is_depthwise(op: Conv) -> bool:
    """Whether the depthwise kernel applies. Rarer windows run as a grouped convolution."""
    (height, width), (down, across) = op.window.size, op.window.stride
    usual = height == width and height in (3, 5) and down == across and down <= 2 and op.window.dilation == 1
    return usual and op.groups > 1 and op.weights.shape[:2] == (op.groups, 1)


def _plan_depthwise(op: Conv, source: Map, target: Map, finish: Finish, context: Context) -> list[Task]:
    size, stride, lanes = op.window.size[0], op.window.stride[0], context.target.lanes_for(target.channels)
    weights = context.packs.get(
        ("depthwise", op.weights),
        target.channels * op.window.taps,
        lambda out: pack_depthwise(op.weights.value(context.packs.weights), lanes, out),
    )
    rows, columns = _DEPTHWISE_TILE
    kernel, zeros = depthwise(size, stride, rows, columns, lanes, op.activation), context.packs.zeros(target.channels)
    count = context.task_count(target.height * target.width * target.channels * op.window.taps)
    return [
        [kernel.bind(source, target, weights, finish, band, sweep_of(op.window), zeros)]
        for band in split(target.height, count, unit=rows)
    ]
