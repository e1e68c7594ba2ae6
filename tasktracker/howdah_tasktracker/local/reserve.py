"""The room that tasks leave on a node's disk.

A JobTracker that shares the disk must store a job's end before the job's files can go.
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
from howdah_common.sizes import format_size

POLL_S = 0.1
POLLS_FOR_ROOM = 10  # A failed attempt's files may be on their way out.


class Reserve:
    def __init__(self, folder: Path, reserved_bytes: int | None) -> None:
        self._folder = folder
        self._reserved_bytes = reserved_bytes

    def shortage(self) -> DiskFull | None:
        with translating(self._folder):
            disk = shutil.disk_usage(self._folder)
        reserved_bytes = self._reserved_bytes
        if reserved_bytes is None:
            reserved_bytes = tasks_reserve_bytes(disk.total)
        if disk.free >= reserved_bytes:
            return None
        return DiskFull(
            f"{self._folder} has {format_size(disk.free)} free of {format_size(disk.total)}, and "
            f"tasks leave {format_size(reserved_bytes)} (howdah.tasktracker.du.reserved)"
        )

    async def await_room(self) -> None:
        for _ in range(POLLS_FOR_ROOM):
            if not (shortage := self.shortage()):
                return
            await asyncio.sleep(POLL_S)
        assert shortage
        raise shortage


def size_bytes(paths: Iterable[Path]) -> int:
    """Add up the sizes of these files and folders, which may change meanwhile."""
    total = 0
    for path in paths:
        within = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in (path, *within):
            with suppress(OSError):
                total += file.lstat().st_size
    return total
