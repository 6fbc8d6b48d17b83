"""Chains (depth-first layer fusion): consecutive nodes that process a map together, a few rows at a time.

A large tensor that only the next node reads is never stored in full. Only a sliding strip of its rows is kept, in the
thread's scratch memory, so it stays in that core's cache.
"""

from collections.abc import Iterator
from math import gcd, lcm, prod
from typing import NamedTuple, TypeAlias

from pydarknet.engine.cpu.jit.simd import Span
from pydarknet.engine.cpu.plan.context import MOVE_COST, Context
from pydarknet.engine.cpu.plan.convolution import row_unit
from pydarknet.engine.cpu.plan.copy_out import CopyOut
from pydarknet.engine.cpu.plan.schedule import split
from pydarknet.graph.graph import Graph, Node
from pydarknet.graph.ops import Conv, Pool, Yolo
from pydarknet.graph.shapes import Window
from pydarknet.support.arrays import round_up

_STRIPS_IN_CACHE = 4
# Rows that two neighbouring bands both need are computed twice. These limits are fractions of a chain's work.
_MOST_REPEATED = 0.1
_MOST_REPEATED_FOR_BALANCE = 0.03


class Link(NamedTuple):
    """One node of a chain."""

    position: int
    height: int
    window: Window
    unit: int
    """The node runs fastest on a multiple of this many rows."""
    row_floats: int
    row_work: int
    weight_floats: int


Chain: TypeAlias = list[Link]


class Turn(NamedTuple):
    """One step of one link: it moves the `kept` rows to the top of its strip, and computes the `fresh` rows.

    Before the step, the strip begins at row `top`.
    """

    link: int
    top: int
    kept: Span
    fresh: Span


def find_chains(graph: Graph, context: Context) -> list[Chain]:
    """Group all the nodes, in order, into chains that are as long as the cache allows. Most chains have one node."""
    nodes = graph.nodes
    readers = graph.readers()
    chains = [[_link(0, graph.nodes[0], context)]]
    for position, node in enumerate(nodes[1:], 1):
        last = chains[-1][-1]
        link = _link(position, node, context)
        is_private = readers[last.position] == [position] and node.inputs[0] == last.position
        can_join = is_private and all(map(_works_by_rows, (nodes[last.position], node)))
        is_large = last.height * last.row_floats > context.threads * _strip_target(context)
        if can_join and is_large and _pays([*chains[-1], link], context):
            chains[-1].append(link)
        else:
            chains.append([link])
    return chains


def bands_of(chain: Chain, threads: int) -> list[Span]:
    """Split the last link's rows into one band for each task. A thread gets several if that repeats little work."""
    unit = 1
    for link in chain:
        unit = lcm(unit // gcd(unit, link.window.stride[0]), link.unit)
    choices = [split(chain[-1].height, threads * each, unit) for each in ((4, 2, 1) if threads > 1 else (1,))]
    return next((bands for bands in choices if _repeated(chain, bands) <= _MOST_REPEATED_FOR_BALANCE), choices[-1])


def turns_of(chain: Chain, band: Span, context: Context) -> list[Turn]:
    """Return the turns that compute a band. A link takes a turn when the next link needs rows that it lacks."""
    needed = _needed(chain, band)
    held = [Span(0, 0)] * len(chain)
    last = chain[-1]

    def supply(index: int, wanted: Span) -> Iterator[Turn]:
        link = chain[index]
        start = max(held[index].stop, wanted.start)
        if start < wanted.stop:
            fresh = Span(start, min(start + round_up(wanted.stop - start, link.unit), needed[index].stop))
            if index:
                yield from supply(index - 1, _rows_read(link, fresh, chain[index - 1]))
            yield Turn(index, held[index].start, Span(wanted.start, start), fresh)
            held[index] = Span(wanted.start, fresh.stop)

    largest = max(link.height * link.row_floats for link in chain[:-1])
    step = round_up(max(last.height * _strip_target(context) // largest, 1), last.unit)
    steps = (Span(start, min(start + step, band.stop)) for start in range(*band, step))
    return [turn for rows in steps for turn in supply(len(chain) - 1, rows)]


def strip_floats(chain: Chain, turns: list[Turn]) -> list[int]:
    """Return the size of each link's strip, in floats. The last link has no strip."""
    rows = [0] * len(chain)
    for turn in turns:
        rows[turn.link] = max(rows[turn.link], turn.fresh.stop - turn.kept.start)
    return [count * link.row_floats for count, link in zip(rows, chain[:-1], strict=False)]


def _strip_target(context: Context) -> int:
    """Return how many floats to compute in one turn. Fewer would mean more calls, and more rows to move."""
    return context.target.cache // _STRIPS_IN_CACHE


def _pays(chain: Chain, context: Context) -> bool:
    """Return whether a chain gives every thread a band, repeats little work, and fits in the cache."""
    bands = bands_of(chain, context.threads)
    if len(bands) < context.threads or _repeated(chain, bands) > _MOST_REPEATED:
        return False
    strips = strip_floats(chain, turns_of(chain, bands[0], context))
    return sum(strips) + sum(link.weight_floats for link in chain) <= context.target.cache


def _repeated(chain: Chain, bands: list[Span]) -> float:
    """Return the extra work that these bands repeat, as a fraction of the chain's work."""
    spans = (pair for band in bands for pair in zip(chain, _needed(chain, band), strict=True))
    work = sum((rows.stop - rows.start) * link.row_work for link, rows in spans)
    return work / sum(link.height * link.row_work for link in chain) - 1


def _needed(chain: Chain, band: Span) -> list[Span]:
    """Return the rows of each link that a band of the last link depends on."""
    needed = [band]
    for index in range(len(chain) - 1, 0, -1):
        needed.insert(0, _rows_read(chain[index], needed[0], chain[index - 1]))
    return needed


def _rows_read(link: Link, rows: Span, source: Link) -> Span:
    """Return the rows of `source` that `link` reads to compute `rows`."""
    window = link.window
    start = rows.start * window.stride[0] - window.before[0]
    stop = (rows.stop - 1) * window.stride[0] - window.before[0] + window.reach(0)
    return Span(min(max(start, 0), source.height), min(max(stop, 0), source.height))


def _works_by_rows(node: Node) -> bool:
    return isinstance(node.op, Conv | Pool | Yolo | CopyOut)


def _link(position: int, node: Node, context: Context) -> Link:
    op = node.op
    shape = node.shape
    window = op.window if isinstance(op, Conv | Pool) else Window((1, 1))
    row_floats = shape.width * context.pitch(shape.channels)
    unit = 1
    work = MOVE_COST * row_floats
    weights = 0
    if isinstance(op, Conv):
        method = context.packs.method_of(op)
        unit = row_unit(op, method.scheme)
        work = work + prod(op.weights.shape) * shape.width
        weights = shape.channels * method.filter_floats(op)
    return Link(position, shape.height, window, unit, row_floats, work, weights)
