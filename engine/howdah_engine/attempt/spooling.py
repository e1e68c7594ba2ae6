"""An attempt whose output is in an object store writes it to scratch space, and then uploads it.

So its parts can be read back and rewritten, and a Streaming command gets a real folder. A main part
that needs neither goes straight to S3, while the task runs.
"""

import io
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO, cast

from howdah_common.fs.filesystem import SUCCESS_MARKER, FileSystem, is_within
from howdah_common.fs.local import WRITE_BUFFER_BYTES
from howdah_common.fs.urls import parent
from howdah_common.stores.file_urls import PREFIX, FileUrls
from howdah_common.stores.objects import ObjectStore, in_parallel
from howdah_common.stores.resolver import Resolver
from howdah_common.stores.uploading import MEMORY_BYTES, PART_BYTES
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.messages import Assignment, Manifest
from howdah_engine.protocol.uploads import NotedUpload, OpenUploads, keeps_uploads
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.host import Host

CHUNK_BYTES = 1 << 20
# To copy a part that grows faster than this would slow its task by more than a few percent.
FREE_COPY_BYTES_PER_S = 10 << 20


class Spool:
    """The attempt runs with this one's `assignment` and `host`."""

    def __init__(self, assignment: Assignment, host: Host) -> None:
        self._given, self._store = assignment, cast(ObjectStore, host.fs.of(assignment.output))
        self._folder = host.scratch_folder.absolute() / "spooled-output"
        url = f"{PREFIX}{self._folder}"
        self.assignment = assignment.model_copy(update={"attempt_output": url})
        self.host = replace(host, fs=_WithSpool(host.fs, url))
        self._streamed: dict[str, NotedUpload] = {}
        self._uploads = None
        if keeps_uploads(self._store):
            work = parent(assignment.attempt_output)
            self._uploads = OpenUploads(self._store, assignment.output, work, assignment.job_id)

    def stream_main_part(self, context: Context) -> None:
        """Unless the task cannot spare the memory for the bytes that are under way."""

        def create(path: str) -> BinaryIO:
            assert self._uploads
            place = path.removeprefix(f"{self.assignment.attempt_output}/")
            self._streamed[place] = self._uploads.open(place)
            upload, orders = self._streamed[place], self.assignment.resuming
            if orders and orders.may_keep:
                rate = math.inf if orders.resume else FREE_COPY_BYTES_PER_S
                return cast(BinaryIO, _CopiedUpload(upload, self.host.fs.create(path), rate))
            return cast(BinaryIO, upload)

        if self._uploads and context.output and context.budget.can_spare(MEMORY_BYTES):
            context.output.create_final = create

    def upload(self, manifest: Manifest, tick: Callable[[], None]) -> Manifest:
        """Small files go side by side. A large one has several parts under way by itself."""
        given, store = self._given, self._store
        uploads = {place: upload.described() for place, upload in self._streamed.items()}

        def chunks(place: str) -> Iterator[bytes]:
            with on_local_disk(path := self._folder / place), path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
                    tick()

        def send(place: str) -> None:
            if self._uploads:
                uploads[place] = self._uploads.add(place, chunks(place))
            else:
                with store.create(f"{given.attempt_output}/{place}") as target:
                    for chunk in chunks(place):
                        target.write(chunk)
            tick()

        done = {SUCCESS_MARKER, *uploads}
        sizes = {place: size for place, size in manifest.files.items() if place not in done}
        list(in_parallel(send, (place for place, size in sizes.items() if size < PART_BYTES // 2)))
        for place in (place for place, size in sizes.items() if size >= PART_BYTES // 2):
            send(place)
        return manifest.model_copy(update={"uploads": uploads})


class _CopiedUpload:
    """An open upload cannot be read back, so a part that may be kept goes to scratch space too.

    The copy is given up if the part grows faster than `max_bytes_per_s`.
    """

    def __init__(self, upload: NotedUpload, copy: BinaryIO, max_bytes_per_s: float) -> None:
        self._upload, self._copy = upload, copy
        self._max_bytes_per_s, self._start_s = max_bytes_per_s, monotonic()

    def write(self, data: memoryview) -> int:
        count = self._upload.write(data)
        if not self._copy.closed:
            if self._upload.tell() <= self._max_bytes_per_s * (1 + monotonic() - self._start_s):
                self._copy.write(data)
            else:
                self._copy.close()
                os.unlink(self._copy.name)
        return count

    def close(self) -> None:
        self._copy.close()
        self._upload.close()

    def abort(self) -> None:
        self._upload.abort()
        self._copy.close()


class _WithSpool(Resolver):
    def __init__(self, fs: FileSystem, spool: str) -> None:
        super().__init__(fs)
        self._spool, self._scratch = spool, _Scratch()

    def of(self, path: str) -> FileSystem:
        return self._scratch if is_within(path, self._spool) else self.own.of(path)


class _Scratch(FileUrls):
    def create(self, path: str) -> BinaryIO:
        """The file need not outlast a crash, so it is not synced."""
        with on_local_disk(plain := Path(path.removeprefix(PREFIX))):
            os.makedirs(plain.parent, exist_ok=True)
            return io.BufferedWriter(_ScratchFile(plain, "x"), WRITE_BUFFER_BYTES)


class _ScratchFile(io.FileIO):
    def write(self, data: Any) -> int:
        with on_local_disk(self.name):
            return super().write(data)
