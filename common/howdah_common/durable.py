"""Writes that survive a power cut."""

import ctypes
import fcntl
import os
import sys
import tempfile
from pathlib import Path

from howdah_common.oserrors import translating

_SYNC_FILE_RANGE_WRITE = 2


def start_writeback(descriptor: int) -> None:
    """Let the disk work on a file while more of it arrives. Any error shows in the later sync."""
    if sys.platform == "linux":
        whole = ctypes.c_int64(0)
        ctypes.CDLL(None).sync_file_range(descriptor, whole, whole, _SYNC_FILE_RANGE_WRITE)


def write_behind(descriptor: int) -> None:
    """Like `start_writeback`, and what has reached the disk leaves the page cache.

    A large file then takes the same few pages again and again, and pushes out nothing of use.
    """
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def sync(descriptor: int) -> None:
    # macOS's fsync leaves the data in the drive's cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, full_sync)
    else:
        os.fsync(descriptor)


def sync_path(path: str | Path) -> None:
    """Sync a file's bytes, or a folder's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(path: Path, data: bytes) -> None:
    """Replace `path` as a whole. Only the owner can read the file, from its creation."""
    with translating(path):
        descriptor, private = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                sync(descriptor)
            os.replace(private, path)
        except BaseException:
            os.unlink(private)
            raise
        sync_path(path.parent)
