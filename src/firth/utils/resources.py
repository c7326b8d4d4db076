"""The CPU and memory limits of this process, and returning memory to the operating system."""

import math
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")  # each line is hierarchy-id:controllers:path


def _find_cgroup_directories(controller: str) -> set[Path]:
    """Return the directories of this process's control groups for `controller`, and of all their ancestors."""
    # cgroup v2 has a single hierarchy, with an empty controller list. v1 has one hierarchy per controller.
    directories = {_CGROUP, _CGROUP / controller}
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            root = _CGROUP / controller if controllers else _CGROUP
            group_path = Path(group.lstrip("/"))
            directories.update(root / path for path in (group_path, *group_path.parents))
    return directories


def _read_cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the integers in `file_names` for each control group that sets a limit.

    Containers and schedulers such as Slurm set limits there, which `os.cpu_count` and psutil do not report.
    """
    for directory in _find_cgroup_directories(controller):
        with suppress(OSError, ValueError):  # a missing file, or "max"
            values = [int(field) for name in file_names for field in (directory / name).read_text().split()]
            if min(values) > 0:
                yield values


def get_core_count() -> int:
    """Return the number of usable cores: the minimum of the CPU affinity and the cgroup quotas, rounded up."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    v2_limits = _read_cgroup_limits("cpu", "cpu.max")
    v1_limits = _read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    for quota, period in chain(v2_limits, v1_limits):
        core_count = min(core_count, math.ceil(quota / period))
    return core_count


def get_memory_limit() -> int:
    """Return the usable memory in bytes: the minimum of the physical memory and the cgroup limits."""
    import psutil

    v2_limits = _read_cgroup_limits("memory", "memory.max")
    v1_limits = _read_cgroup_limits("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *chain(*v2_limits, *v1_limits)])


def release_pages(array: np.ndarray) -> None:
    """Drop the resident pages of a read-only memory-mapped array. Other arrays are unaffected."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


def trim_heap() -> None:
    """Return freed heap memory to the system. glibc retains it, but cannot reuse it for a large, mmapped array."""
    import ctypes

    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
