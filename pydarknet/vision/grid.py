"""A spatial index, which finds a box's neighbours without comparing it with every other box."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from pydarknet.support.arrays import FloatArray, IntArray


class Grid:
    """A grid of square cells, each with a list of the boxes that touch it."""

    def __init__(self, xyxy: FloatArray, side: float) -> None:
        self._side = side
        self._cells: dict[tuple[int, int], list[int]] = defaultdict(list)
        for index, box in enumerate(xyxy):
            for cell in self._cells_under(box):
                self._cells[cell].append(index)

    def near(self, box: FloatArray) -> IntArray:
        """Return the sorted indices of the boxes that overlap `box`. A few other boxes may be included."""
        found = {index for cell in self._cells_under(box) for index in self._cells.get(cell, ())}
        return np.array(sorted(found), np.int64)

    def _cells_under(self, box: FloatArray) -> Iterator[tuple[int, int]]:
        left, top, right, bottom = box.tolist()
        columns = range(int(left // self._side), int(right // self._side) + 1)
        rows = range(int(top // self._side), int(bottom // self._side) + 1)
        return product(columns, rows)
