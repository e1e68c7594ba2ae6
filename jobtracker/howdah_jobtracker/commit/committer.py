"""A job's steps on the file system. Each blocks, and is safe to repeat after a crash anywhere.

The staged folder is published only when it holds exactly what the winners' manifests list. If a
file is lost, that folder is given up for a new one, so it never holds files of an earlier winner.
"""

import secrets
from contextlib import suppress

from howdah_blockstore.errors import LeaseLost
from howdah_common.errors import DiskFull, HowdahError, PathNotFound, Unavailable
from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem
from howdah_jobtracker.commit.manifests import STAGED, Comparison, Manifests, by_folder
from howdah_jobtracker.core.events import FileStep, Prepare, Publish, StepDone
from howdah_jobtracker.resources import work_folder

FOLDERS_PER_GATHER = 1000


def carry_out(fs: FileSystem, step: FileStep) -> StepDone:
    """Raises `Unavailable` if the step must be tried again."""
    work = work_folder(step.request.output, step.job_id)
    staged = f"{work}/{STAGED}"
    try:
        if isinstance(step, Prepare):
            if not step.is_first:
                fs.delete(staged)
            fs.make_folders(staged)
            return StepDone(step.job_id, staged_version=fs.status(staged).version)
        if isinstance(step, Publish):
            return _publish(fs, step, work)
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
        # A local version is an inode's number, which is used again once its folder is deleted.
        is_ours = _has_version(fs.find(step.request.output), step.staged_version)
        return is_ours and fs.find(f"{step.request.output}/{SUCCESS_MARKER}") is not None
    except Unavailable:
        raise
    except HowdahError:
        return False


def _publish(fs: FileSystem, step: Publish, work: str) -> StepDone:
    output = step.request.output
    staged = FileStatus(f"{work}/{STAGED}", True, 0, step.staged_version)
    at_output, at_staged = fs.find_all([output, staged.path])
    if _has_version(at_output, staged.version) and _is_published(fs, step):
        # Nothing is left to move, but the rename may not be durable yet.
        fs.publish(staged, output, overwrite=False)
        return StepDone(step.job_id)
    found = by_folder(fs.list_files(work))
    manifests = Manifests(step.winners, found)
    state = manifests.compare(found)
    if not state.damage and _has_version(at_staged, staged.version):
        with suppress(PathNotFound):  # The next comparison tells what has gone.
            _assemble(fs, work, state)
        state = manifests.compare(by_folder(fs.list_files(work)))
        if state.strays:  # The check must be the last thing before the rename.
            _delete_strays(fs, work, state)
            state = manifests.compare(by_folder(fs.list_files(work)))
        if state.is_ready and _has_version(fs.find(staged.path), staged.version):
            fs.publish(staged, output, step.request.overwrite)
            return StepDone(step.job_id)
    damage = state.damage or f"The folder {STAGED} was deleted or changed"
    return StepDone(step.job_id, error=f"{damage} in {work}", reruns=state.incomplete)


def _has_version(found: FileStatus | None, version: str) -> bool:
    return found is not None and found.version == version


def _assemble(fs: FileSystem, work: str, state: Comparison) -> None:
    staged = f"{work}/{STAGED}"
    if state.has_marker:  # It is an earlier try's, and the marker must be newer than all else.
        fs.delete(f"{staged}/{SUCCESS_MARKER}")
    _delete_strays(fs, work, state)
    folders = [f"{work}/{winner}" for winner in state.ungathered]
    folders.append(_write_marker(fs, staged))  # It moves in last.
    for start in range(0, len(folders), FOLDERS_PER_GATHER):
        fs.gather(folders[start : start + FOLDERS_PER_GATHER], staged)


def _delete_strays(fs: FileSystem, work: str, state: Comparison) -> None:
    for stray in state.strays:
        fs.delete(f"{work}/{stray}")


def _write_marker(fs: FileSystem, staged_path: str) -> str:
    """Return the marker's folder. It is new each time: a dead JobTracker may still hold a lease."""
    folder = f"{staged_path}-marker-{secrets.token_hex(8)}"
    try:
        fs.create(f"{folder}/{SUCCESS_MARKER}").close()
    except LeaseLost as error:  # This process was paused.
        raise Unavailable(str(error)) from None
    return folder
