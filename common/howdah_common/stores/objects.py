"""An object store as a `FileSystem`: whole objects under flat names, with no rename.

A folder exists while some object's name starts with it. Empty objects that other programs leave to
mark a folder, named `folder/` or `folder_$folder$`, make it exist and are no files.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple, TypeVar, cast

from howdah_common.errors import IsAFolder, NotAFolder, PathNotFound, StorageError, UsageError
from howdah_common.fs.filesystem import BlockLocation, FileStatus, FileSystem, ListedFile, Span
from howdah_common.fs.urls import parent, split_root
from howdah_common.stores.reading import MAX_REQUESTS, ObjectReader, ReadAhead
from howdah_common.threads import in_thread

FOLDER_VERSION = "folder"
HADOOP_MARKER = "_$folder$"

T = TypeVar("T")
ResultT = TypeVar("ResultT")

guard: ContextVar[Callable[[], None]] = ContextVar("guard", default=lambda: None)


class StoredObject(NamedTuple):
    path: str
    size_bytes: int
    version: str  # See `version_of`.
    modified_ns: int  # By the store's clock, which may count only whole seconds.
    tag: str = ""  # What `start_upload` was given. Only `head` tells it.

    @property
    def marked_folder(self) -> str | None:
        """The folder that this stands for, if it is no file."""
        if self.path.endswith("/"):
            return self.path[:-1]
        return self.path.removesuffix(HADOOP_MARKER) if self.path.endswith(HADOOP_MARKER) else None

    @property
    def status(self) -> FileStatus:
        if folder := self.marked_folder:
            return folder_status(folder)
        return FileStatus(self.path, False, self.size_bytes, self.version, self.modified_ns)


def version_of(size_bytes: int, etag: str) -> str:
    """A version holds the size too, so that opening a known version takes no request."""
    return f"{size_bytes}:{etag}"


def size_in(version: str) -> int:
    return int(version.partition(":")[0])


def etag_in(version: str) -> str:
    return version.partition(":")[2]


def folder_status(path: str) -> FileStatus:
    return FileStatus(path, True, 0, FOLDER_VERSION)


def in_parallel(call: Callable[[T], ResultT], items: Iterable[T]) -> Iterator[ResultT]:
    """`map`, with several requests under way at a time."""
    started = (in_thread(partial(call, item), "request") for item in items)
    running = list(islice(started, MAX_REQUESTS))
    while running:
        yield running.pop(0).result()
        running += islice(started, 1)


@contextmanager
def guarded(check: Callable[[], None]) -> Iterator[None]:
    """Call `check` now, and before this thread tries a request again: retries outlast a lock."""
    check()
    token = guard.set(check)
    try:
        yield
    finally:
        guard.reset(token)


def entries(objects: Iterable[StoredObject]) -> list[FileStatus]:
    """One folder's objects and inner folders, in name order. A folder hides an empty namesake."""
    found = {stored.status for stored in objects}
    shown = (s for s in found if s.is_folder or s.size_bytes or folder_status(s.path) not in found)
    return sorted(shown, key=lambda status: (status.path, status.is_folder))


