"""A bucket, or another URL's root, behind the calls of `StoreClient`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import BinaryIO, NoReturn

from howdah_blockstore.client_protocol import Entry, Summary
from howdah_common.errors import FolderNotEmpty, HowdahError, StorageError, UsageError
from howdah_common.fs.filesystem import FileStatus
from howdah_common.fs.urls import parent
from howdah_common.stores.objects import HADOOP_MARKER, ObjectStore, StoredObject, in_parallel

MAX_SERVER_COPY_BYTES = 5 << 30


class RemoteFiles:
    """As in Hadoop, all that it holds shows as the user's, and open to all."""

    def __init__(
        self, store: ObjectStore, user: str, fail: Callable[[str, HowdahError], None]
    ) -> None:
        self.store, self._user, self._fail = store, user, fail

    def find(self, path: str) -> Entry | None:
        status = self.store.find(path)
        return self._entry(status) if status else None

    def children(self, folder: str) -> Iterator[Entry]:
        for status in self.store.children(folder):
            if status.name in ("", ".", ".."):
                self._fail(f"{status.path}/", StorageError("Has no usable name, and is left out"))
            else:
                yield self._entry(status)

    def summary(self, path: str) -> Summary:
        if not (top := self.store.status(path)).is_folder:
            size = top.size_bytes
            return Summary(folders=0, files=1, size_bytes=size, replicated_bytes=size)
        folders, files, size = {path}, 0, 0
        for stored in self.store.objects(path):
            files += not stored.marked_folder
            size += stored.size_bytes
            folders.update(_folders_of(stored, path))
        return Summary(folders=len(folders), files=files, size_bytes=size, replicated_bytes=size)

    def make_folders(self, *paths: str) -> None:
        list(in_parallel(self.store.mark_folder, paths))

    def delete(self, path: str, *, recursive: bool = False) -> None:
        """Remove a folder. An object of the same name stays, and is for `delete_files`."""
        folders = {path}

        def inside() -> Iterator[str]:
            for stored in self.store.objects(path, limit=None if recursive else 2):
                if not recursive and stored.marked_folder != path:
                    raise FolderNotEmpty
                folders.update(_folders_of(stored, path))
                if not stored.path.endswith("/"):
                    yield stored.path

        self.store.delete_all(inside())
        # Some stores have real folders, which stay when they are empty. The deepest go first.
        for _, level in groupby(sorted(folders, key=_depth, reverse=True), _depth):
            self.store.delete_all(f"{folder}/" for folder in level)
        self.store.delete_all([path + HADOOP_MARKER])

    def delete_files(self, paths: Iterable[str]) -> None:
        self.store.delete_all(paths)

    def open(self, path: str, version: str) -> BinaryIO:
        return self.store.open(path, version)

    def create(self, path: str, *, overwrite: bool = False) -> BinaryIO:
        if path.endswith(HADOOP_MARKER):
            raise UsageError(f"A name that ends in {HADOOP_MARKER} would stand for a directory")
        return self.store.create(path, overwrite)

    def can_copy(self, entry: Entry) -> bool:
        """Whether the server copies this in one step, so that no byte need come here."""
        return self.store.scheme in ("s3", "gs") and entry.size_bytes <= MAX_SERVER_COPY_BYTES

    def set_attributes(self, path: str, **_: object) -> NoReturn:
        raise UsageError("An object has no owner, mode or time that can be set")

    def append(self, path: str) -> NoReturn:
        raise UsageError("An object cannot be appended to. Replace it with -put -f")

    def truncate(self, path: str, size_bytes: int) -> NoReturn:
        raise UsageError("An object cannot be shortened. Replace it with -put -f")

    def report(self) -> NoReturn:
        raise UsageError("An object store has no size or free space. -du adds up what it holds")

    def _entry(self, status: FileStatus) -> Entry:
        return Entry(
            path=status.path,
            is_folder=status.is_folder,
            size_bytes=status.size_bytes,
            owner=self._user,
            group=self._user,
            permission=0o777 if status.is_folder else 0o666,
            modified_ms=status.modified_ns // 1_000_000,
            accessed_ms=0,
            replication=0 if status.is_folder else 1,
            block_bytes=0,
            file_id=0,
            version=status.path if status.is_folder else status.version,
        )


def _folders_of(stored: StoredObject, top: str) -> Iterator[str]:
    folder = stored.marked_folder or parent(stored.path)
    while len(folder) > len(top):
        yield folder
        folder = parent(folder)


def _depth(path: str) -> int:
    return path.count("/")
