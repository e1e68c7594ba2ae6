"""A job's files on S3 before its commit: multipart uploads to their final names, left open.

S3 does not say whose an upload is. So each is noted in the job's work folder, by two empty objects:
`uploads/PLACE/-` before it is opened, and `uploads/PLACE/ID` afterwards. Whoever clears up can
then abort all of this job's, also those of an attempt that was killed, and none of another's.
"""

import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeGuard
from urllib.parse import quote, unquote

from howdah_common.errors import AccessDenied
from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.urls import parent
from howdah_common.stores import uploading
from howdah_common.stores.objects import in_parallel
from howdah_common.threads import in_thread
from howdah_engine.protocol.messages import Upload

if TYPE_CHECKING:
    from howdah_common.stores.s3 import S3

_NOTES = "uploads/"
_NO_ID_YET = "-"


def keeps_uploads(fs: FileSystem) -> TypeGuard["S3"]:
    return fs.scheme == "s3"


class NotedUpload(uploading.Upload):
    """It is opened and noted in the background, while its first part fills."""

    def __init__(self, store: "S3", path: str, tag: str, note: Callable[[str], str]) -> None:
        super().__init__(store, path, tag)
        self._note: Callable[[str], str] = lambda upload_id: store.put(note(upload_id), b"")
        self.start()
        self._noting = in_thread(lambda: self._note(self.upload_id))

    def described(self) -> Upload:
        return Upload(id=self.upload_id, etags=self.etags)

    def _open(self) -> str:
        self._note(_NO_ID_YET)
        return super()._open()

    def _finish(self) -> None:
        super()._finish()
        self._noting.result()


class OpenUploads:
    def __init__(self, store: "S3", output: str, work: str, job_id: str) -> None:
        self._store, self._output, self._work, self._job_id = store, output, work, job_id

    def open(self, place: str) -> NotedUpload:
        """The object will have the job's id as its tag."""
        path, note = f"{self._output}/{place}", partial(self.note, place)
        return NotedUpload(self._store, path, self._job_id, note)

    def add(self, place: str, chunks: Iterable[bytes]) -> Upload:
        with self.open(place) as upload:
            for chunk in chunks:
                upload.write(chunk)
        return upload.described()

    def note(self, place: str, upload_id: str) -> str:
        return f"{self._work}/{_NOTES}{place}/{quote(upload_id, safe='')}"

    def abort_all(self, listing: Iterable[str]) -> None:
        """`listing` has the places of the files in the work folder."""
        store, notes = self._store, self._notes(listing)
        if not notes:
            return
        listed = in_thread(lambda: list(store.uploads(self._output)))
        noted = {note for note in notes if note[1] != _NO_ID_YET}
        self._abort(noted)
        found = {(upload.path, upload.upload_id) for upload in listed.result()}
        # Its opener was killed, or never got the reply, unless it is another job's.
        if unknown := {each for each in found - noted if (each[0], _NO_ID_YET) in notes}:
            with suppress(AccessDenied):
                theirs = self._paths_of_other_jobs()
                self._abort({each for each in unknown if each[0] not in theirs})

    def _abort(self, uploads: set[tuple[str, str]]) -> None:
        list(in_parallel(lambda upload: self._store.abort_upload(*upload), uploads))

    def _notes(self, listing: Iterable[str]) -> set[tuple[str, str]]:
        """Each one's path in the output, and its id."""
        names = (posixpath.split(p.removeprefix(_NOTES)) for p in listing if p.startswith(_NOTES))
        return {(f"{self._output}/{place}", unquote(name)) for place, name in names}

    def _paths_of_other_jobs(self) -> set[str]:
        start = self._work.removesuffix(self._job_id)
        return {
            path
            for folder in self._store.children(parent(self._work))
            if folder.path.startswith(start) and folder.path != self._work
            for path, _ in self._notes(file.place for file in self._store.list_files(folder.path))
        }
