"""Helpers for comparing times fairly on a machine whose load varies."""

import mmap
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from pydarknet.support.system import usable_cores

_PACKAGES = ("pydarknet", "numba", "onnxruntime", "openvino", "ncnn", "opencv-python", "opencv-python-headless")


def race(
    engines: Mapping[str, Callable[[], object]], rounds: int = 3, seconds: float = 0.4, pause: float = 0.25
) -> dict[str, float]:
    """Return each engine's median time per call, in milliseconds.

    The engines are timed in turns. The pause before each turn lets the previous engine's idle threads stop spinning.
    """
    samples: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, run in engines.items():
            time.sleep(pause)
            run()
            deadline = time.perf_counter() + seconds
            calls = 0
            while calls < 2 or time.perf_counter() < deadline:
                start = time.perf_counter()
                run()
                samples[name].append(time.perf_counter() - start)
                calls += 1
    return {name: 1000 * statistics.median(times) for name, times in samples.items()}


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, KeyError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
        processor = f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
    versions = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return f"{processor}, {usable_cores()} cores; {', '.join(versions)}"


def resident_megabytes(pid: int) -> float:
    """Return the resident memory of a process. This works only on Linux."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6
