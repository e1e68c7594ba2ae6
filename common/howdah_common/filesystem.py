"""The small file-system interface that tasks and the committer use, local or block store.

Paths are absolute and normalised. Failures are `howdah_common.errors`. Calls block, and threads
may share one file system.
"""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from howdah_common.errors import NotAFolder, PathExists, PathNotFound

SUCCESS_MARKER = "_SUCCESS"


@dataclass(frozen=True, slots=True)
class FileStatus:
    path: str
    is_folder: bool
    size_bytes: int
    # A file's changes whenever its bytes may have. A folder's is for life, through renames.
    version: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


@dataclass(frozen=True, slots=True)
class BlockLocation:
    offset: int
    size_bytes: int
    nodes: tuple[str, ...]


class FileSystem(ABC):
    scheme: str  # "file" or "hdfs", as in the URIs that Hadoop's users see.

    @abstractmethod
    def status(self, path: str) -> FileStatus: ...

    @abstractmethod
    def children(self, folder: str) -> list[FileStatus]:
        """A folder's entries, in name order."""

    @abstractmethod
    def locations(self, paths: Sequence[str]) -> list[list[BlockLocation]]:
        """Each file's blocks and the nodes that hold them; no blocks where files have none."""

    @abstractmethod
    def open(self, path: str, version: str | None = None) -> BinaryIO:
        """A seekable reader, which gives the bytes of one version or raises `FileChanged`."""

    @abstractmethod
    def create(self, path: str) -> BinaryIO:
        """A writer of a new file, durable once closed. Parents are made; `path` must be free."""

    @abstractmethod
    def make_folders(self, path: str) -> None:
        """Make `path` and its parents, unless they exist."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove `path` and all below it for good, if it exists."""

    @abstractmethod
    def gather(self, folders: Sequence[str], staged: str) -> None:
        """Move all files below each of `folders` to the same places below `staged`, durably.

        `staged` is made if need be, and a missing folder is passed over, so a repeat is safe.
        Two files for one place raise `PathExists`.
        """

    @abstractmethod
    def publish(self, staged: FileStatus, output: str, overwrite: bool) -> None:
        """Make the folder `staged` be `output`, in one durable step, as `check_output` allows.

        A repeat is safe: an `output` with `staged`'s version is this call's own work. A replaced
        output ends up at `staged`'s path, for the caller to delete.
        """

    def expect(self, paths: Sequence[str]) -> None:  # noqa: B027 - Only a hint.
        """These files are about to be opened, in this order."""

    def find(self, path: str) -> FileStatus | None:
        try:
            return self.status(path)
        except (PathNotFound, NotAFolder):
            return None

    def walk(
        self, folder: str, keep: Callable[[FileStatus], bool] = lambda _: True
    ) -> Iterator[FileStatus]:
        """The files below `folder` in path order, less files and folders that `keep` refuses."""
        for child in filter(keep, self.children(folder)):
            if child.is_folder:
                yield from self.walk(child.path, keep)
            else:
                yield child

    def links(self, folder: str) -> set[str]:
        """The names of a folder's symbolic links. Those that lead nowhere are no `children`."""
        return set()

    def real_path(self, path: str) -> str:
        """The one name that all names of `path` share."""
        return path

    def check_output(self, output: str, overwrite: bool) -> None:
        """Raise unless `output` is free, or is an earlier job's output that may be replaced."""
        if self.find(output):
            refuse_to_replace(output, overwrite, bool(self.find(f"{output}/{SUCCESS_MARKER}")))


def refuse_to_replace(output: str, overwrite: bool, is_job_output: bool) -> None:
    """Raise unless a job may publish over the existing path `output`."""
    if not is_job_output:
        raise PathExists(
            f"{output} already exists, and is not an earlier job's output (it has no "
            f"{SUCCESS_MARKER}), which is all that --overwrite replaces. Choose another path, or "
            "remove it."
        )
    if not overwrite:
        raise PathExists(f"{output} already exists. Choose another path or pass --overwrite.")


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
