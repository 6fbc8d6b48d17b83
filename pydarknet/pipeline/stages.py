"""The shape of every run: detect in parallel, then steps in order, then render in parallel."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import TypeAlias, TypeVar

from pydarknet.pipeline.detecting import Result
from pydarknet.pipeline.parallel import ordered_map

_Input = TypeVar("_Input")
_Output = TypeVar("_Output")

OrderedStep: TypeAlias = Callable[[Result], Result]
"""Sees every result in order, an earlier run's too, one at a time. So it may keep state, as a tracker does."""


def process(
    inputs: Iterable[_Input],
    detect: Callable[[_Input], Result],
    steps: Sequence[OrderedStep],
    render: Callable[[Result], _Output],
    workers: int,
) -> Generator[_Output, None, None]:
    """With no `workers`, nothing is read ahead: each input is taken only when its result is asked for."""

    def apply_steps(result: Result) -> Result:
        for step in steps:
            result = step(result)
        return result

    def whole(value: _Input) -> _Output:
        return render(apply_steps(detect(value)))

    def in_order() -> Generator[Result, None, None]:
        with closing(ordered_map(detect, inputs, workers)) as results:
            yield from map(apply_steps, results)

    if not workers:
        return (whole(value) for value in inputs)
    if not steps:  # a picture then stays in one core's cache
        return ordered_map(whole, inputs, workers)
    return ordered_map(render, in_order(), workers)
