"""How each kind of file system makes a staged file appear: by a rename, a copy or an upload's end.

A paused owner may wake and take one more step of a commit that another has finished since. So each
step is made to fail then: what it would publish is no longer staged, and where files can be moved,
the folder that it would move old ones to is gone.
"""

import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from howdah_common.errors import FileChanged, PathNotFound
from howdah_common.fs.filesystem import SUCCESS_MARKER, ListedFile
from howdah_common.fs.renaming import RenamingFileSystem
from howdah_common.stores.objects import ObjectStore, guarded, in_parallel
from howdah_common.threads import in_thread
from howdah_engine.protocol.uploads import OpenUploads, keeps_uploads
from howdah_jobtracker.commit.lock import Lock
from howdah_jobtracker.commit.manifests import RECEIPT, STAGED, Sizes, by_folder
from howdah_jobtracker.commit.plan import CommitPlan, NewFile, OldFile, Receipt, folders_above
from howdah_jobtracker.commit.target import OutputFileSystem
from howdah_jobtracker.resources import work_folder

if TYPE_CHECKING:
    from howdah_common.stores.s3 import S3

NewFiles = Mapping[str, NewFile]
FileSystemT = TypeVar("FileSystemT", bound=RenamingFileSystem | ObjectStore)


class Publisher(ABC, Generic[FileSystemT]):
    """It handles one job's files."""

    def __init__(self, fs: FileSystemT, output: str, job_id: str) -> None:
        self.fs, self.output, self.job_id = fs, output, job_id
        self.work = work_folder(output, job_id)

    def staged(self, files: NewFiles) -> set[str]:
        """Those of `files` that still wait, whole."""
        found: dict[str, Sizes] = by_folder(self.fs.list_files(self.work))
        return {p for p, file in files.items() if found[file.folder].get(p) == file.size_bytes}

    def published(self, files: NewFiles, old: Mapping[str, OldFile]) -> set[str]:
        """Those of `files` that lie in the output."""

        def is_new(file: ListedFile) -> bool:
            is_old = file.place in old and old[file.place].modified_ns == file.modified_ns
            return not is_old and file.size_bytes == files[file.place].size_bytes

        return {f.place for f in self.fs.list_files(self.output) if f.place in files and is_new(f)}

    def stage_marker(self) -> NewFile:
        self.fs.put(f"{self.work}/{STAGED}/{SUCCESS_MARKER}", b"")
        return NewFile(size_bytes=0, folder=STAGED)

    def begin(self, lock: Lock) -> None:
        """Call this before the first `remove`."""

    @abstractmethod
    def publish(self, files: NewFiles, lock: Lock) -> None: ...

    @abstractmethod
    def remove(self, files: Mapping[str, OldFile], lock: Lock) -> None:
        """Delete these files of the output, where they exist."""

    def write_receipt(self, plan: CommitPlan) -> None:
        self.fs.put(f"{self.work}/{RECEIPT}", Receipt(replaced=plan.replaced).pack())

    def discard(self, keep_receipt: bool = False) -> None:
        """Delete all that the job has not published."""
        if keep_receipt:
            places = (file.place for file in self.fs.list_files(self.work))
            self.fs.delete_all([f"{self.work}/{place}" for place in places if place != RECEIPT])
        else:
            self.fs.delete(self.work)


class Renames(Publisher[RenamingFileSystem]):
    def begin(self, lock: Lock) -> None:
        self.fs.delete_all(self._bin(claim.stem) for claim in lock.earlier)
        self.fs.make_folders(self._bin(lock.stem))

    def publish(self, files: NewFiles, lock: Lock) -> None:
        lock.check()
        for folder in set(folders_above(files)):
            self.fs.make_folders(f"{self.output}/{folder}")
        work, output = self.work, self.output
        self.fs.move((f"{work}/{file.folder}/{p}", f"{output}/{p}") for p, file in files.items())

    def remove(self, files: Mapping[str, OldFile], lock: Lock) -> None:
        if not files:
            return
        places = [file.place for file in self.fs.list_files(self.output) if file.place in files]
        lock.check()
        folder = self._bin(lock.stem)
        self.fs.move((f"{self.output}/{p}", f"{folder}/{secrets.token_hex(8)}") for p in places)
        for folder in sorted(set(folders_above(files)), reverse=True):
            self.fs.delete_if_empty(f"{self.output}/{folder}")

    def _bin(self, stem: str) -> str:
        """Where the owner of this claim moves old files to."""
        return f"{self.work}/removed-{posixpath.basename(stem)}"


