"""Steers the page cache, where Linux allows: for faster syncs, and to reach the disk itself."""

import contextlib
import ctypes
import errno
import fcntl
import io
import mmap
import os
import sys
from collections.abc import Collection
from typing import TYPE_CHECKING

from howdah_common.fs.durable import drop_from_cache, sync_path

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# From this many files on, syncing their whole file system at once is the faster way.
MANY_FILES = 16
_SYNC_FILE_RANGE_WRITE = 2

_libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def start_writeback(descriptor: int) -> None:
    """Let the disk work on a file that stays cached. Any error shows in the later sync."""
    if _libc:
        whole = ctypes.c_int64(0)
        _libc.sync_file_range(descriptor, whole, whole, _SYNC_FILE_RANGE_WRITE)


def aligned_buffer(size_bytes: int) -> memoryview:
    """Memory that an `UncachedFile` can write from."""
    memory = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)  # Spares a fault for each 4 KiB.
    return memoryview(memory)


class UncachedFile(io.FileIO):
    """Writes past the page cache, as long as the file system takes that. It still needs a sync.

    Such writes must be aligned, so a block's last bytes commonly go the usual way.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path, "w")
        with contextlib.suppress(OSError):
            fcntl.fcntl(self, fcntl.F_SETFL, getattr(os, "O_DIRECT", 0))

    def write(self, data: "ReadableBuffer") -> int:
        rest = whole = memoryview(data)
        while rest:
            try:
                count = super().write(rest)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                fcntl.fcntl(self, fcntl.F_SETFL, 0)
                count = super().write(rest)
            rest = rest[count:]
        return len(whole)


def evict(path: str) -> None:
    """Make the next read of a synced file come from the disk, where rot would be."""
    with contextlib.suppress(OSError), open(path, "rb") as file:  # That read will say why.
        drop_from_cache(file.fileno())


def sync_all(paths: Collection[str], folder: str) -> None:
    """Sync files or folders, all of which lie on the file system of `folder`."""
    if not _libc or len(paths) < MANY_FILES:
        for path in paths:
            sync_path(path)
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if _libc.syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)
