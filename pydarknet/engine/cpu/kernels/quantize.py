"""Quantizes floats to integers without calibration: each row of inputs, and each filter, gets its own scale.

No sum of products can overflow an int32, whatever the values. In int16, the scales limit the Euclidean lengths of the
two vectors, and the product of those lengths limits the sum (Cauchy-Schwarz). In int8, `MAX_DEPTH` limits the sum. A
row that contains NaN gets a scale of NaN.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

from pydarknet.engine.cpu.jit.datatypes import DataType
from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import (
    ROUNDER,
    Block,
    Floats,
    Layout,
    Map,
    Order,
    Span,
    Stream,
    accumulate,
    add_integers,
    broadcast,
    copies,
    fill,
    highest,
    inline,
    load,
    lowest,
    maximum,
    minimum,
    permute,
    row_highest,
    row_integer_sums,
    row_lowest,
    row_sums,
    spread,
    square_root,
    store,
    store_integers,
    subtract_dots,
)
from pydarknet.graph.shapes import Sweep

GROUP = 4
"""Rows are quantized this many at a time, so their target must have room for whole groups."""
MAX_DEPTH = 1 << 16
"""The most values that a row may have.

255 * 127 times this fits an int32, and rounding adds at most 128 to a length.
"""
_INPUT_LENGTH = 32_600  # even after rounding, no value exceeds 32,767
_FILTER_LENGTH = 65_300  # even after rounding, the product of the two lengths is under 2**31
_PAIRED_PEAK = 16_383  # a weight is added to an input, so each gets half of an int16's range
_LOST_SQUARES = 1e-33  # more than the sum of all the squares that can underflow
_SHRINK = 2.0**-74  # once values are multiplied by this, no sum of squares overflows
_MIN_SCALE = 1e-36  # keeps the scale's reciprocal finite
_TWO_PAIRS = Layout(GROUP, 1, 4)
_SECOND_WORDS = Order((1, 4, 3, 4))  # zeros go between them, so that each pair is multiplied once


class Rows(NamedTuple):
    """Quantized rows. An integer q represents the value (q - zero point) * scale."""

    data: Floats
    pitch: int
    scales: Floats
    corrections: Floats
    """Each row's zero point or, in a paired data type, the negative sum of its cross terms as an int32."""


GroupQuantizer: TypeAlias = Callable[[Floats, int, int, int, Rows], None]
"""A function that quantizes one group. Its arguments are the source, pitch, depth, number of rows and target."""


@inline
def rows_from(rows: Rows, first: int) -> Rows:
    return Rows(rows.data + first * rows.pitch, rows.pitch, rows.scales + first, rows.corrections + first)


@inline
def _sum_cross_terms(rows: Rows, words: int) -> None:
    total = fill(_TWO_PAIRS, 0.0)
    for word in range(0, words, 4):
        pairs = load(_TWO_PAIRS, rows.data + word, rows.pitch)
        total = subtract_dots(total, pairs, permute(pairs, _SECOND_WORDS))
    store(row_integer_sums(total), rows.corrections)


