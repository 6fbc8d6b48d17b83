"""The loop that every thread runs: take tasks, call their kernels, wait for the stage to finish."""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import Ints, call, fetch_add, flush_denormals, pause, peek, restore_denormals

COUNTER_PITCH = 16
"""The number of words between counters, so that no two share a cache line or its prefetched neighbour."""
_SPINS = 4000  # roughly 0.1 ms: longer than the usual wait for a stage's last task, far shorter than a time slice


class Schedule(NamedTuple):
    """Stages, which consist of tasks, which consist of kernel calls.

    The tasks of a stage are independent of each other. The calls of a task run in order.
    """

    stage_count: int
    stages: Ints
    """The index of each stage's first task, followed by the number of tasks."""
    tasks: Ints
    """The index of each task's first call, followed by the number of calls."""
    calls: Ints
    """Pairs of an entry point and the address of its arguments."""


class Hooks(NamedTuple):
    """Addresses of C functions."""

    sleep: int
    nap: int
    """The argument for which `sleep` gives up the core for the shortest time."""
    after_stage: int
    """A function that is called with each stage's index when the stage ends, or 0 for none."""


@kernel
def run_schedule() -> Callable[[Schedule, Ints, int, int, int, Hooks], None]:
    """Run one thread's part of a schedule, with work stealing.

    Each thread first does its own share of a stage, which keeps a band of rows in one core's cache from layer to layer.
    It then takes what is left of the other shares, so a thread that starts late or never delays no other thread.

    `counters` starts as zeros. For each stage, it has a counter for each share and a counter of finished tasks.
    """

    def run(schedule: Schedule, counters: Ints, threads: int, me: int, bases: int, hooks: Hooks) -> None:
        mode = flush_denormals()
        for stage in range(schedule.stage_count):
            first = schedule.stages[stage]
            count = schedule.stages[stage + 1] - schedule.stages[stage]
            finished = counters + threads * COUNTER_PITCH
            mine = 0
            for turn in range(threads):
                owner = (me + turn) % threads
                taken = counters + owner * COUNTER_PITCH
                start = first + (count * owner + threads - 1) // threads
                stop = first + (count * (owner + 1) + threads - 1) // threads
                while start + peek(taken) < stop:
                    task = start + fetch_add(taken, 1)
                    if task < stop:
                        for index in range(schedule.tasks[task], schedule.tasks[task + 1]):
                            call(schedule.calls[2 * index], schedule.calls[2 * index + 1], bases)
                        mine += 1
            fetch_add(finished, mine)
            spins = 0
            while peek(finished) < count:
                spins += 1
                if spins < _SPINS:
                    pause()
                else:  # the thread with the last task may be waiting for this core
                    call(hooks.sleep, hooks.nap, 0)
            if hooks.after_stage:
                call(hooks.after_stage, stage, 0)
            counters += (threads + 1) * COUNTER_PITCH
        restore_denormals(mode)

    return run
