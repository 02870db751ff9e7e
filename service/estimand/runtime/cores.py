"""How many cores, and how much memory, this process may really use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MOUNT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores in the affinity mask, cut to the whole cores that the CPU quota pays for."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    quota = cpu_quota(_MOUNT, _MEMBERSHIP)
    return max(1, int(min(len(os.sched_getaffinity(0)), quota)))


def usable_memory() -> int:
    """The machine's bytes, cut to the container's limit."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min(installed, memory_limit(_MOUNT, _MEMBERSHIP)))


def cpu_quota(mount: Path, membership: Path) -> float:
    """The tightest quota, in cores, on this process's control group or on one above it."""
    quotas = [math.inf]
    for folder in _control_groups(mount, membership, "cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            match " ".join(_read(folder / name) for name in files).split():
                case [quota, period] if quota.isdigit():
                    quotas.append(int(quota) / int(period))
    return min(quotas)


def memory_limit(mount: Path, membership: Path) -> float:
    """The tightest limit, in bytes, on this process's control group or on one above it."""
    limits = (
        _read(folder / name).strip()
        for folder in _control_groups(mount, membership, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min((int(limit) for limit in limits if limit.isdigit()), default=math.inf)


def _control_groups(mount: Path, membership: Path, controller: str) -> Iterator[Path]:
    """Version 2 has one tree, listed with no controller; version 1 has one for each."""
    for line in _read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        tree = mount / controller if controllers else mount
        group = PurePosixPath(name.lstrip("/"))
        yield from (tree / folder for folder in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
