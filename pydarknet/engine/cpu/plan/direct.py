"""Plans a convolution as one product of pixels by filters."""

from collections.abc import Iterator
from itertools import groupby

from pydarknet.engine.cpu.jit.kernel import Call
from pydarknet.engine.cpu.jit.simd import LINE, Floats, Map, Span
from pydarknet.engine.cpu.kernels.activations import Finish
from pydarknet.engine.cpu.kernels.direct import Upcoming, multiply_rows, pointwise, windowed
from pydarknet.engine.cpu.kernels.pixelwise import IMAGE_CHANNELS
from pydarknet.engine.cpu.kernels.quantize import GROUP, Rows, quantize_pixels, quantize_windows, rows_from
from pydarknet.engine.cpu.plan import buffers
from pydarknet.engine.cpu.plan.context import Context
from pydarknet.engine.cpu.plan.schedule import Task, split, split_span
from pydarknet.engine.cpu.plan.target import Panel
from pydarknet.graph.ops import Conv
from pydarknet.graph.shapes import Window
from pydarknet.support.arrays import ceil_div, round_up

_WIDEST_RUN = 11  # pixels; the code grows with it
_FIRST_LEVEL_CACHE = 8 << 10  # floats


class DirectLayer:
    """In floats, read straight from the input map."""

    def __init__(self, op: Conv, source: Map, target: Map, weights: Floats, finish: Finish, context: Context) -> None:
        self._op = op
        self._source = source
        self._target = target
        self._weights = weights
        self._finish = finish
        self._context = context
        self._panels = context.target.panels(target.channels)
        self._depth = source.channels * op.window.taps

    def stages(self, rows: Span) -> list[list[Task]]:
        input_floats = (rows.stop - rows.start) * self._op.window.stride[0] * self._source.width * self._source.channels
        spans, shares = self._divide(rows, self._target.channels * self._depth, input_floats)
        return [[[*self._calls(span, share)] for span in spans for share in shares]]

    def _divide(self, rows: Span, weight_floats: int, input_floats: int) -> tuple[list[Span], list[list[Panel]]]:
        """There is a task for each span of pixels with each share of the panels."""
        context = self._context
        panels = self._panels
        pixels = Span(rows.start * self._target.width, rows.stop * self._target.width)
        work = (pixels.stop - pixels.start) * weight_floats
        # Every panel passes over a task's pixels, so with several panels the pixels must stay in cache.
        room = context.target.cache // (8 if weight_floats <= _FIRST_LEVEL_CACHE else 2)
        blocks = ceil_div(input_floats, room) if len(panels) > 1 else 1
        if weight_floats > 2 * input_floats and len(panels) >= 2 * context.threads:
            # Weights outweigh pixels: let each thread fetch only its own filters from memory.
            shares = [panels[slice(*span)] for span in split(len(panels), context.task_count(work))]
        else:
            shares = [panels]
            blocks = context.task_count(work, blocks)
        return split_span(pixels, blocks, unit=panels[0].rows), shares

    def _calls(self, pixels: Span, panels: list[Panel]) -> Iterator[Call]:
        op = self._op
        for tile, filters in _alike(panels):
            arguments = (self._source, self._target, self._weights, self._finish, pixels, filters)
            if op.window == Window((1, 1)):
                yield pointwise(*tile, op.activation).bind(*arguments)
            else:
                zeros = self._context.packs.zeros(self._source.channels)
                kernel = windowed(*tile, op.activation, *_runs(op.window, self._source))
                yield kernel.bind(*arguments, op.window.sweep, zeros)