@cache
def group_quantizer(data_type: DataType, lanes: int) -> GroupQuantizer:
    group = Layout(GROUP, 1, lanes)
    per_word = data_type.per_word
    least = data_type.least_input or 0
    is_paired = data_type.is_paired

    def by_length(at: Floats, pitch: int, depth: int, count: int, target: Rows) -> None:
        def scale_after(gain: float) -> Block:
            squares = fill(group, 0.0)
            for channel in range(0, depth, lanes):
                x = load(group, at + channel, pitch, lanes, count) * gain
                squares = x * x + squares
            total = row_sums(squares)
            if is_paired:  # no value's square exceeds the sum in its lane
                total = maximum(row_highest(squares) * (_INPUT_LENGTH / _PAIRED_PEAK) ** 2, total)
            return square_root(total + _LOST_SQUARES) * (1 / (gain * _INPUT_LENGTH))

        scale = scale_after(1.0)
        store(scale, target.scales)
        if target.scales[0] + target.scales[1] + target.scales[2] + target.scales[3] > 1e30:  # squares overflowed
            scale = minimum(scale, scale_after(_SHRINK))
            store(scale, target.scales)
        gain = spread(group, 1.0 / scale)
        for channel in range(0, depth, lanes):
            x = load(group, at + channel, pitch, lanes, count)
            store_integers(data_type, x * gain + ROUNDER, target.data + channel // per_word, target.pitch)
        if is_paired:
            _sum_cross_terms(target, depth // per_word)

    def by_range(at: Floats, pitch: int, depth: int, count: int, target: Rows) -> None:
        high = fill(group, 0.0)
        low = fill(group, -0.0)
        for channel in range(0, depth, lanes):
            x = load(group, at + channel, pitch, lanes, count)
            high = highest(high, x)
            low = lowest(low, x)
        bottom = row_lowest(low)
        # Only 254 of the 255 intervals are used, so that the zero point can be a whole number and zeros stay exact.
        scale = row_highest(high) * (1 / 254) + (_MIN_SCALE - bottom * (1 / 254))
        reciprocal = 1.0 / scale
        rounded_zero = (least + 0.5 - bottom * reciprocal) + ROUNDER
        store(scale, target.scales)
        store(rounded_zero - ROUNDER, target.corrections)
        gain = spread(group, reciprocal)
        shift = spread(group, rounded_zero)
        for channel in range(0, depth, lanes):
            x = load(group, at + channel, pitch, lanes, count)
            store_integers(data_type, x * gain + shift, target.data + channel // per_word, target.pitch)

    return inline(by_range if data_type.has_zero_point else by_length)


@cache
def integer_product(
    data_type: DataType, layout: Layout
) -> Callable[[tuple[Floats, ...], int, Floats, int, Floats, Floats, int, tuple[Stream, ...]], Block]:
    """Return a function that multiplies quantized rows by a panel, and scales the integer sums back to floats.

    The rows' scales, and their corrections, are `down` floats apart.
    """
    width = layout.columns * layout.lanes
    has_zero_point = data_type.has_zero_point
    is_paired = data_type.is_paired

    @inline
    def product(
        inputs: tuple[Floats, ...],
        count: int,
        weights: Floats,
        words: int,
        scales: Floats,
        corrections: Floats,
        down: int,
        streams: tuple[Stream, ...],
    ) -> Block:
        trailer = weights + words * width
        start = fill(layout, 0.0)
        if is_paired:  # the sums may wrap around, but they end at the true product, which fits
            start = add_integers(load(layout, trailer + width), broadcast(layout, corrections, down, count))
        sums = accumulate(data_type, start, inputs, count, weights, words, streams)
        if has_zero_point:
            sums = sums - broadcast(layout, corrections, down, count) * load(layout, trailer + width)
        return sums * load(layout, trailer) * broadcast(layout, scales, down, count)

    return product


@kernel
def quantize_pixels(data_type: DataType, lanes: int) -> Callable[[Map, Span, Rows], None]:
    quantize = group_quantizer(data_type, lanes)

    def run(source: Map, pixels: Span, target: Rows) -> None:
        for pixel in range(pixels.start, pixels.stop, GROUP):
            at = source.data + pixel * source.pitch
            quantize(at, source.pitch, source.channels, pixels.stop - pixel, rows_from(target, pixel - pixels.start))

    return run


@kernel
def quantize_windows(data_type: DataType, lanes: int) -> Callable[[Map, Span, Rows, Sweep, int, Floats, Floats], None]:
    """Quantize the window of each output pixel into one row. `spare` has room for a group of such rows as floats."""
    quantize = group_quantizer(data_type, lanes)
    vector = Layout(1, 1, lanes)

    def run(source: Map, pixels: Span, target: Rows, sweep: Sweep, width: int, zeros: Floats, spare: Floats) -> None:
        depth = sweep.height * sweep.width * source.channels
        for first in range(pixels.start, pixels.stop, GROUP):
            count = min(pixels.stop - first, GROUP)
            write = spare
            for pixel in range(first, first + count):
                top = pixel // width * sweep.down - sweep.top
                left = pixel % width * sweep.across - sweep.left
                for i in range(sweep.height):
                    for j in range(sweep.width):
                        y, x = top + i * sweep.dilation, left + j * sweep.dilation
                        inside = (y >= 0) & (y < source.height) & (x >= 0) & (x < source.width)
                        read = source.data + (y * source.width + x) * source.pitch if inside else zeros
                        for channel in range(0, source.channels, lanes):
                            store(load(vector, read + channel), write + channel)
                        write += source.channels
            quantize(spare, depth, depth, count, rows_from(target, first - pixels.start))

    return run


@kernel
def quantize_filters(data_type: DataType, lanes: int) -> Callable[[Floats, Floats, int, int, int], None]:
    """Quantize `count` blocks of (depth, width) floats into blocks of (words + trailer, width)."""
    vector = Layout(1, 1, lanes)
    per_word = data_type.per_word
    word = Layout(1, per_word, lanes)
    trailer = data_type.trailer
    has_zero_point = data_type.has_zero_point
    is_paired = data_type.is_paired
    largest = _PAIRED_PEAK if is_paired else 32_767

    def run(source: Floats, target: Floats, count: int, depth: int, width: int) -> None:
        words = depth // per_word
        for block in range(count):
            for first in range(0, width, lanes):
                read = source + block * depth * width + first
                write = target + block * (words + trailer) * width + first
                peak = fill(vector, _MIN_SCALE * 32_767)
                for row in range(depth):
                    w = load(vector, read + row * width)
                    peak = maximum(peak, maximum(w, 0.0 - w))
                reciprocal = 1.0 / peak
                squares = fill(vector, 0.0)
                for row in range(depth):
                    w = load(vector, read + row * width) * reciprocal
                    squares = w * w + squares
                if has_zero_point:
                    scale = peak * (squares * 0.0 + 1 / 127)  # the squares pass any NaN on to the scale
                else:
                    scale = peak * maximum(1 / largest, square_root(squares) * (1 / _FILTER_LENGTH))
                gain = 1.0 / scale
                for row in range(words):
                    values = load(word, read + row * per_word * width, 0, width)
                    store_integers(data_type, values * copies(word, gain) + ROUNDER, write + row * width, 0)
                store(scale, write + words * width)
                if has_zero_point:
                    total = fill(vector, 0.0)
                    for row in range(depth):
                        total += (load(vector, read + row * width) * gain + ROUNDER) - ROUNDER
                    store(total, write + (words + 1) * width)
                if is_paired:
                    total = fill(vector, 0.0)
                    for row in range(0, words, 2):
                        pair = write + row * width
                        total = subtract_dots(total, load(vector, pair), load(vector, pair + width))
                    store(total, write + (words + 1) * width)

    return run
