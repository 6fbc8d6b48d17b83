import random

import pytest

from pydarknet.graph.budget import packing_bytes
from pydarknet.graph.memory import Lease, allocate
from pydarknet.models.zoo import ZOO
from scripts.benchmarks.seeded import architecture_of


@pytest.mark.parametrize("seed", range(20))
def test_buffers_alive_together_never_overlap(seed):
    rng = random.Random(seed)
    leases = {key: Lease(rng.randint(1, 99), key // 2, key // 2 + rng.randrange(9)) for key in range(60)}
    offsets, size = allocate(leases)
    for moment in range(40):
        spans = sorted(
            (offsets[key], lease.size) for key, lease in leases.items() if lease.first <= moment <= lease.last
        )
        ends = [start + length for start, length in spans]
        assert all(end <= start for end, (start, _) in zip(ends, [*spans[1:], (size, 0)], strict=False))
    assert size < sum(lease.size for lease in leases.values()) / 2


@pytest.mark.parametrize(("limit", "packed"), [(24e9, 780e6), (700e6, 377e6), (500e6, 177e6)])
def test_packing_takes_only_what_the_limit_leaves(limit, packed, monkeypatch):
    monkeypatch.setattr("pydarknet.graph.budget.memory_limit", lambda: limit)
    graph = architecture_of(ZOO["yolov4"].cfg, (416, 416)).graph()
    assert packing_bytes(graph, 257_000_000) == pytest.approx(packed, rel=0.01)
