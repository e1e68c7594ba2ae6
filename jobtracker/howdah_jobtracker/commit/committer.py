"""A job's steps on the file system. Each blocks, and is safe to repeat after a crash anywhere.

An output is published only if all that the winners' manifests list is there. Where files can be
renamed, they are first gathered in the staged folder. If a file is lost, that folder is given up
for a new one, so it never holds files of an earlier winner. It then becomes the output in one
rename, where that is possible. Otherwise, and in an object store, `stepwise.py` takes over.
"""

import secrets
from contextlib import suppress
from typing import cast

from howdah_blockstore.errors import LeaseLost
from howdah_common.errors import (
    FolderNotEmpty,
    HowdahError,
    PathExists,
    PathNotFound,
    Unavailable,
)
from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem
from howdah_common.fs.renaming import CannotSwap, RenamingFileSystem
from howdah_common.stores.file_urls import PREFIX, FileUrls
from howdah_engine.protocol.messages import Outcome, Overwrite
from howdah_engine.protocol.tables import check_types
from howdah_jobtracker.commit.lock import OutputFileSystem, is_locked
from howdah_jobtracker.commit.manifests import STAGED, Comparison, Manifests, by_folder
from howdah_jobtracker.commit.plan import NewFile, Receipt
from howdah_jobtracker.commit.publishers import publisher_for
from howdah_jobtracker.commit.stepwise import StepwiseCommit, clear_up, must_wait
from howdah_jobtracker.commit.submission import version_of
from howdah_jobtracker.core.events import FileStep, Prepare, Publish, StepDone
from howdah_jobtracker.resources import work_folder

FOLDERS_PER_GATHER = 1000
NO_STAGED_FOLDER = "none"


class _FilesLost(Exception):
    def __init__(self, damage: str, reruns: list[str]) -> None:
        self.damage, self.reruns = damage, reruns


def carry_out(fs: FileSystem, step: FileStep) -> StepDone:
    """Raises `Unavailable` if the step must be tried again."""
    try:
        holder, output = resolve(fs, step.request.output)
        commit = StepwiseCommit(holder, output, step.job_id, step.settings, fs.scheme == "file")
        if isinstance(step, Prepare):
            return StepDone(step.job_id, staged_version=_prepare(commit, step))
        if isinstance(step, Publish):
            replaced = _commit(commit, step).replaced
            version = version_of(fs, step.request.output) if step.request.resume else ""
            return StepDone(step.job_id, replaced=replaced, output_version=version)
        clear_up(holder, output, step.job_id)
        fs.delete(step.request.package)
    except _FilesLost as lost:
        return StepDone(step.job_id, error=lost.damage, reruns=lost.reruns)
    except HowdahError as error:
        if must_wait(fs, step.request.output, error):
            raise Unavailable(str(error)) from None
        return StepDone(step.job_id, error=str(error))
    return StepDone(step.job_id)


def resolve(fs: FileSystem, output: str) -> tuple[OutputFileSystem, str]:
    """The file system that holds `output`, and its path there."""
    own = fs.of(output)
    if isinstance(own, FileUrls):
        return own.local, output.removeprefix(PREFIX)
    return cast(OutputFileSystem, own), output


def discard(fs: FileSystem, output: str, job_id: str) -> None:
    """Clear up after a job that has ended, or whose client was killed."""
    clear_up(*resolve(fs, output), job_id)


def publish_folder(commit: StepwiseCommit, staged: FileStatus, overwrite: Overwrite) -> Receipt:
    """Publish the job's staged folder, which is complete: in one rename, where that can be."""
    try:
        commit.fs.publish(staged, commit.output, overwrite is True)
        return Receipt()
    except CannotSwap:
        pass
    except (PathExists, FolderNotEmpty):
        if overwrite != "partitions" and not (overwrite and is_locked(commit.fs, commit.output)):
            raise
    files = commit.fs.list_files(staged.path)
    new = {file.place: NewFile(size_bytes=file.size_bytes, folder=STAGED) for file in files}
    return commit.run(new, overwrite)


def _prepare(commit: StepwiseCommit, step: Prepare) -> str:
    fs, work = commit.fs, work_folder(commit.output, step.job_id)
    if step.is_first and is_locked(fs, commit.output):
        commit.check_output(step.request.overwrite)
    if not isinstance(fs, RenamingFileSystem):
        # Rights that the commit needs must not be found lacking only after all the work.
        fs.put(probe := f"{work}/probe", b"")
        fs.delete_all([probe])
        return NO_STAGED_FOLDER
    if not step.is_first:
        fs.delete(f"{work}/{STAGED}")
    fs.make_folders(f"{work}/{STAGED}")
    return fs.status(f"{work}/{STAGED}").version


def _commit(commit: StepwiseCommit, step: Publish) -> Receipt:
    if step.table_types:
        for packed in step.winners.values():
            if manifest := Outcome.unpack(packed).manifest:
                check_types(commit.output, step.table_types, manifest.types)
    if not isinstance(commit.fs, RenamingFileSystem):
        return _commit_objects(commit, step)
    if step.request.overwrite and (receipt := commit.resume()):
        return receipt
    try:
        return _commit_folder(commit, step)
    except Unavailable:
        raise
    except HowdahError:
        # The rename may have been made before the error. State and output must agree.
        if _is_published(commit, step):
            return Receipt()
        raise


def _commit_objects(commit: StepwiseCommit, step: Publish) -> Receipt:
    new: dict[str, NewFile] = {}
    manifests = Manifests(step.winners, by_folder(()))
    for winner, manifest in manifests.by_winner.items():
        for place, size_bytes in manifest.files.items():
            upload = manifest.uploads.get(place)
            new[place] = NewFile(size_bytes=size_bytes, folder=winner, upload=upload)
    new.pop(SUCCESS_MARKER, None)

    def check_staged() -> None:
        found = by_folder(())
        for place in publisher_for(commit.fs, commit.output, step.job_id).staged(new):
            found[new[place].folder][place] = new[place].size_bytes
        if (state := manifests.compare(found)).damage:
            raise _FilesLost(state.damage, state.incomplete)

    return commit.run(new, step.request.overwrite, check_staged)


def _is_published(commit: StepwiseCommit, step: Publish) -> bool:
    fs = commit.fs
    try:
        # A local version is an inode's number, which is used again once its folder is deleted.
        is_ours = _has_version(fs.find(commit.output), step.staged_version)
        return is_ours and fs.find(f"{commit.output}/{SUCCESS_MARKER}") is not None
    except Unavailable:
        raise
    except HowdahError:
        return False


def _commit_folder(commit: StepwiseCommit, step: Publish) -> Receipt:
    fs, output, work = commit.fs, commit.output, work_folder(commit.output, step.job_id)
    staged = FileStatus(f"{work}/{STAGED}", True, 0, step.staged_version)
    at_output, at_staged = fs.find_all([output, staged.path])
    if _has_version(at_output, staged.version) and _is_published(commit, step):
        # Nothing is left to move, but the rename may not be durable yet.
        fs.publish(staged, output, overwrite=False)
        return Receipt()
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
            return publish_folder(commit, staged, step.request.overwrite)
    damage = state.damage or f"The folder {STAGED} was deleted or changed"
    raise _FilesLost(f"{damage} in {work}", state.incomplete)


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
