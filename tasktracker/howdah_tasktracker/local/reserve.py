"""The room that tasks leave on a node's disk.

A JobTracker that shares the disk must store a job's end before the job's files can go. Kept
work on that disk gives way to running jobs.
"""

import asyncio
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from howdah_common.errors import DiskFull
from howdah_common.fs.os_errors import translating
from howdah_common.fs.reserves import tasks_reserve_bytes
from howdah_common.kept.cache import WorkCache
from howdah_common.sizes import format_size

POLL_S = 0.1
POLLS_FOR_ROOM = 10  # A failed attempt's files may be on their way out.
SHRINK_SHARE = 0.8  # Kept work is trimmed whenever the free space falls to this share of itself.


class Reserve:
    def __init__(self, folder: Path, reserved_bytes: int | None, cache: WorkCache) -> None:
        self._folder = folder
        self._reserved_bytes = reserved_bytes
        self._cache = cache
        self._most_spare_bytes = 0  # Since kept work last gave way.

    def shortage(self) -> DiskFull | None:
        free_bytes, total_bytes, reserved_bytes = self._measure()
        if free_bytes < reserved_bytes:
            self._cache.give_way(self._folder, reserved_bytes)
            free_bytes, total_bytes, reserved_bytes = self._measure()
        if free_bytes >= reserved_bytes:
            return None
        return DiskFull(
            f"{self._folder} has {format_size(free_bytes)} free of {format_size(total_bytes)}, and "
            f"tasks leave {format_size(reserved_bytes)} (howdah.tasktracker.du.reserved)"
        )

    async def shrink_cache(self) -> None:
        """Call this while attempts run, so that kept work goes well before the disk is full."""
        free_bytes, _, reserved_bytes = self._measure()
        spare_bytes = free_bytes - reserved_bytes
        if spare_bytes < SHRINK_SHARE * self._most_spare_bytes:
            self._most_spare_bytes = 0
            await asyncio.to_thread(self._cache.give_way, self._folder, reserved_bytes)
        self._most_spare_bytes = max(self._most_spare_bytes, spare_bytes)

    async def await_room(self) -> None:
        for _ in range(POLLS_FOR_ROOM):
            if not (shortage := self.shortage()):
                return
            await asyncio.sleep(POLL_S)
        assert shortage
        raise shortage

    def _measure(self) -> tuple[int, int, int]:
        """The disk's free bytes, all its bytes, and those that tasks must leave."""
        with translating(self._folder):
            disk = shutil.disk_usage(self._folder)
        if self._reserved_bytes is None:
            return disk.free, disk.total, tasks_reserve_bytes(disk.total)
        return disk.free, disk.total, self._reserved_bytes


def size_bytes(paths: Iterable[Path]) -> int:
    """Add up the sizes of these files and folders, which may change meanwhile."""
    total = 0
    for path in paths:
        within = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in (path, *within):
            with suppress(OSError):
                total += file.lstat().st_size
    return total
