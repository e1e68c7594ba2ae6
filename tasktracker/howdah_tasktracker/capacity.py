"""The cores and memory that this process may use, which a container limits."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from howdah_common.conf.properties import Conf
from howdah_engine.protocol.settings import EngineSettings

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
DAEMON_BYTES = 256 << 20  # A node's daemons and its fork server.


def default_slots(conf: Conf, nodes: int = 1) -> int:
    """How many slots of each kind a node has, if so many nodes share this machine."""
    task_bytes = 2 * EngineSettings.from_conf(conf).sort_mb << 20  # The engine stays within this.
    by_memory = (memory_limit_bytes() // nodes - DAEMON_BYTES) // (2 * task_bytes)
    return max(1, min(core_count() // nodes, by_memory))


def core_count() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = _limits("cpu", "cpu.max", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_limit_bytes() -> int:
    machine_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = _limits("memory", "memory.max", ["memory.limit_in_bytes"])
    return min([machine_bytes, *(limit for [limit] in limits)])


def _limits(controller: str, v2_file: str, v1_files: list[str]) -> Iterator[list[int]]:
    """The numbers in each control group that has a limit: this process's own, and all above it.

    A container may have its own group mounted as the root, and still be told the host's path.
    """
    lines = OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and controller not in controllers.split(","):
            continue
        root, names = (GROUPS / controller, v1_files) if controllers else (GROUPS, [v2_file])
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # No limit is written as "max", or -1.
                text = " ".join((root / group / name).read_text() for name in names)
                if min(numbers := list(map(int, text.split()))) > 0:
                    yield numbers
