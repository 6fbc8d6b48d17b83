import pytest

from pydarknet.support import system


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/outer/inner", {"outer/inner/cpu.max": "50000 100000", "outer/memory.max": "4096", "memory.max": "max"}),
        (
            "4:memory:/outer/inner\n0::/",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/outer/memory.limit_in_bytes": "4096",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_container_limits(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(system, "_CGROUP", tmp_path)
    monkeypatch.setattr(system, "_MEMBERSHIP", tmp_path / "membership")
    assert (system.usable_cores(), system.memory_limit()) == (1, 4096)
