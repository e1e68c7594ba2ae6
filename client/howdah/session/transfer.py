"""Copies a job's `file://` inputs into the block store, and its output back."""

import posixpath
import time
from collections.abc import Iterable
from contextlib import suppress

from howdah_common.fs.copying import Progress, copy_all, pump
from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem
from howdah_common.fs.local import LocalFileSystem
from howdah_engine.plan.listing import Listing
from howdah_engine.protocol.messages import JobRequest, TableTypes
from howdah_engine.protocol.tables import check_types, parts_of
from howdah_jobtracker.commit.committer import discard, publish_folder, resume
from howdah_jobtracker.commit.manifests import STAGED
from howdah_jobtracker.commit.target import LockBusy, Target
from howdah_jobtracker.resources import ReplacedPartition, work_folder
from howdah_jobtracker.settings import JobSettings


def copy_in(listing: Listing, store: FileSystem, mirror: str) -> str:
    """Copy a local input's files to the same paths below `mirror`. Return its path there."""
    files = set(listing.files)
    for match in listing.matches:
        # An empty folder is an input too, and it stands for a file that is read by another name.
        if match not in files:
            store.make_folders(mirror + match.path)
    _copy(LocalFileSystem(), store, ((file, mirror + file.path) for file in listing.files))
    return mirror + listing.path


def copy_out(
    store: FileSystem, request: JobRequest, output: str, job_id: str
) -> list[ReplacedPartition]:
    """Commit the job's output from the store to the local `output`, as a JobTracker would."""
    source, overwrite, conf = request.output, request.overwrite, request.conf
    local, work = LocalFileSystem(), work_folder(output, job_id)
    files, staged = posixpath.join(work, "files"), posixpath.join(work, STAGED)
    target = Target(local, output, job_id, JobSettings.from_conf(conf), is_transient=True)
    try:
        marker = store.status(f"{source}/{SUCCESS_MARKER}")
        data = (file for file in store.walk(source) if file.path != marker.path)
        for group in (data, [marker]):  # What is newer than the marker is taken for the user's.
            _copy(store, local, ((file, files + file.path.removeprefix(source)) for file in group))
        local.gather([files], staged)  # Which syncs the folders.
        if overwrite == "partitions":
            check_types(output, _types(local, output), _types(local, staged))
        while True:
            with suppress(LockBusy):
                if (replaced := resume(target)) is not None:
                    return replaced
                return publish_folder(target, local.status(staged), overwrite)
            time.sleep(1)
    finally:
        discard(local, output, job_id)


def _types(fs: FileSystem, table: str) -> TableTypes:
    from howdah_engine.plan.growing import describe_table  # It loads Arrow.

    return describe_table(fs, table, parts_of(list(fs.list_files(table)))).types


def _copy(source: FileSystem, target: FileSystem, copies: Iterable[tuple[FileStatus, str]]) -> None:
    def copy_one(copy: tuple[FileStatus, str], step: Progress) -> None:
        file, path = copy
        with source.open(file.path, file.version) as reader, target.create(path) as writer:
            pump(reader, writer.write, step)

    copy_all(copy_one, copies)
