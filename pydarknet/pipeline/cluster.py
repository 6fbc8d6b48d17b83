"""The same job on Ray Data: each worker holds one copy of the model, and takes a few images at a time."""

import logging
import math
import os
import pickle
import re
import socket
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydarknet.data.sources import Item
from pydarknet.errors import DarknetError, DarknetWarning
from pydarknet.pipeline.job import DetectJob
from pydarknet.pipeline.records import Outcome, Outcomes, failure
from pydarknet.pipeline.run import Remote
from pydarknet.support.system import usable_cores
from pydarknet.support.writing import StorageError

_LARGEST_CHUNK = 32
"""Images in a task: enough to hide Ray's cost for a task, and little to lose with a worker."""
_CHUNKS_PER_WORKER = 4
_TRIES = 3
_SECONDS_TO_CONNECT = 10
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def open_cluster(address: str, cores: int | None) -> Iterator[Remote]:
    """Join the cluster at `address`, or start a private one if that is "local". At most `cores` workers will run.

    Ray prints its notices to `sys.stdout`, so inside the block that is stderr.
    """
    _check_address(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this keeps Ray on loopback
    try:
        import ray.data
    except ImportError as error:
        raise DarknetError("--ray needs Ray: pip install 'pydarknet[ray]'") from error
    with redirect_stdout(sys.stderr):
        try:
            _connect(address, cores)
            _configure(ray.data.DataContext.get_current())
            yield partial(_map, cores or max(int(ray.cluster_resources().get("CPU", 0)), 1))
        finally:
            ray.shutdown()


def _check_address(address: str) -> None:
    """Ray itself would keep trying a wrong address for minutes."""
    if address in ("local", "auto"):
        return
    match = re.fullmatch(r"\[?([^/\s]+?)\]?:([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise DarknetError(f"--ray {address}: write the head node's HOST:PORT, or auto, or local.")
    try:
        socket.create_connection((match[1], int(match[2])), _SECONDS_TO_CONNECT).close()
    except (OSError, UnicodeError) as error:
        raise DarknetError(
            f"--ray {address}: no cluster answers there ({error}). Start one with `ray start`."
        ) from error


def _connect(address: str, cores: int | None) -> None:
    import ray

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            if address == "local":
                _start_private_cluster(cores or usable_cores())
            else:
                ray.init(address, **_QUIET)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise DarknetError(f"--ray {address}: cannot use the cluster: {error}") from error


def _start_private_cluster(cores: int) -> None:
    from unittest.mock import patch

    import ray

    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, which then asks cloud
    # metadata services where it is running. Ray Data has no need of that process, and no option leaves it out.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init("local", num_cpus=cores, include_dashboard=False, _node_ip_address="127.0.0.1", **_QUIET)


def _configure(context: Any) -> None:
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def _map(workers: int, job: DetectJob, items: Sequence[Item]) -> Outcomes:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if not items:
        return
    size = min(math.ceil(len(items) / (workers * _CHUNKS_PER_WORKER)), _LARGEST_CHUNK)
    # Pickles pass through Arrow untouched, even with file names that are not valid text.
    chunks = [{"items": pickle.dumps(items[start : start + size])} for start in range(0, len(items), size)]
    reference = ray.put(job)  # held until the end, for any worker that has to be started again
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    ledger = ray.remote(_Attempts).options(num_cpus=0, scheduling_strategy=here).remote()
    dataset = ray.data.from_items(chunks, override_num_blocks=len(chunks)).map(
        _Worker,
        fn_constructor_args=(reference, Path.cwd(), ledger),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(workers, len(chunks))),
        num_cpus=1,
    )
    try:
        for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
            for reply in batch["reply"].to_pylist():
                yield from _unpack(reply)
    except ray.exceptions.RayError as error:
        reason = str(error).strip().splitlines()[-1]
        raise DarknetError(f"the cluster failed: {reason}\nEvery node needs this version of pydarknet.") from error


def _unpack(reply: bytes) -> Outcomes:
    outcomes, cautions, fatal = pickle.loads(reply)
    for caution in cautions:
        warnings.warn(caution, DarknetWarning, stacklevel=1)
    yield from outcomes
    if fatal:
        raise fatal


class _Attempts:
    """Counts work that was begun and never ended. It outlives the workers, so it can tell what kills them."""

    def __init__(self) -> None:
        self._begun: Counter[object] = Counter()

    def begin(self, work: object) -> int:
        """Returns how often it has been tried before."""
        self._begun[work] += 1
        return self._begun[work] - 1

    def end(self, work: object) -> None:
        del self._begun[work]


class _Worker:
    """If one dies, Ray starts another and repeats its chunk. That is safe, as every file is written atomically."""

    def __init__(self, reference: Any, folder: Path, ledger: Any) -> None:
        import ray

        os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
        self._job = ray.get(reference)
        self._folder = folder
        self._ledger = ledger

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        items = pickle.loads(row["items"])
        job = self._watched if self._tries(("chunk", items[0].source)) else self._job
        outcomes = []
        fatal = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DarknetWarning)
            try:
                with suppress(OSError):  # absolute paths work without it
                    os.chdir(self._folder)
                for item in items:
                    outcomes.append(job(item))
            except StorageError as error:
                fatal = error
        cautions = [str(warning.message) for warning in caught if warning.category is DarknetWarning]
        return {"reply": pickle.dumps((outcomes, cautions, fatal))}

    def _watched(self, item: Item) -> Outcome:
        """For a chunk that has lost a worker before."""
        if self._tries(item.source) >= _TRIES:
            return failure(item.source, f"{item.source}: its worker died {_TRIES} times. It may need more memory.")
        outcome = self._job(item)
        self._ledger.end.remote(item.source)
        return outcome

    def _tries(self, work: object) -> int:
        import ray

        return ray.get(self._ledger.begin.remote(work))