class ObjectStore(FileSystem):
    """Each call tries again for a while by itself, and then raises `Unavailable`."""

    def __init__(self) -> None:
        self._ahead = ReadAhead(self.fetch)

    @abstractmethod
    def head(self, path: str) -> StoredObject | None: ...

    @abstractmethod
    def objects(
        self, folder: str, deep: bool = True, limit: int | None = None
    ) -> Iterator[StoredObject]:
        """All objects below `folder`, markers too, a page at a time and in no promised order.

        Unless `deep`, each inner folder comes as one marker. `limit` is all that the caller needs.
        """

    @abstractmethod
    def fetch(self, span: Span) -> bytes:
        """Exactly these bytes of this version, or else `FileChanged`."""

    @abstractmethod
    def get(self, path: str) -> tuple[bytes, StoredObject]:
        """A small object's bytes, and the version that they are of."""

    @abstractmethod
    def put(self, path: str, data: bytes, *, new: bool = False, version: str | None = None) -> str:
        """Write a small object in one step, and return its version.

        If `new`, an existing object raises `PathExists`. With a `version`, any other, or none,
        raises `FileChanged`. When a reply is lost, an object with these bytes counts as this
        call's own, so a lock's bytes must be unique.
        """

    @abstractmethod
    def create(self, path: str, overwrite: bool = False) -> BinaryIO:
        """The object appears once its writer is closed. An exception in its `with` discards it."""

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """Copy one object within the store, over any at `target`."""

    @abstractmethod
    def delete_all(self, paths: Iterable[str]) -> None:
        """Remove exactly these objects, where they exist, in few requests."""

    def delete_versions(self, versions: Mapping[str, str]) -> None:
        """Remove each object, by its path, if it still has this version."""
        found = filter(None, in_parallel(self.head, versions))
        self.delete_all([s.path for s in found if s.version == versions[s.path]])

    def status(self, path: str) -> FileStatus:
        if path == parent(path):
            list(self.objects(path, limit=1))  # This tells if there is no such bucket.
            return folder_status(path)
        inside = in_thread(lambda: any(self.objects(path, limit=1)), "request")
        try:
            stored = self.head(path)
        except StorageError:
            # Rights may cover all below a folder, but not its own name. And where both requests
            # fail, only the listing's reply says why.
            if inside.result():
                return folder_status(path)
            raise
        if stored and stored.size_bytes:
            return stored.status
        if inside.result():
            return folder_status(path)
        if stored:
            return stored.status
        raise PathNotFound(f"{path}: No such file or directory")

    def find_all(self, paths: Sequence[str]) -> Iterator[FileStatus | None]:
        return in_parallel(self.find, paths)

    def children(self, folder: str) -> list[FileStatus]:
        found = entries(self.objects(folder, deep=False))
        if not found and folder != parent(folder):
            if self.head(folder):
                raise NotAFolder(f"{folder}: Not a directory")
            if not self.head(folder + HADOOP_MARKER):
                raise PathNotFound(f"{folder}: No such file or directory")
        return [status for status in found if status.path != folder]

    def list_files(self, folder: str) -> Iterator[ListedFile]:
        for stored in self.objects(folder):
            if not stored.marked_folder:
                place = stored.path[len(folder) :].removeprefix("/")
                yield ListedFile(place, stored.size_bytes, stored.modified_ns, stored.version)

    def locations(self, paths: Sequence[str]) -> list[list[BlockLocation]]:
        return [[] for _ in paths]

    def read_ahead(self, spans: Sequence[Span], memory_bytes: int = 0) -> None:
        inside = [span._replace(end=min(span.end, size_in(span.version))) for span in spans]
        self._ahead = ReadAhead(self.fetch, inside, memory_bytes)

    def open(self, path: str, version: str | None = None) -> BinaryIO:
        version = version or self.status(path).version
        if version == FOLDER_VERSION:
            raise IsAFolder(f"{path}: Is a directory")
        return cast(BinaryIO, ObjectReader(Span(path, version, 0, size_in(version)), self._ahead))

    def make_folders(self, path: str) -> None:
        """Do nothing: a folder comes to exist with its first object."""

    def mark_folder(self, path: str) -> None:
        """Make an empty folder exist."""
        self.put(f"{path}/", b"")

    def delete(self, path: str) -> None:
        self.delete_all(stored.path for stored in self.objects(path))
        if split_root(path)[1]:
            self.delete_all([path, path + HADOOP_MARKER])

    def gather(self, folders: Sequence[str], staged: str) -> None:
        raise UsageError(f"{staged} lies in an object store, which cannot move files.")

    def publish(self, staged: FileStatus, output: str, overwrite: bool) -> None:
        raise UsageError(f"{output} lies in an object store, which cannot move folders.")
