"""What both kinds of commit know of a job's output."""

from dataclasses import dataclass
from typing import TypeAlias

from howdah_common.errors import DiskFull, HowdahError, Unavailable
from howdah_common.fs.filesystem import COMMIT_FOLDER, FileSystem
from howdah_common.fs.renaming import RenamingFileSystem
from howdah_common.stores.objects import ObjectStore
from howdah_jobtracker.resources import work_folder
from howdah_jobtracker.settings import JobSettings

OutputFileSystem: TypeAlias = RenamingFileSystem | ObjectStore


@dataclass(frozen=True)
class Target:
    fs: OutputFileSystem
    output: str
    job_id: str
    settings: JobSettings
    is_transient: bool  # The job ends with this process, so nobody will return to it.

    @property
    def work(self) -> str:
        return work_folder(self.output, self.job_id)


class LockBusy(Unavailable):
    pass


def is_locked(fs: FileSystem, output: str) -> bool:
    """Whether a stepwise commit is under way, or has left anything."""
    return any(fs.list_files(f"{output}/{COMMIT_FOLDER}"))


def must_wait(fs: FileSystem, output: str, error: HowdahError) -> bool:
    """A full disk of the block store's is the NameNode's, and all work waits for that."""
    is_full = isinstance(error, DiskFull) and fs.of(output).scheme == "hdfs"
    return is_full or isinstance(error, Unavailable)
