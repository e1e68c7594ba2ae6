"""Attempts' logs: each capped to its start and its end, and all kept for a limited time.

A log file only ever grows, so a reader can follow it by offset.
"""

import contextlib
import math
import os
import re
import shutil
import threading
import time
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from howdah_common.errors import NotFound, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.sizes import format_size
from howdah_jobtracker.protocol import LogChunk, LogQuery
from howdah_tasktracker.local.folders import ID_PATTERN
from howdah_tasktracker.settings import TaskTrackerSettings

MAX_END_BYTES = 1 << 20  # A capped log's end waits in memory until the attempt is over.
MAX_READ_BYTES = 8 << 20
TAIL_BYTES = 4096
_MIN_LOG_BYTES = 4096  # Even an empty log counts as this much, which bounds their number.


class Held(NamedTuple):
    offset: int  # Where it will lie.
    data: bytes
    left_out_bytes: int


class LogWriter:
    """Keeps a log's start and its end.

    With a limit of 8 bytes, `abcdefghijkl` is stored as `abcd`, a notice of the gap, and `ijkl`.
    """

    def __init__(self, path: Path, limit_bytes: int) -> None:
        with translating(path):
            self._file = path.open("wb", buffering=0)
        self._limit_bytes = limit_bytes
        self._end_bytes = min(limit_bytes // 2, MAX_END_BYTES)
        self._seen_bytes = 0
        self._end = bytearray()  # What has come since the start's share was used up.
        self._tail = b""
        self._lock = threading.Lock()  # Another thread asks for `held`.

    def write(self, data: bytes) -> None:
        room = len(data)
        if self._limit_bytes:
            room = max(0, self._limit_bytes - self._end_bytes - self._seen_bytes)
        with self._lock:
            self._append(data[:room])
            self._end += data[room:]
            del self._end[: max(0, len(self._end) - self._end_bytes)]
            self._seen_bytes += len(data)
        self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]

    def held(self) -> Held | None:
        """What `close` would now add to the file."""
        with self._lock:
            if self._file.closed or not self._end:
                return None
            left_out_bytes = max(self._seen_bytes - self._limit_bytes, 0)
            notice = (
                f"\n[{format_size(left_out_bytes)} left out here: the log is capped at "
                f"{format_size(self._limit_bytes)} by mapreduce.task.userlog.limit.kb]\n"
            )
            data = (notice.encode() if left_out_bytes else b"") + self._end
            return Held(self._file.tell(), data, left_out_bytes)

    def tail(self) -> str:
        """The last lines, for a failure report."""
        tail = self._tail
        if self._seen_bytes > len(tail):
            tail = tail.partition(b"\n")[2] or tail
        return tail.decode(errors="replace")

    def close(self) -> None:
        held = self.held()
        with self._lock:
            self._append(held.data if held else b"")
            self._file.close()

    def _append(self, data: bytes | bytearray) -> None:
        # A full disk costs the log, not the attempt. A failure still carries the tail.
        with contextlib.suppress(OSError):
            if data:
                self._file.write(data)


class Logs:
    def __init__(self, folder: Path, settings: TaskTrackerSettings) -> None:
        self._folder = folder
        self._settings = settings
        self._writers: WeakValueDictionary[str, LogWriter] = WeakValueDictionary()
        self._sweeping = threading.Lock()
        with translating(folder):
            folder.mkdir(exist_ok=True)
            disk_bytes = shutil.disk_usage(folder).total or math.inf  # Some disks do not say.
        self._room_bytes = min(settings.all_logs_bytes, disk_bytes / 10)
        self._unswept_bytes = 0

    def create(self, attempt_id: str, limit_bytes: int) -> LogWriter:
        writer = self._writers[attempt_id] = LogWriter(self._path(attempt_id), limit_bytes)
        return writer

    def read(self, query: LogQuery) -> LogChunk:
        try:
            file = self._path(query.attempt_id).open("rb")
        except FileNotFoundError:
            hours = self._settings.log_retention_hours
            raise NotFound(
                f"This node has no log of {query.attempt_id}. Logs are kept for "
                f"{hours:g} hours (mapreduce.job.userlog.retain.hours)."
            ) from None
        with file:
            held = writer.held() if (writer := self._writers.get(query.attempt_id)) else None
            size = held.offset if held else file.seek(0, os.SEEK_END)
            start = max(0, size + query.offset) if query.offset < 0 else min(query.offset, size)
            file.seek(start)
            data = file.read(max(0, min(query.limit_bytes, MAX_READ_BYTES, size - start)))
        if not held or start + len(data) < size:
            return LogChunk(data=data, next_offset=start + len(data))
        live_end = held.data[min(query.offset, 0) :]
        return LogChunk(
            data=data, next_offset=size, live_end=live_end, left_out_bytes=held.left_out_bytes
        )

    def note_end(self, attempt_id: str) -> bool:
        """Return whether so much has been logged that a sweep is due."""
        with contextlib.suppress(OSError, UsageError):
            self._unswept_bytes += max(self._path(attempt_id).stat().st_size, _MIN_LOG_BYTES)
        return self._unswept_bytes > self._room_bytes / 4

    def sweep(self, running: set[str]) -> None:
        """Remove logs that are too old, and the oldest of those that do not fit."""
        oldest = time.time() - self._settings.log_retention_hours * 3600
        room, self._unswept_bytes = self._room_bytes, 0
        with self._sweeping:
            ended = [path for path in self._folder.iterdir() if path.stem not in running]
            logs = [(path.stat(), path) for path in ended]
            for status, path in sorted(logs, key=lambda log: -log[0].st_mtime):
                room -= max(status.st_size, _MIN_LOG_BYTES)
                if room < 0 or status.st_mtime < oldest:
                    path.unlink()

    def _path(self, attempt_id: str) -> Path:
        if not re.fullmatch(ID_PATTERN, attempt_id):
            raise UsageError(f"{attempt_id[:200]!r} is not an attempt's id.")
        return self._folder / f"{attempt_id}.log"
