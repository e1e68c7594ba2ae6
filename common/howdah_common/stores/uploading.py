"""Writes an object as a multipart upload: a few parts at a time, while the next one fills."""

import io
import secrets
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from howdah_common.errors import HowdahError, PathExists, PathNotFound
from howdah_common.stores.objects import StoredObject
from howdah_common.threads import in_thread

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

PART_BYTES = 8 << 20
PARTS_UNDER_WAY = 3
MEMORY_BYTES = (PARTS_UNDER_WAY + 1) * PART_BYTES
# An upload may have 10,000 parts, so their size doubles after each so many.
PARTS_OF_ONE_SIZE = 1000


class Multipart(Protocol):
    """What `S3` offers."""

    def head(self, path: str) -> StoredObject | None: ...
    def put(self, path: str, data: bytes, *, new: bool = False) -> str: ...
    def start_upload(self, path: str, tag: str = "") -> str: ...
    def upload_part(self, path: str, upload_id: str, number: int, data: bytearray) -> str: ...
    def abort_upload(self, path: str, upload_id: str) -> None: ...
    def complete_upload(
        self, path: str, upload_id: str, etags: Sequence[str], *, new: bool = False
    ) -> None: ...


class Upload(io.BufferedIOBase):
    """Closing it sends the last part, and leaves the upload open for `complete_upload`.

    A failure, an exception in its `with` block, or dropping it unclosed, aborts the upload.
    """

    def __init__(self, store: Multipart, path: str, tag: str = "") -> None:
        self._store, self.path, self.tag = store, path, tag
        self.size_bytes = 0
        self._filling = bytearray()
        self._id: Future[str] | None = None
        self._parts: list[Future[str]] = []

    def start(self) -> Future[str]:
        """Open the upload in the background. The first full part does so at the latest."""
        self._id = self._id or in_thread(self._open)
        return self._id

    @property
    def upload_id(self) -> str:
        return self.start().result()

    @property
    def etags(self) -> list[str]:
        return [part.result() for part in self._parts]

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size_bytes

    def write(self, data: "ReadableBuffer") -> int:
        if self.closed:
            raise ValueError("write to closed file")
        rest = memoryview(data)
        count = rest.nbytes
        rest = rest.cast("B") if count else memoryview(b"")
        try:
            while rest:
                room = (PART_BYTES << len(self._parts) // PARTS_OF_ONE_SIZE) - len(self._filling)
                self._filling += rest[:room]
                if len(rest) >= room:
                    self._send_part()
                rest = rest[room:]
        except BaseException:
            self.abort()
            raise
        self.size_bytes += count
        return count

    def close(self) -> None:
        if not self.closed:
            try:
                self._finish()
            except BaseException:
                self.abort()
                raise
            super().close()

    def abort(self) -> None:
        """Discard what was written. It works after `close` too."""
        super().close()
        self._filling = bytearray()
        if self._id:
            wait(self._parts)  # A part that is under way could outlive the abort.
            with suppress(HowdahError):
                self._store.abort_upload(self.path, self._id.result())

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.abort() if kind else self.close()

    def __del__(self) -> None:
        if not self.closed:
            self.abort()

    def _open(self) -> str:
        return self._store.start_upload(self.path, self.tag)

    def _finish(self) -> None:
        if self._filling or not self._parts:
            self._send_part()
        for part in self._parts:
            part.result()

    def _send_part(self) -> None:
        if len(self._parts) >= PARTS_UNDER_WAY:
            self._parts[-PARTS_UNDER_WAY].result()
        store, path, started, number = self._store, self.path, self.start(), len(self._parts) + 1
        data, self._filling = self._filling, bytearray()
        self._parts.append(
            in_thread(lambda: store.upload_part(path, started.result(), number, data), "upload")
        )


class NewObject(Upload):
    """Closing it makes the object appear. One that fills no part takes a single request."""

    def __init__(self, store: Multipart, path: str, overwrite: bool) -> None:
        super().__init__(store, path, tag=secrets.token_hex(16))
        self._new = not overwrite

    def _finish(self) -> None:
        if not self._id:
            self._store.put(self.path, bytes(self._filling), new=self._new)
            self._filling = bytearray()
            return
        super()._finish()
        try:
            self._store.complete_upload(self.path, self.upload_id, self.etags, new=self._new)
        except (PathExists, PathNotFound):
            stored = self._store.head(self.path)
            if not stored or stored.tag != self.tag:  # Otherwise only the reply was lost.
                raise
