"""Multiplies a vector by a constant matrix in few operations. This runs at compile time, on symbolic values."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
AddScaled = Callable[[T | None, float, T], T]
"""A function that returns total + factor * value, or only the product if the total is None."""


def apply_matrix(matrix: Sequence[Sequence[float]], values: Sequence[T], add_scaled: AddScaled[T]) -> list[T]:
    """Return matrix @ values. Common subexpressions are emitted identically, so that LLVM computes each only once."""
    results = []
    for row in matrix:
        # Two rows that differ only in signs are the sum and the difference of the same two halves.
        twin = next((other for other in matrix if other != row and [*map(abs, other)] == [*map(abs, row)]), row)
        halves = (
            [
                (factor, value)
                for factor, other, value in zip(row, twin, values, strict=True)
                if factor and (factor == other) == same
            ]
            for same in (True, False)
        )
        sums = [_sum(_paired(half, add_scaled), add_scaled) for half in halves if half]
        factor, value = _sum(sums, add_scaled) if sums else (0, values[0])
        results.append(value if factor == 1 else add_scaled(None, factor, value))
    return results


def _paired(terms: list[tuple[float, T]], add_scaled: AddScaled[T]) -> list[tuple[float, T]]:
    """Combine neighbouring terms whose factors differ at most in sign, because other rows will need the same pair."""
    joined: list[tuple[float, T]] = []
    for factor, value in terms:
        if joined and abs(joined[-1][0]) == abs(factor):
            first, total = joined.pop()
            factor, value = first, add_scaled(total, factor / first, value)
        joined.append((factor, value))
    return joined


def _sum(terms: list[tuple[float, T]], add_scaled: AddScaled[T]) -> tuple[float, T]:
    """Return the sum as a factor and a value. Leaving one factor outside the sum saves a multiplication."""
    (outer, total), *rest = sorted(terms, key=lambda term: (abs(term[0]) != 1, term[0] < 0))
    for factor, value in rest:
        total = add_scaled(total, factor / outer, value)
    return outer, total
