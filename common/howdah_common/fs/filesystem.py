"""The small file-system interface that tasks and the committer use, whatever holds the files.

Paths are absolute and normalised, and may be URLs (see `urls.py`). Failures are
`howdah_common.errors`. Calls block, and threads may share one file system.
"""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from howdah_common.errors import NotAFolder, PathExists, PathNotFound

SUCCESS_MARKER = "_SUCCESS"
# In an output: the lock and the plan of a commit that is changing it step by step.
COMMIT_FOLDER = "_howdah_commit"
# In a table: an empty namesake of each file that is no job's, though it is older than the marker.
FOREIGN_FOLDER = "_howdah_foreign"
_IN_PARTITION = re.compile("[^/=]+=[^/]*/")
# The parts of howdah, Hadoop and Spark, and the checksums that those two put beside their files.
_PART_NAME = re.compile(r"\.?part-([mr]-)?[0-9]{5,}([.-].*)?|\._SUCCESS\.crc")


@dataclass(frozen=True, slots=True)
class FileStatus:
    path: str
    is_folder: bool
    size_bytes: int
    # A file's changes whenever its bytes may have. A folder's is for life, through renames.
    version: str
    modified_ns: int = field(default=0, compare=False)  # Only object stores give it.

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Span(NamedTuple):
    """A range of one version of a file."""

    path: str
    version: str
    start: int
    end: int


class ListedFile(NamedTuple):
    place: str  # Its path from the folder that was listed.
    size_bytes: int
    modified_ns: int
    version: str = ""  # Only object stores give it.


@dataclass(frozen=True, slots=True)
class BlockLocation:
    offset: int
    size_bytes: int
    nodes: tuple[str, ...]


class FileSystem(ABC):
    scheme: str  # "file", "hdfs", "s3" and so on, as in the URIs that Hadoop's users see.

    @abstractmethod
    def status(self, path: str) -> FileStatus: ...

    @abstractmethod
    def children(self, folder: str) -> list[FileStatus]:
        """A folder's entries, in name order."""

    @abstractmethod
    def list_files(self, folder: str) -> Iterator[ListedFile]:
        """All files below `folder`, if it exists, in few calls. A link counts as a file."""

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

    def of(self, path: str) -> "FileSystem":
        """The file system that holds `path`. That is another only where this one is a resolver."""
        return self

    def expect(self, paths: Sequence[str]) -> None:  # noqa: B027 - Only a hint.
        """These files are about to be opened, in this order."""

    def read_ahead(self, spans: Sequence[Span], memory_bytes: int = 0) -> None:  # noqa: B027
        """These spans are about to be read, in this order. So much memory may hold them."""

    def close(self) -> None:  # noqa: B027 - Most hold nothing.
        """Let go of connections and threads."""

    def find(self, path: str) -> FileStatus | None:
        try:
            return self.status(path)
        except (PathNotFound, NotAFolder):
            return None

    def find_all(self, paths: Sequence[str]) -> Iterator[FileStatus | None]:
        """`find` for each of a few paths. The block store answers them all in one call."""
        return map(self.find, paths)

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
        found = self.find_all([output, f"{output}/{SUCCESS_MARKER}"])
        if next(found):
            is_job_output = bool(next(found))
            shown = self.children(output) if is_job_output and not overwrite else ()
            folders = [f"{child.name}/" for child in shown if child.is_folder]
            refuse_to_replace(output, overwrite, is_job_output, folders)
            refuse_foreign_files(output, self.files_of_output(output))

    def files_of_output(self, output: str) -> Sequence[ListedFile]:
        """Each is dated by when it came to lie in `output`, as far as that is known."""
        return list(self.list_files(output))


def refuse_to_replace(
    output: str, overwrite: bool | str, is_job_output: bool, places: Iterable[str] = ()
) -> None:
    """Raise unless a job may publish over the existing path `output`, which holds `places`."""
    if not is_job_output and overwrite == "partitions":
        raise PathExists(
            f"{output} already exists, and has no {SUCCESS_MARKER}. If it is a table that another "
            f"program has finished writing, put an empty {SUCCESS_MARKER} in it, and run the job "
            "again. Otherwise choose another path."
        )
    if not is_job_output:
        raise PathExists(
            f"{output} already exists, and is not an earlier job's output (it has no "
            f"{SUCCESS_MARKER}), which is all that --overwrite replaces. Choose another path, or "
            "remove it."
        )
    if overwrite:
        return
    if any(map(_IN_PARTITION.match, places)):
        raise PathExists(
            f"{output} already exists, and is a partitioned table. Pass --overwrite-partitions to "
            "replace only the partitions that this job writes, or choose another path. "
            "--overwrite would delete all the other partitions too."
        )
    raise PathExists(f"{output} already exists. Choose another path or pass --overwrite.")


def refuse_foreign_files(
    output: str, files: Sequence[ListedFile], option: str = "--overwrite"
) -> None:
    """Raise if `output` holds what its job did not write."""
    markers = (file.place for file in files if file.place.endswith(f"/{SUCCESS_MARKER}"))
    if nested := min(markers, default=None):
        raise PathExists(
            f"{output}/{posixpath.dirname(nested)} is another job's output (it has its own "
            f"{SUCCESS_MARKER}), and {option} would delete it. Move it out of {output}, or "
            "choose another path."
        )
    if added := foreign_files(files):
        others = f", with {len(added) - 1:,} more like it" if added[1:] else ""
        raise PathExists(
            f"{output}/{added[0]} was added or changed after the earlier job ended, and "
            f"{option} would delete it{others}. Move it out of {output}, or choose another path."
        )


def foreign_files(files: Sequence[ListedFile]) -> list[str]:
    """The places of an output's files that its job did not write. A job writes its marker last."""
    marked_ns = next((file.modified_ns for file in files if file.place == SUCCESS_MARKER), 0)
    notes = {file.place for file in files if file.place.startswith(f"{FOREIGN_FOLDER}/")}
    return sorted(
        file.place
        for file in files
        if file.modified_ns > marked_ns or (notes and f"{FOREIGN_FOLDER}/{file.place}" in notes)
        if file.place not in notes and posixpath.basename(file.place) != SUCCESS_MARKER
        if not is_part(posixpath.basename(file.place))
    )


def is_part(name: str) -> bool:
    return bool(_PART_NAME.fullmatch(name))


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
