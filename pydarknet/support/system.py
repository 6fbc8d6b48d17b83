"""What this machine lets the process use."""

import math
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

_RECYCLED_BYTES = 30 << 20


def cache_folder() -> Path:
    """Where downloaded weights and compiled kernels are kept."""
    return Path(os.environ.get("PYDARKNET_CACHE") or platformdirs.user_cache_dir("pydarknet", appauthor=False))


def usable_cores() -> int:
    """The cores that the affinity mask and any container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    version_1 = _numbers(_CGROUP / "cpu/cpu.cfs_quota_us") + _numbers(_CGROUP / "cpu/cpu.cfs_period_us")
    for quota in (version_1, *(_numbers(group / "cpu.max") for group in _own_groups())):
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_threads(wanted: int | None) -> int:
    """By default, one for each core. More than that would only wait for each other."""
    cores = usable_cores()
    return min(wanted or cores, cores)


def memory_limit() -> float:
    """Bytes of memory that the machine, a container or `ulimit -v` allows; infinite where nothing says."""
    limits: list[float] = [math.inf]
    for group in _own_groups("memory"):
        limits += _numbers(group / "memory.limit_in_bytes")
    for group in _own_groups():
        limits += _numbers(group / "memory.max")
    with suppress(ImportError, ValueError):  # Windows has neither
        import resource

        limits += [resource.getrlimit(resource.RLIMIT_AS)[0], os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    return min(limit for limit in limits if limit > 0)


def _own_groups(controller: str = "") -> list[Path]:
    """This process's control group and its ancestors, any of which may set a limit. Version 2 names no controller."""
    own = Path()
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == controller:
                own = Path(path.removeprefix("/"))
    return [_CGROUP / controller / group for group in (own, *own.parents)]


def _numbers(path: Path) -> list[int]:
    """The plain numbers in a kernel file. No limit is written as "max" or -1, and so left out."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    except OSError:
        return []


def keep_freed_memory() -> None:
    """glibc hands large buffers back to the system, and the next image faults them in again, a page at a time.

    Once it has seen a block this large freed, it recycles smaller ones. Left untouched, the block costs nothing.
    """
    bytes(_RECYCLED_BYTES)


def release_freed_memory() -> None:
    """glibc keeps the holes in its heap, so a process that frees much between lasting objects would seem to leak."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
