"""Turns the operating system's errors into howdah's, with the path that they are about."""

import errno
import os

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


class translating:
    """A class, since every read enters one, and a generator would take three times as long."""

    __slots__ = ("_path",)

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, OSError) and not isinstance(error, errors.HowdahError):
            kind = _CLASSES.get(error.errno, errors.StorageError)
            raise kind(f"{os.fspath(self._path)}: {error.strerror or error}") from error
