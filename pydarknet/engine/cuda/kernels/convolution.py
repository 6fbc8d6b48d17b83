"""Convolutions. Weights are (row, column, channel, filter), so that neighbouring threads read neighbouring floats."""

from collections.abc import Callable

from numpy import float32, int32, int64

from pydarknet.engine.cuda.device import DeviceArray, cuda, kernel
from pydarknet.engine.cuda.kernels.activations import ACTIVATIONS, ZERO
from pydarknet.engine.cuda.kernels.layout import DeviceMap, at, at_cell, locate, pixels_of, size_of, split
from pydarknet.engine.cuda.target import BlockTile
from pydarknet.graph.shapes import Sweep

_BANKS = 32  # the number of banks in shared memory


@kernel
def tiled(tile: BlockTile, activation: str) -> Callable[..., None]:
    """Compute an implicit matrix product of (pixel, term) by (term, filter), where a term is one channel of one tap.

    The first matrix is never built. A block loads a slab of each matrix, `tile.depth` terms deep, into shared memory.
    The slabs are double-buffered, so the next one loads while this one is multiplied, with one barrier for each step.
    Every sum adds its terms in order, so neither the tile nor the batch changes a result.

    A `residual` with no channels means that there is no residual.
    """
    activate = ACTIVATIONS[activation]
    threads = tile.threads
    tile_pixels, tile_filters, tile_depth, rows, columns = tile
    assert threads % tile_depth == 0
    assert tile_pixels % rows == 0 and tile_filters % columns == 0
    assert tile_pixels * tile_depth % threads == 0 and tile_filters * tile_depth % threads == 0
    own_pixels, own_filters = tile_pixels // rows, tile_filters // columns
    cell_fetches = tile_pixels * tile_depth // threads
    weight_fetches = tile_filters * tile_depth // threads
    fetch_spacing = threads // tile_depth
    skewed_pixels = tile_pixels + _BANKS // tile_depth  # a warp's stores then fall in different banks

    def run(
        arena: DeviceArray,
        weights: DeviceArray,
        bias: DeviceArray,
        source: DeviceMap,
        residual: DeviceMap,
        target: DeviceMap,
        sweep: Sweep,
        groups: int,
    ) -> None:
        cell_slabs = cuda.shared.array((2, tile_depth, skewed_pixels), float32)
        weight_slabs = cuda.shared.array((2, tile_depth, tile_filters), float32)
        thread = cuda.threadIdx.x
        group = cuda.blockIdx.z
        first_pixel, first_filter = cuda.blockIdx.x * tile_pixels, cuda.blockIdx.y * tile_filters
        pixels = pixels_of(target)
        depth = source.channels // groups
        filters = target.channels // groups
        terms = sweep.height * sweep.width * depth

        # A thread loads one term of each slab, for a few windows. A window past the last pixel is placed below the map.
        first_window, own_term = split(thread, tile_depth)
        corners = cuda.local.array(cell_fetches, int64)
        tops = cuda.local.array(cell_fetches, int32)
        lefts = cuda.local.array(cell_fetches, int32)
        for fetch in range(cell_fetches):
            pixel = first_pixel + first_window + fetch * fetch_spacing
            image, y, x = locate(target, pixel)
            top, left = y * sweep.down - sweep.top, x * sweep.across - sweep.left
            corners[fetch] = at_cell(source, image, top, left) + group * depth
            tops[fetch] = top if pixel < pixels else source.height
            lefts[fetch] = left

        row, column = split(thread, columns)
        sums = cuda.local.array((own_pixels, own_filters), float32)
        for i in range(own_pixels):
            for j in range(own_filters):
                sums[i, j] = ZERO

        next_cells = cuda.local.array(cell_fetches, float32)
        next_weights = cuda.local.array(weight_fetches, float32)
        tap_y = 0
        tap_x = 0
        channel = own_term
        for step in range((terms + tile_depth - 1) // tile_depth + 1):
            while channel >= depth:
                channel -= depth
                tap_y, tap_x = (tap_y, tap_x + 1) if tap_x + 1 < sweep.width else (tap_y + 1, 0)
            down, across = tap_y * sweep.dilation, tap_x * sweep.dilation
            offset = (down * source.width + across) * source.pitch + channel
            channel += tile_depth
            for fetch in range(cell_fetches):
                y, x = tops[fetch] + down, lefts[fetch] + across
                inside = (tap_y < sweep.height) & (y >= 0) & (y < source.height) & (x >= 0) & (x < source.width)
                next_cells[fetch] = arena[corners[fetch] + offset] if inside else ZERO
            for fetch in range(weight_fetches):
                term, place = split(thread + fetch * threads, tile_filters)
                term = step * tile_depth + term
                place = first_filter + place
                inside = (term < terms) & (place < filters)
                next_weights[fetch] = weights[term * target.channels + group * filters + place] if inside else ZERO

            filling = step & 1
            if step > 0:
                for term in range(tile_depth):
                    for i in range(own_pixels):
                        cell = cell_slabs[1 - filling, term, row * own_pixels + i]
                        for j in range(own_filters):
                            sums[i, j] += cell * weight_slabs[1 - filling, term, column + j * columns]

            for fetch in range(cell_fetches):
                cell_slabs[filling, own_term, first_window + fetch * fetch_spacing] = next_cells[fetch]
            for fetch in range(weight_fetches):
                term, place = split(thread + fetch * threads, tile_filters)
                weight_slabs[filling, term, place] = next_weights[fetch]
            cuda.syncthreads()

        for i in range(own_pixels):
            pixel = first_pixel + row * own_pixels + i
            for j in range(own_filters):
                place = first_filter + column + j * columns
                if (pixel < pixels) & (place < filters):
                    channel = group * filters + place
                    value = activate(sums[i, j] + bias[channel])
                    if residual.channels:
                        value += arena[at(residual, pixel) + channel]
                    arena[at(target, pixel) + channel] = value

    return run


@kernel
def direct(activation: str, local: bool) -> Callable[..., None]:
    """Convolve with one thread for each output, where a tile would share little: in depthwise and `local` layers.

    A `local` layer has separate weights and biases for each position, stored one position after another.
    """
    activate = ACTIVATIONS[activation]

    def run(
        arena: DeviceArray,
        weights: DeviceArray,
        bias: DeviceArray,
        source: DeviceMap,
        residual: DeviceMap,
        target: DeviceMap,
        sweep: Sweep,
        groups: int,
    ) -> None:
        depth = source.channels // groups
        filters = target.channels // groups
        for index in range(cuda.grid(1), size_of(target), cuda.gridsize(1)):
            pixel, channel = split(index, target.channels)
            image, y, x = locate(target, pixel)
            position = y * target.width + x if local else 0
            first_channel = channel // filters * depth
            total = ZERO
            for tap_y in range(sweep.height):
                row = y * sweep.down - sweep.top + tap_y * sweep.dilation
                for tap_x in range(sweep.width):
                    column = x * sweep.across - sweep.left + tap_x * sweep.dilation
                    if 0 <= row < source.height and 0 <= column < source.width:
                        cells = at_cell(source, image, row, column) + first_channel
                        term = ((position * sweep.height + tap_y) * sweep.width + tap_x) * depth
                        for step in range(depth):
                            total += arena[cells + step] * weights[(term + step) * target.channels + channel]
            value = activate(total + bias[position * target.channels + channel])
            if residual.channels:
                value += arena[at(residual, pixel) + channel]
            arena[at(target, pixel) + channel] = value

    return run
