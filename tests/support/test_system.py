from pydarknet.support import system


def test_container_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "_own_groups", lambda: [tmp_path])
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("4096\n")
    assert (system.usable_cores(), system.memory_limit()) == (1, 4096)
