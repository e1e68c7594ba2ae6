"""Tells whether a job, once loaded, would serve a process's forks as well as a load of their own.

It would not if loading started a thread or a process, left a descriptor open, mapped memory, or
made or used a random generator, all of which forks would lack or share. Nor if the job's files
asked for what differs from task to task, such as the working folder or the time. When in doubt, it
would not.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from mmap import mmap
from types import FrameType
from typing import Any

from howdah_engine.fingerprint.surroundings import is_howdahs_module, is_installed
from howdah_engine.jobcode import randomness

# The names of built-in functions whose result or effect belongs to one process.
_PER_PROCESS = frozenset(
    {
        *("getcwd", "getcwdb", "chdir", "mkdir", "getpid", "getppid"),
        *("urandom", "getrandom", "random", "getrandbits", "seed", "now", "utcnow", "today"),
        *("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"),
        *("localtime", "gmtime", "strftime", "ctime", "asctime", "generate_time_safe"),
        *("process_time", "process_time_ns", "thread_time", "thread_time_ns", "clock_gettime"),
        *("clock_gettime_ns", "get_native_id", "getpgrp", "getpgid"),
        *("signal", "setitimer", "alarm", "fork", "fork_exec", "posix_spawn", "system"),
    }
)
# These keep a generator in compiled code, where it cannot be seen.
_HIDE_GENERATORS = ("torch", "tensorflow", "jax", "numba", "polars", "duckdb")


class LoadWatch:
    def __init__(self) -> None:
        self._descriptors, self._branches = _descriptors(), randomness.branches
        self._has_asked = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        def on_event(frame: FrameType, event: str, function: Any) -> None:
            if event == "c_call" and function.__name__ in _PER_PROCESS and _is_jobs(frame):
                self._has_asked = True

        sys.setprofile(on_event)
        try:
            yield
        finally:
            self._has_asked |= sys.getprofile() is not on_event
            sys.setprofile(None)

    def is_shareable(self) -> bool:
        import psutil  # It also sees the threads that compiled code has started.

        gc.collect()
        shared = list(map(id, randomness.shared_generators().values()))
        return not (
            self._has_asked
            or psutil.Process().num_threads() > 1
            or _descriptors() != self._descriptors
            or sys.modules.keys() & _HIDE_GENERATORS
            or randomness.branches != self._branches
            or not randomness.are_as_seeded()
            or any(isinstance(x, mmap) or _is_own_generator(x, shared) for x in gc.get_objects())
        )


def _is_own_generator(item: object, shared: list[int]) -> bool:
    """NumPy's shared generator draws from a bit generator, which is an object of its own."""
    return (
        randomness.is_generator(item)
        and id(item) not in shared
        and not ((numpy := sys.modules.get("numpy.random")) and item is numpy.get_bit_generator())
    )


def _is_jobs(frame: FrameType | None) -> bool:
    """Whether the job's own code makes this call, and not howdah or a library that is loading."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        if is_howdahs_module(str(frame.f_globals.get("__name__"))):
            return False
        if not is_installed(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False


def _descriptors() -> set[str]:
    return set(os.listdir("/dev/fd"))
