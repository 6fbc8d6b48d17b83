"""Which Winograd scheme, if any, each 3x3 convolution runs by: the fastest that the memory budget allows."""

from collections.abc import Hashable
from functools import cache
from itertools import count
from math import prod

import numpy as np

from pydarknet.engine.cpu.kernels.cook_toom import Scheme, scheme
from pydarknet.engine.cpu.plan.target import Target
from pydarknet.graph.budget import FLOAT_BYTES, packing_bytes
from pydarknet.graph.graph import Graph
from pydarknet.graph.ops import Conv
from pydarknet.graph.shapes import Shape

TILE_SIDES = {1: (3, 4, 5, 6), 2: (3, 4)}  # by stride

# Measured costs, in multiplications.
TRANSFORM_COST = 9  # of one value
_STORE_COST = 4  # of a sum, which Winograd's method stores and loads again
_FETCH_COST = 2  # of a weight that comes from main memory, although it is prefetched


def key_of(op: Conv) -> Hashable:
    return op.weights, op.window


def choose_schemes(graph: Graph, target: Target) -> dict[Hashable, Scheme | None]:
    """Raise the price of a weight until the cheapest choices fit the budget."""
    convs = [(node.op, node.shape) for node in graph.nodes if isinstance(node.op, Conv)]
    plain = sum(prod(op.weights.shape) for op, _ in convs)
    eligible = {
        key_of(op): (op, shape._replace(channels=target.padded(shape.channels)))
        for op, shape in convs
        if _is_eligible(op)
    }
    budget = packing_bytes(graph, FLOAT_BYTES * plain)
    cheapest = cache(_cheapest)  # most layers have twins
    for price in count(_FETCH_COST):
        choices = {}
        floats = plain
        for key, (op, shape) in eligible.items():
            method = choices[key] = cheapest(shape, op.weights.shape[1], op.window.stride[0], target, price)
            floats += prod(op.weights.shape[:2]) * (method.distinct**2 - 9 if method else 0)
        if FLOAT_BYTES * floats <= budget:
            break
    return choices


def _is_eligible(op: Conv) -> bool:
    window = op.window
    return op.groups == 1 and window.size == (3, 3) and window.dilation == 1 and window.stride in ((1, 1), (2, 2))


def _cheapest(shape: Shape, depth: int, stride: int, target: Target, price: int) -> Scheme | None:
    def cost(method: Scheme | None) -> float:
        """A weight takes as long as its products or as its arrival, whichever is longer."""
        products = np.outer(*map(method.products, shape[1:])) if method else np.full(9, shape.pixels)
        multiplying = depth * shape.channels * float(np.sum(np.maximum(products, target.fetch_time) + price))
        moving = TRANSFORM_COST * (target.padded(depth) + shape.channels) + _STORE_COST * shape.channels
        return multiplying + (moving * float(products.sum()) if method else 0)

    return min([None, *(scheme(side, stride) for side in TILE_SIDES[stride])], key=cost)
