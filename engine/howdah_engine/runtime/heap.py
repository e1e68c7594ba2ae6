"""Keeps the process's memory close to what a task really holds, at little cost in speed."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import pyarrow as pa

from howdah_engine.runtime.budget import Budget

# Pairs are tuples, and at Python's own threshold the collector would scan each one several times.
_YOUNG_OBJECTS = 100_000
# Memory that is kept for reuse can come to 64 MiB, which a smaller budget cannot spare.
_SMALL_BUFFER_COST = 100 << 20


@contextmanager
def tuned_for(budget: Budget) -> Iterator[None]:
    thresholds, pool = gc.get_threshold(), pa.default_memory_pool()
    gc.set_threshold(_YOUNG_OBJECTS, *thresholds[1:])
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow and NumPy then reuse each other's pages.
    if budget.buffer_cost >= _SMALL_BUFFER_COST:
        _reuse_freed_memory()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        pa.set_memory_pool(pool)


@cache
def _reuse_freed_memory() -> None:
    """glibc gives NumPy's temporary arrays back at once, and faulting them in again costs 10%."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold = -1, -3
        set_option(trim_threshold, 64 << 20)
        set_option(mmap_threshold, 32 << 20)


def collect_cycles() -> None:
    """Call between batches. The collector counts objects, and a few in a cycle may hold much."""
    gc.collect(1)


def release_unused(budget: Budget) -> None:
    """Call around making a huge array, which an allocator cannot put where small ones were."""
    if budget.buffer_cost < _SMALL_BUFFER_COST:
        pa.default_memory_pool().release_unused()
