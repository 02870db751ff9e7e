"""How many cores this process may really use."""

import math
import os
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    """The cores in the affinity mask, cut to the whole cores that the CPU quota pays for."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    quota = cpu_quota(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))
    return max(1, int(min(len(os.sched_getaffinity(0)), quota)))


def cpu_quota(mount: Path, membership: Path) -> float:
    """The tightest quota, in cores, on this process's control group or on one above it."""
    quotas = [math.inf]
    for line in _read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        group = PurePosixPath(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                quotas.append(_quota_in(mount / folder, "cpu.max"))
            elif "cpu" in controllers.split(","):
                version_1 = mount / "cpu" / folder
                quotas.append(_quota_in(version_1, "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min(quotas)


def _quota_in(folder: Path, *files: str) -> float:
    match " ".join(_read(folder / name) for name in files).split():
        case [quota, period] if quota.isdigit():
            return int(quota) / int(period)
        case _:
            return math.inf


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
