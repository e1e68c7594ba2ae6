"""A job's steps on the file system. Each blocks, and is safe to repeat after a crash anywhere.

The staged folder is made when the job starts, and its version stored. So a work folder that was
deleted meanwhile is noticed, and a part of the output is never published as the whole.
"""

import secrets

from howdah_blockstore.errors import LeaseLost
from howdah_common.errors import DiskFull, HowdahError, StorageError, Unavailable
from howdah_common.filesystem import SUCCESS_MARKER, FileStatus, FileSystem
from howdah_jobtracker.core.events import FileStep, Prepare, Publish, StepDone
from howdah_jobtracker.resources import attempt_folder, work_folder

FOLDERS_PER_GATHER = 1000


def carry_out(fs: FileSystem, step: FileStep) -> StepDone:
    """Raises `Unavailable` if the step must be tried again."""
    work = work_folder(step.request.output, step.job_id)
    staged = f"{work}/output"
    try:
        if isinstance(step, Prepare):
            fs.make_folders(staged)
            return StepDone(step.job_id, staged_version=fs.status(staged).version)
        if isinstance(step, Publish):
            _publish(fs, step, staged)
        else:
            fs.delete(work)
            fs.delete(step.request.package)
    except Unavailable:
        raise
    except HowdahError as error:
        if isinstance(error, DiskFull) and fs.scheme == "hdfs":  # The NameNode's: all work waits.
            raise Unavailable(str(error)) from None
        # The rename may have been made before the error. State and output must agree.
        if not (isinstance(step, Publish) and _is_published(fs, step)):
            return StepDone(step.job_id, error=str(error))
    return StepDone(step.job_id)


def _is_published(fs: FileSystem, step: Publish) -> bool:
    try:
        output = fs.find(step.request.output)
        # A local version is an inode's number, which is used again once its folder is deleted.
        is_ours = output is not None and output.version == step.staged_version
        return is_ours and fs.find(f"{step.request.output}/{SUCCESS_MARKER}") is not None
    except Unavailable:
        raise
    except HowdahError:
        return False


def _publish(fs: FileSystem, step: Publish, staged_path: str) -> None:
    output = step.request.output
    if _is_published(fs, step):
        # Nothing is left to move, but the rename may not be durable yet.
        fs.publish(FileStatus(staged_path, True, 0, step.staged_version), output, overwrite=False)
        return
    _find_staged(fs, step, staged_path)
    folders = [attempt_folder(output, step.job_id, winner) for winner in step.winners]
    for start in range(0, len(folders), FOLDERS_PER_GATHER):
        fs.gather(folders[start : start + FOLDERS_PER_GATHER], staged_path)
    if not fs.find(f"{staged_path}/{SUCCESS_MARKER}"):
        _add_marker(fs, staged_path)
    fs.publish(_find_staged(fs, step, staged_path), output, step.request.overwrite)


def _add_marker(fs: FileSystem, staged_path: str) -> None:
    """It is written at a fresh path, since a JobTracker that died here may still hold a lease."""
    folder = f"{staged_path}-marker-{secrets.token_hex(8)}"
    try:
        fs.create(f"{folder}/{SUCCESS_MARKER}").close()
    except LeaseLost as error:  # This process was paused.
        raise Unavailable(str(error)) from None
    fs.gather([folder], staged_path)


def _find_staged(fs: FileSystem, step: Publish, staged_path: str) -> FileStatus:
    staged = fs.find(staged_path)
    if not staged or staged.version != step.staged_version:
        raise StorageError(
            f"{work_folder(step.request.output, step.job_id)}, which held the job's results, was "
            "deleted or moved while the job ran. Run it again."
        )
    return staged
