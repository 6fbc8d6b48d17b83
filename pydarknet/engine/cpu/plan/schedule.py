"""Flattens stages of kernel calls into the tables that `run_schedule` reads, and runs them."""

import ctypes
import sys
import time
from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate, chain
from typing import NamedTuple, TypeAlias

import numpy as np

from pydarknet.engine.backend import LayerTimes
from pydarknet.engine.cpu.jit.kernel import ENTRY_POINT, Call
from pydarknet.engine.cpu.jit.simd import Ints, Span, address
from pydarknet.engine.cpu.kernels.scheduler import COUNTER_PITCH, Hooks, Schedule, run_schedule
from pydarknet.engine.cpu.plan import thread_pool
from pydarknet.support.arrays import IntArray, ceil_div

Task: TypeAlias = list[Call]


class Stage(NamedTuple):
    """Tasks that may run in any order, on any threads."""

    layer: int
    tasks: list[Task]

    @property
    def calls(self) -> list[Call]:
        return [call for task in self.tasks for call in task]


def split(count: int, parts: int, unit: int = 1) -> list[Span]:
    """Split 0 to `count` into at most `parts` nearly equal spans that start at multiples of `unit`."""
    units = ceil_div(count, unit)
    parts = max(min(parts, units), 1)
    return [Span(units * part // parts * unit, min(units * (part + 1) // parts * unit, count)) for part in range(parts)]


def split_span(span: Span, parts: int, unit: int = 1) -> list[Span]:
    return [Span(span.start + start, span.start + stop) for start, stop in split(span.stop - span.start, parts, unit)]


class Segment:
    """Stages that run one after another without returning to Python."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        tasks = [task for stage in stages for task in stage.tasks]
        calls = [call for stage in stages for call in stage.calls]
        self._layers = [stage.layer for stage in stages]
        self._words = np.array([*chain.from_iterable(call.words for call in calls)], np.int64)
        starts = accumulate((8 * len(call.words) for call in calls), initial=self._words.ctypes.data)
        self._tables = [
            np.cumsum([0, *(len(stage.tasks) for stage in stages)], dtype=np.int64),
            np.cumsum([0, *map(len, tasks)], dtype=np.int64),
            np.array([(call.kernel.address, start) for call, start in zip(calls, starts, strict=False)], np.int64),
        ]
        self._schedule = Schedule(len(stages), *map(Ints.to, self._tables))
        self._run_schedule = run_schedule()

    def run(self, bases: IntArray, in_use: object, seconds: LayerTimes | None) -> None:
        """Run with one thread for each row of `Workspace.bases`. `in_use` owns the memory that the calls point to."""
        # Each run has new counters, so a pool thread that starts after the run has ended finds nothing to do.
        counters = np.zeros(len(self._layers) * (len(bases) + 1) * COUNTER_PITCH, np.int64)
        shared = (self._schedule, Ints.to(counters), len(bases))

        def take_part(me: int, after_stage: int = 0, _alive: object = (counters, in_use)) -> None:
            self._run_schedule(*shared, me, address(bases[me]), Hooks(*_sleep_function(), after_stage))

        thread_pool.offer([partial(take_part, me) for me in range(1, len(bases))])
        if seconds is None:
            take_part(0)
            return
        stamps = [time.perf_counter()]
        stamp = ENTRY_POINT(lambda *_: stamps.append(time.perf_counter()))
        take_part(0, _address(stamp))
        for layer, elapsed in zip(self._layers, np.diff(stamps).tolist(), strict=True):
            seconds[layer] += elapsed


@cache
def _sleep_function() -> tuple[int, int]:
    if sys.platform == "win32":
        return _address(ctypes.windll.kernel32.Sleep), 0  # any longer sleep lasts a whole timer tick
    return _address(ctypes.CDLL(None).usleep), 1


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
