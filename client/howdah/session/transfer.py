"""Copies a job's `file://` inputs into the block store, and its output back."""

import posixpath
import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor

from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem
from howdah_common.fs.local import LocalFileSystem
from howdah_engine.plan.listing import Listing
from howdah_jobtracker.resources import work_folder

PARALLEL_COPIES = 8
CHUNK_BYTES = 4 << 20


def copy_in(listing: Listing, store: FileSystem, mirror: str) -> str:
    """Copy a local input's files to the same paths below `mirror`. Return its path there."""
    files = set(listing.files)
    for match in listing.matches:
        # An empty folder is an input too, and it stands for a file that is read by another name.
        if match not in files:
            store.make_folders(mirror + match.path)
    _copy(LocalFileSystem(), store, ((file, mirror + file.path) for file in listing.files))
    return mirror + listing.path


def copy_out(store: FileSystem, source: str, output: str, overwrite: bool, job_id: str) -> None:
    """Make the local `output` appear, whole or not at all."""
    local, staged = LocalFileSystem(), work_folder(output, job_id)
    files, published = posixpath.join(staged, "files"), posixpath.join(staged, "output")
    try:
        marker = store.status(f"{source}/{SUCCESS_MARKER}")
        data = (file for file in store.walk(source) if file.path != marker.path)
        for group in (data, [marker]):  # What is newer than the marker is taken for the user's.
            _copy(store, local, ((file, files + file.path.removeprefix(source)) for file in group))
        local.gather([files], published)  # Which syncs the folders.
        local.publish(local.status(published), output, overwrite)
    finally:
        local.delete(staged)


def _copy(source: FileSystem, target: FileSystem, copies: Iterable[tuple[FileStatus, str]]) -> None:
    has_ended = threading.Event()

    def copy_one(copy: tuple[FileStatus, str]) -> None:
        file, path = copy
        with source.open(file.path, file.version) as reader, target.create(path) as writer:
            while chunk := reader.read(CHUNK_BYTES):
                if has_ended.is_set():
                    raise CancelledError
                writer.write(chunk)

    with ThreadPoolExecutor(PARALLEL_COPIES) as pool:
        try:
            list(pool.map(copy_one, copies))
        finally:  # After Ctrl-C or an error, a large file is not copied to its end.
            has_ended.set()
