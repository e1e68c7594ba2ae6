"""What a stepwise commit needs of a file system that can rename: a disk, or the block store."""

from abc import abstractmethod
from collections.abc import Iterable

from howdah_common.errors import StorageError
from howdah_common.fs.filesystem import FileSystem


class CannotSwap(StorageError):
    """`publish` changed nothing, since this file system cannot exchange two folders."""


class RenamingFileSystem(FileSystem):
    @abstractmethod
    def put(self, path: str, data: bytes, *, new: bool = False) -> object:
        """Write a small file durably, and make its parents.

        If `new`, one that is there raises `PathExists`. Otherwise it appears whole, in one step.
        """

    @abstractmethod
    def move(self, moves: Iterable[tuple[str, str]]) -> None:
        """Rename each file over its target, durably. No folder is made for it."""

    @abstractmethod
    def delete_if_empty(self, folder: str) -> None: ...

    def delete_all(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.delete(path)
