"""A job's steps on the file system. Each blocks, and is safe to repeat after a crash anywhere.

An output is published only if all that the winners' manifests list is there. Where files can be
renamed, they are first gathered in the staged folder. If a file is lost, that folder is given up
for a new one, so it never holds files of an earlier winner. It then becomes the output in one
rename, where that is possible. Otherwise, and in an object store, `stepwise.py` takes over.
"""

import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from howdah_blockstore.errors import LeaseLost
from howdah_common.errors import (
    FolderNotEmpty,
    HowdahError,
    PathExists,
    PathNotFound,
    Unavailable,
)
from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem
from howdah_common.fs.renaming import CannotSwap
from howdah_common.stores.file_urls import PREFIX, FileUrls
from howdah_common.stores.objects import ObjectStore
from howdah_engine.protocol.messages import Outcome, Overwrite
from howdah_engine.protocol.tables import check_types
from howdah_jobtracker.commit.manifests import (
    RECEIPT,
    STAGED,
    Comparison,
    FilesLost,
    Manifests,
    by_folder,
)
from howdah_jobtracker.commit.submission import version_of
from howdah_jobtracker.commit.target import OutputFileSystem, Target, is_locked, must_wait
from howdah_jobtracker.core.events import FileStep, Prepare, Publish, StepDone
from howdah_jobtracker.resources import ReplacedPartition, work_folder

if TYPE_CHECKING:
    from howdah_jobtracker.commit.stepwise import StepwiseCommit

FOLDERS_PER_GATHER = 1000
NO_STAGED_FOLDER = "none"

Replaced = list[ReplacedPartition]


def carry_out(fs: FileSystem, step: FileStep) -> StepDone:
    """Raises `Unavailable` if the step must be tried again."""
    try:
        holder, output = _resolve(fs, step.request.output)
        target = Target(holder, output, step.job_id, step.settings, fs.scheme == "file")
        if isinstance(step, Prepare):
            return StepDone(step.job_id, staged_version=_prepare(target, step))
        if isinstance(step, Publish):
            replaced = _commit(target, step)
            version = version_of(fs, step.request.output) if step.request.resume else ""
            return StepDone(step.job_id, replaced=replaced, output_version=version)
        discard(fs, step.request.output, step.job_id)
        fs.delete(step.request.package)
    except FilesLost as lost:
        return StepDone(step.job_id, error=lost.damage, reruns=lost.reruns)
    except HowdahError as error:
        if must_wait(fs, step.request.output, error):
            raise Unavailable(str(error)) from None
        return StepDone(step.job_id, error=str(error))
    return StepDone(step.job_id)


def discard(fs: FileSystem, output: str, job_id: str) -> None:
    """Clear up after a job that has ended, or whose client was killed."""
    holder, output = _resolve(fs, output)
    if isinstance(holder, ObjectStore) or is_locked(holder, output):
        from howdah_jobtracker.commit.stepwise import clear_up

        clear_up(holder, output, job_id)
    else:
        holder.delete(work_folder(output, job_id))


def resume(target: Target) -> Replaced | None:
    """If an earlier try has decided the job's commit, see it through."""
    if is_locked(target.fs, target.output) or target.fs.find(f"{target.work}/{RECEIPT}"):
        receipt = _stepwise(target).resume()
        return receipt.replaced if receipt else None
    return None


def publish_folder(target: Target, staged: FileStatus, overwrite: Overwrite) -> Replaced:
    """Publish the job's staged folder, which is complete: in one rename, where that can be."""
    try:
        target.fs.publish(staged, target.output, overwrite is True)
        return []
    except CannotSwap:
        pass
    except (PathExists, FolderNotEmpty):
        if overwrite != "partitions" and not (overwrite and is_locked(target.fs, target.output)):
            raise
    return _stepwise(target).publish_staged(overwrite).replaced


def _resolve(fs: FileSystem, output: str) -> tuple[OutputFileSystem, str]:
    """The file system that holds `output`, and its path there."""
    holder = fs.of(output)
    if isinstance(holder, FileUrls):
        return holder.local, output.removeprefix(PREFIX)
    return cast(OutputFileSystem, holder), output


def _stepwise(target: Target) -> "StepwiseCommit":
    from howdah_jobtracker.commit.stepwise import StepwiseCommit  # Most local jobs need none.

    return StepwiseCommit(**vars(target))


def _prepare(target: Target, step: Prepare) -> str:
    fs, staged = target.fs, f"{target.work}/{STAGED}"
    if step.is_first and is_locked(fs, target.output):
        _stepwise(target).check_output(step.request.overwrite)
    if isinstance(fs, ObjectStore):
        _stepwise(target).check_rights()
        return NO_STAGED_FOLDER
    if not step.is_first:
        fs.delete(staged)
    fs.make_folders(staged)
    return fs.status(staged).version


def _commit(target: Target, step: Publish) -> Replaced:
    if step.table_types:
        for packed in step.winners.values():
            if manifest := Outcome.unpack(packed).manifest:
                check_types(target.output, step.table_types, manifest.types)
    if isinstance(target.fs, ObjectStore):
        return _stepwise(target).publish_objects(step.winners, step.request.overwrite).replaced
    if step.request.overwrite and (replaced := resume(target)) is not None:
        return replaced
    try:
        return _commit_folder(target, step)
    except Unavailable:
        raise
    except HowdahError:
        # The rename may have been made before the error. State and output must agree.
        if _is_published(target, step):
            return []
        raise


def _is_published(target: Target, step: Publish) -> bool:
    fs = target.fs
    try:
        # A local version is an inode's number, which is used again once its folder is deleted.
        is_ours = _has_version(fs.find(target.output), step.staged_version)
        return is_ours and fs.find(f"{target.output}/{SUCCESS_MARKER}") is not None
    except Unavailable:
        raise
    except HowdahError:
        return False


def _commit_folder(target: Target, step: Publish) -> Replaced:
    fs, output, work = target.fs, target.output, target.work
    staged = FileStatus(f"{work}/{STAGED}", True, 0, step.staged_version)
    at_output, at_staged = fs.find_all([output, staged.path])
    if _has_version(at_output, staged.version) and _is_published(target, step):
        # Nothing is left to move, but the rename may not be durable yet.
        fs.publish(staged, output, overwrite=False)
        return []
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
            return publish_folder(target, staged, step.request.overwrite)
    damage = state.damage or f"The folder {STAGED} was deleted or changed"
    raise FilesLost(f"{damage} in {work}", state.incomplete)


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