class QuantizedLayer(DirectLayer):
    """In integers. What each output pixel reads is first quantized into one row."""

    def __init__(self, op: Conv, source: Map, target: Map, weights: Floats, finish: Finish, context: Context) -> None:
        super().__init__(op, source, target, weights, finish, context)
        self._number = context.packs.method_of(op).number
        self._words = self._depth // self._number.per_word
        self._is_pointwise = op.window == Window((1, 1))
        # Scratch holds a group of gathered windows, and then a task's own rows.
        self._own_rows = context.scratch + (0 if self._is_pointwise else round_up(GROUP * self._depth, LINE))
        context.reserve_scratch(self._own_rows)

    def stages(self, rows: Span) -> list[list[Task]]:
        pixels = (rows.stop - rows.start) * self._target.width
        spans, shares = self._divide(rows, self._target.channels * self._words, pixels * self._words)
        if len(shares) > 1:
            return self._by_panels(spans, shares)
        return [[[call for block in self._blocks(span) for call in self._alone(block)] for span in spans]]

    def _blocks(self, pixels: Span) -> list[Span]:
        """Rows that stay in cache from being made to being used: in the nearest, if the weights are that few."""
        are_few = self._target.channels * self._words <= _FIRST_LEVEL_CACHE // 2
        room = _FIRST_LEVEL_CACHE // 4 if are_few else self._context.target.cache // 4
        count = ceil_div((pixels.stop - pixels.start) * self._words, room)
        return split_span(pixels, count, unit=GROUP * self._panels[0].rows)

    def _alone(self, pixels: Span) -> Task:
        count = pixels.stop - pixels.start
        rows = self._rows(self._own_rows, count)
        self._context.reserve_scratch(self._own_rows + self._floats_for(count))
        return [self._quantize(pixels, rows), *self._multiply(rows, pixels, self._panels)]

    def _by_panels(self, spans: list[Span], shares: list[list[Panel]]) -> list[list[Task]]:
        """The threads quantize the pixels together, and then share out the panels."""
        first = spans[0].start
        pixels = Span(first, spans[-1].stop)
        rows = self._rows(self._context.shared(self._floats_for(pixels.stop - first)), pixels.stop - first)
        parts = split_span(pixels, self._context.threads, unit=GROUP)
        return [
            [[self._quantize(part, rows_from(rows, part.start - first))] for part in parts],
            [self._multiply(rows_from(rows, span.start - first), span, share) for span in spans for share in shares],
        ]

    def _floats_for(self, pixels: int) -> int:
        return round_up(pixels, GROUP) * (buffers.skewed(self._words) + 2)

    def _rows(self, data: Floats, pixels: int) -> Rows:
        count = round_up(pixels, GROUP)
        pitch = buffers.skewed(self._words)
        return Rows(data, pitch, data + count * pitch, data + count * (pitch + 1))

    def _quantize(self, pixels: Span, rows: Rows) -> Call:
        context = self._context
        source = self._source
        lanes = context.target.lanes_for(source.channels)
        if self._is_pointwise:
            return quantize_pixels(self._number, lanes).bind(source, pixels, rows)
        zeros = context.packs.zeros(source.channels)
        kernel = quantize_windows(self._number, lanes)
        return kernel.bind(source, pixels, rows, self._op.window.sweep, self._target.width, zeros, context.scratch)

    def _multiply(self, rows: Rows, pixels: Span, panels: list[Panel]) -> Task:
        arguments = (rows, self._words, self._target, self._weights, self._finish, pixels)
        upcoming = self._upcoming(pixels, panels)
        return [
            multiply_rows(self._number, *tile, self._op.activation).bind(*arguments, filters, upcoming)
            for tile, filters in _alike(panels)
        ]

    def _upcoming(self, pixels: Span, panels: list[Panel]) -> Upcoming:
        """As many pixels again, at the pace at which the panels get through these."""
        source = self._source
        if not self._is_pointwise or panels != self._panels:
            return Upcoming(self._weights, pace=0)
        pace = ceil_div(source.pitch * panels[0].rows, self._words * len(panels))
        return Upcoming(source.data + pixels.stop * source.pitch, pace)


def _alike(panels: list[Panel]) -> Iterator[tuple[tuple[int, int, int], Span]]:
    """Neighbouring panels of one tile shape, which one call can do."""
    for tile, (first, *rest) in groupby(panels, key=lambda panel: (panel.rows, panel.columns, panel.lanes)):
        yield tile, Span(first.first, [first, *rest][-1].stop)


def _runs(window: Window, source: Map) -> tuple[int, int]:
    """The length and spacing of a window's rows, if they are runs of floats in an image."""
    if source.pitch == source.channels <= IMAGE_CHANNELS and window.dilation == 1 and window.size[1] <= _WIDEST_RUN:
        return window.size[1] * source.channels, window.stride[1] * source.channels
    return 0, 0
