"""Writes that survive a power cut."""

import contextlib
import errno
import fcntl
import os
import stat
import sys
import tempfile
from pathlib import Path

from howdah_common.fs.os_errors import translating

_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


def drop_from_cache(descriptor: int) -> None:
    """On Linux, start writing a file out, and free the pages of it that have reached the disk.

    It is only a hint. A write's error shows in the later sync.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def sync(descriptor: int) -> None:
    # macOS's fsync leaves the data in the drive's cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # Network file systems have only fsync.
                raise
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some of them have none for a folder, whose changes their server makes at once.
        if error.errno not in _UNSUPPORTED or not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise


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
