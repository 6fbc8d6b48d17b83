"""How work is divided among a GPU's threads."""

from typing import NamedTuple

from pydarknet.support.arrays import ceil_div

_FETCH_COST = 16  # the assumed cost of loading one float into shared memory, in multiplications


class BlockTile(NamedTuple):
    """The part of a convolution's output that one block computes: `pixels` by `filters`, `depth` terms at a time.

    Its threads are arranged in `rows` and `columns`, and each keeps its share of the sums in registers.
    """

    pixels: int
    filters: int
    depth: int
    rows: int
    columns: int

    @property
    def threads(self) -> int:
        return self.rows * self.columns

    def grid(self, pixels: int, filters: int, groups: int) -> tuple[int, int, int]:
        return ceil_div(pixels, self.pixels), ceil_div(filters, self.filters), groups


TILES = (
    BlockTile(128, 128, 8, 16, 16),
    BlockTile(64, 64, 16, 16, 16),
    BlockTile(128, 32, 8, 32, 8),
    BlockTile(32, 32, 16, 16, 8),
)


class Gpu(NamedTuple):
    processors: int
    threads: int = 256
    """The number of threads in a block, for every kernel except the tiled convolution."""
    blocks_per_processor: int = 32
    tiles: tuple[BlockTile, ...] = TILES

    def blocks_for(self, items: int) -> int:
        """Return a number of blocks for `items`, at most enough to fill the GPU. Threads loop over the rest."""
        return min(ceil_div(items, self.threads), self.processors * self.blocks_per_processor)

    def tile_for(self, pixels: int, filters: int, groups: int) -> BlockTile:
        """Return the cheapest tile.

        A large tile loads less for each sum, but may leave processors idle or be part empty.
        """

        def cost(tile: BlockTile) -> int:
            down, across, _ = tile.grid(pixels, filters, groups)
            rounds = ceil_div(down * across * groups, self.processors)
            return rounds * (tile.pixels * tile.filters + _FETCH_COST * (tile.pixels + tile.filters))

        return min(self.tiles, key=cost)


SIMULATOR = Gpu(processors=1, threads=2, blocks_per_processor=2, tiles=(BlockTile(64, 8, 4, 2, 2),))
"""The target for Numba's simulator. It is tiny, because the simulator starts a Python thread for each GPU thread."""
