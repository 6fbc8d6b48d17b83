"""The loop that every thread runs: take tasks, call their kernels, wait for the stage to finish."""

from collections.abc import Callable
from typing import NamedTuple

from pydarknet.engine.cpu.jit.kernel import kernel
from pydarknet.engine.cpu.jit.simd import Ints, call, fetch_add, flush_denormals, pause, peek, restore_denormals

COUNTER_PITCH = 16
"""Words between counters, so that no two share a cache line or its prefetched neighbour."""
_SPINS = 4000  # roughly 0.1 ms: longer than a stage's usual straggling, far shorter than a time slice


class Schedule(NamedTuple):
    """Stages of tasks of calls. The tasks of a stage are independent; the calls of a task run in order."""

    stage_count: int
    stages: Ints
    """Each stage's first task, and one more entry for the end."""
    tasks: Ints
    """Likewise, each task's first call."""
    calls: Ints
    """Pairs of an entry point and the address of its arguments."""


class Hooks(NamedTuple):
    """Addresses of C functions."""

    sleep: int
    nap: int
    """The argument that makes `sleep` give way for the shortest time."""
    after_stage: int
    """Called with each stage's index, unless it is 0."""


@kernel
def walk() -> Callable[[Schedule, Ints, int, int, int, Hooks], None]:
    """Each thread has its own share of every stage, which keeps a band of rows in one core's cache from layer to layer.

    It then takes what is left of the others' shares, so a thread that is late or never comes holds nobody up.
    `counters` starts at zero and has, for each stage, one counter for each share and one of finished tasks.
    """

    def run(schedule: Schedule, counters: Ints, threads: int, me: int, scratch: int, hooks: Hooks) -> None:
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
                            call(schedule.calls[2 * index], schedule.calls[2 * index + 1], scratch)
                        mine += 1
            fetch_add(finished, mine)
            spins = 0
            while peek(finished) < count:
                spins += 1
                if spins < _SPINS:
                    pause()
                else:  # whoever holds the last task may be waiting for this very core
                    call(hooks.sleep, hooks.nap, 0)
            if hooks.after_stage:
                call(hooks.after_stage, stage, 0)
            counters += (threads + 1) * COUNTER_PITCH
        restore_denormals(mode)

    return run
