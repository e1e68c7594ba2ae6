"""Steers the page cache, where Linux allows: for faster syncs, and for reads of the disk itself."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Collection

from howdah_common.durable import sync_path

# From this many files on, syncing their whole file system at once is the faster way.
MANY_FILES = 16

_libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def evict(path: str) -> None:
    """Make the next read of a synced file come from the disk, where rot would be."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open(path, "rb") as file:  # That read will say why.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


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
