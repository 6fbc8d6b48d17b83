"""Non-maximum suppression."""

from collections.abc import Callable

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import Bytes, Floats, Ints, inline

_RUN = 128  # the number of boxes that are tested together


@inline
def _distance(edges: Floats, count: int, a: int, b: int) -> float:
    """Return the squared distance between two boxes' centres, over the squared diagonal of the box around both."""
    apart = diagonal = 0.0
    for axis in range(2):
        low, high = edges + axis * count, edges + (axis + 2) * count
        apart += ((low[a] + high[a] - low[b] - high[b]) / 2) ** 2
        diagonal += (max(high[a], high[b]) - min(low[a], low[b])) ** 2
    return apart / diagonal


@kernel
def suppress(by_distance: bool) -> Callable[[Floats, Ints, int, float, float, Bytes], None]:
    """Clear `keep` for each box that an earlier, kept box of its group overlaps by more than `threshold`.

    `edges` holds all left edges, then all top, right and bottom edges. Boxes are sorted by group, then best first.
    """

    def run(edges: Floats, groups: Ints, count: int, threshold: float, exponent: float, keep: Bytes) -> None:
        left, top, right, bottom = edges, edges + count, edges + 2 * count, edges + 3 * count

        def areas(a: int, b: int) -> tuple[float, float]:
            """Return the areas of two boxes' intersection and union."""
            width = min(right[a], right[b]) - max(left[a], left[b])
            height = min(bottom[a], bottom[b]) - max(top[a], top[b])
            shared = max(width, 0.0) * max(height, 0.0)
            both = (right[a] - left[a]) * (bottom[a] - top[a]) + (right[b] - left[b]) * (bottom[b] - top[b])
            return shared, both - shared

        end = 0
        for a in range(count):
            while end < count and groups[end] == groups[a]:
                end += 1
            if not keep[a]:
                continue
            for first in range(a + 1, end, _RUN):
                # The distance penalty can only lower the overlap, so this vectorised loop rules out most runs of boxes.
                stop = min(first + _RUN, end)
                suspects = 0
                for b in range(first, stop):
                    shared, union = areas(a, b)
                    suspects += (shared > threshold * union) & keep[b]
                for b in range(first, stop if suspects else first):
                    shared, union = areas(a, b)
                    if shared > threshold * union and keep[b]:
                        penalty = _distance(edges, count, a, b) ** exponent if by_distance else 0.0
                        keep[b] = not shared / union - penalty > threshold

    return run
