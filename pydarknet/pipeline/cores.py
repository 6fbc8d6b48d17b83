"""How a run shares the cores between images."""

from typing import NamedTuple

from pydarknet.network import Network
from pydarknet.support.system import usable_threads


class Cores(NamedTuple):
    workers: int
    threads: int
    """For each worker's network."""


def share_cores(threads: int | None, come_singly: bool = False) -> Cores:
    """An image for each core does the most work, as no core waits for another. A lone picture gets them all."""
    cores = usable_threads(threads)
    return Cores(1, cores) if come_singly else Cores(cores, 1)


def workers_for(network: Network, cores: Cores) -> int:
    """Those that wait in a GPU's batch take no core."""
    return cores.workers + network.batch_size - 1