class Copies(Publisher[ObjectStore]):
    def publish(self, files: NewFiles, lock: Lock) -> None:
        def copy(place: str) -> None:
            self.fs.copy(f"{self.work}/{files[place].folder}/{place}", f"{self.output}/{place}")

        self._each(copy, list(files), lock)

    def remove(self, files: Mapping[str, OldFile], lock: Lock) -> None:
        """An object that another job has written since is spared, where the store can tell."""
        if SUCCESS_MARKER in files:
            with guarded(lock.check):
                self.fs.delete_all([f"{self.output}/{SUCCESS_MARKER}"])
        places = [place for place in files if place != SUCCESS_MARKER]
        for start in range(0, len(places), 1000):
            batch = places[start : start + 1000]
            with guarded(lock.check):
                self.fs.delete_versions({f"{self.output}/{p}": files[p].version for p in batch})
        for file in self.fs.list_files(self.output) if places else ():
            if file.place in files:
                raise FileChanged(
                    f"{self.output}/{file.place} was changed during the commit. Move it away."
                )

    def _each(self, step: Callable[[str], None], places: Sequence[str], lock: Lock) -> None:
        """No request is still under way when this raises, since the lock is then given up."""
        errors: list[Exception] = []

        def take(place: str) -> None:
            try:
                if not errors:
                    lock.check()
                    step(place)
            except Exception as error:  # noqa: BLE001 - It is raised below.
                errors.append(error)

        list(in_parallel(take, places))
        if errors:
            raise errors[0]


class Uploads(Copies):
    fs: "S3"

    @property
    def _open(self) -> OpenUploads:
        return OpenUploads(self.fs, self.output, self.work, self.job_id)

    def staged(self, files: NewFiles) -> set[str]:
        listed = {upload.upload_id for upload in self.fs.uploads(self.output)}

        def is_open(place: str) -> bool:
            upload, path = files[place].upload, f"{self.output}/{place}"
            # Some servers list no uploads by a prefix.
            return bool(upload and (upload.id in listed or self.fs.uploaded_parts(path, upload.id)))

        return _those(is_open, list(files))

    def published(self, files: NewFiles, old: Mapping[str, OldFile]) -> set[str]:
        return _those(self._is_published, list(files))

    def stage_marker(self) -> NewFile:
        upload = self._open.add(SUCCESS_MARKER, [])
        return NewFile(size_bytes=0, folder=STAGED, upload=upload)

    def publish(self, files: NewFiles, lock: Lock) -> None:
        def complete(place: str) -> None:
            upload = files[place].upload
            assert upload
            try:
                self.fs.complete_upload(f"{self.output}/{place}", upload.id, upload.etags)
            except PathNotFound:
                if not self._is_published(place):  # Otherwise only a reply was lost.
                    raise

        self._each(complete, list(files), lock)

    def write_receipt(self, plan: CommitPlan) -> None:
        """Clearing up then passes over the uploads that are complete."""
        notes = (
            self._open.note(place, file.upload.id)
            for place, file in plan.new.items()
            if file.upload and place != SUCCESS_MARKER
        )
        deleting = in_thread(lambda: self.fs.delete_all(notes))
        super().write_receipt(plan)
        deleting.result()

    def discard(self, keep_receipt: bool = False) -> None:
        places = [file.place for file in self.fs.list_files(self.work)]
        self._open.abort_all(places)
        kept = RECEIPT if keep_receipt else None
        self.fs.delete_all(f"{self.work}/{place}" for place in places if place != kept)

    def _is_published(self, place: str) -> bool:
        stored = self.fs.head(f"{self.output}/{place}")
        return stored is not None and stored.tag == self.job_id


def _those(test: Callable[[str], bool], places: list[str]) -> set[str]:
    return {
        place for place, passes in zip(places, in_parallel(test, places), strict=True) if passes
    }


def publisher_for(fs: OutputFileSystem, output: str, job_id: str) -> Publisher[Any]:
    if not isinstance(fs, ObjectStore):
        return Renames(fs, output, job_id)
    return (Uploads if keeps_uploads(fs) else Copies)(fs, output, job_id)
