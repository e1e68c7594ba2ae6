"""Slots fit the limits of a container, however its control groups are laid out."""

import os

import pytest

from howdah_tasktracker import capacity
from tests.commandline import write_files

GIB = 1 << 30
V1 = "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n2:cpuset:/\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It has 32 cores and 128 GiB."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": GIB, "SC_PHYS_PAGES": 128}.get)
    monkeypatch.setattr(capacity, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(capacity, "GROUPS", tmp_path)
    return lambda files: write_files(tmp_path, {name: f"{text}" for name, text in files.items()})


@pytest.mark.parametrize(
    ("files", "slots"),
    [
        ({}, 32),
        ({"own": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, 32),
        ({"own": "0::/", "cpu.max": "150000 100000"}, 2),
        ({"own": "0::/a/b", "a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ({"own": V1, "cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3),
        ({"own": V1, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 32),
        ({"own": "0::/a/b", "a/memory.max": 4 * GIB}, 3),
        ({"own": V1, "memory/docker/a/memory.limit_in_bytes": 4 * GIB}, 3),
        ({"own": "0::/", "memory.max": GIB // 2}, 1),
    ],
)
def test_the_tightest_limit_decides(machine, files, slots):
    machine(files)
    assert capacity.default_slots({}) == slots


def test_nodes_share_the_memory_and_smaller_tasks_need_less(machine):
    machine({"own": "0::/", "memory.max": 8 * GIB})
    assert capacity.default_slots({}, nodes=3) == 2
    assert capacity.default_slots({"mapreduce.task.io.sort.mb": "64"}, nodes=3) == 9
