"""Class hierarchies, as in YOLO9000."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from pydarknet.support.arrays import FloatArray
from pydarknet.support.diagnostics import Location, model_error


@dataclass(frozen=True)
class Tree:
    parents: tuple[int, ...]
    """The index of each class's parent, or -1 for a root."""

    @property
    def siblings(self) -> tuple[int, ...]:
        """The size of each group of consecutive classes that have the same parent. Each group has its own softmax."""
        return tuple(len(list(run)) for _, run in groupby(self.parents))

    def absolute(self, conditional: FloatArray) -> FloatArray:
        """Convert probabilities that are conditional on the parent class to absolute ones, along the last axis."""
        result = np.array(conditional.T, order="C")
        for child, parent in enumerate(self.parents):
            if parent >= 0:
                result[child] *= result[parent]
        return result.T


def parse_tree(lines: list[str], file: str) -> Tree:
    parents = []
    for index, line in enumerate(lines):
        match = re.fullmatch(r"\S.*\s(-1|[0-9]{1,9})", line.strip())
        if not match or int(match[1]) >= index:
            message = "This line must have a name, and then the index of its parent (an earlier line) or -1."
            raise model_error(Location(file, index + 1, line), "bad-tree", message)
        parents.append(int(match[1]))
    return Tree(tuple(parents))
