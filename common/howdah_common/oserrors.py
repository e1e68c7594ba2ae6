"""Turns the operating system's errors into howdah's, with the path that they are about."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from howdah_common import errors

_CLASSES: dict[int | None, type[errors.HowdahError]] = {
    errno.ENOENT: errors.PathNotFound,
    errno.EEXIST: errors.PathExists,
    errno.ENOTDIR: errors.NotAFolder,
    errno.EISDIR: errors.IsAFolder,
    errno.ENOTEMPTY: errors.FolderNotEmpty,
    errno.ENAMETOOLONG: errors.PathTooLong,
    errno.ENOSPC: errors.DiskFull,
    errno.EDQUOT: errors.DiskFull,
}


@contextmanager
def translating(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except errors.HowdahError:
        raise
    except OSError as error:
        kind = _CLASSES.get(error.errno, errors.StorageError)
        raise kind(f"{os.fspath(path)}: {error.strerror or error}") from error
