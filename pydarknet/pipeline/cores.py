"""How a run shares the cores between images."""

from copy import copy
from typing import NamedTuple

from pydarknet.network import Network
from pydarknet.pipeline.detecting import Finder
from pydarknet.support.system import usable_threads


class Cores(NamedTuple):
    workers: int
    threads: int
    """For each worker's network."""


def share_cores(threads: int | None, most_at_once: int | None = None) -> Cores:
    """An image for each core does the most work, as no core waits for another. Fewer pictures share them out."""
    cores = usable_threads(threads)
    workers = min(most_at_once or cores, cores)
    return Cores(workers, cores // workers)


def workers_for(network: Network, cores: Cores) -> int:
    """Those that wait in a GPU's batch take no core."""
    return cores.workers + network.batch_size - 1


def spread_out(detector: Finder) -> tuple[Finder, int]:
    """The same detector on one thread, and how many workers should call it to use the cores that it was given."""
    network = copy(detector.network)
    workers = workers_for(network, share_cores(network.engine.options.threads))
    network.engine = network.engine.single_threaded
    single = copy(detector)
    single.network = network
    return single, workers
