"""Copies a job's `file://` inputs into the block store, and its output back."""

import posixpath
from collections.abc import Iterable

from howdah_common.fs.copying import Progress, copy_all, pump
from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem
from howdah_common.fs.local import LocalFileSystem
from howdah_engine.plan.listing import Listing
from howdah_jobtracker.resources import work_folder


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
    def copy_one(copy: tuple[FileStatus, str], step: Progress) -> None:
        file, path = copy
        with source.open(file.path, file.version) as reader, target.create(path) as writer:
            pump(reader, writer.write, step)

    copy_all(copy_one, copies)
