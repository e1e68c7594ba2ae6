"""The open files of `howdah://`. A written file appears at `close`, whole, or not at all.

As in all of fsspec, a file that is dropped unclosed is closed, unless there is a sign that its
writer has failed. Not every failure leaves one, so what such a file replaces goes to the trash.
"""

import atexit
import contextlib
import gc
import io
import logging
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any, cast

from fsspec.spec import AbstractBufferedFile
from fsspec.transaction import Transaction

from howdah_blockstore.client import FileWriter
from howdah_blockstore.client.endings import Ending
from howdah_blockstore.client.reader import FileReader
from howdah_common.errors import HowdahError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

log = logging.getLogger(__name__)

_writers: "weakref.WeakSet[Writer]" = weakref.WeakSet()


class _Described:
    """What fsspec's own files tell of themselves."""

    fs: Any  # Its connections close when it is collected.
    path: str
    blocksize: int = AbstractBufferedFile.DEFAULT_BLOCK_SIZE

    @property
    def full_name(self) -> str:
        return str(self.fs.unstrip_protocol(self.path))

    @property
    def loc(self) -> int:
        return cast(io.IOBase, self).tell()


class Reader(_Described, io.BufferedReader):
    """The usual reader. It is no `AbstractBufferedFile`, whose lines are read in Python."""

    mode = "rb"

    def __init__(self, fs: object, raw: FileReader, details: dict[str, Any]) -> None:
        super().__init__(raw)
        self.fs, self.details = fs, details
        self.path, self.size = details["name"], details["size"]

    def info(self) -> dict[str, Any]:
        return self.details

    def readuntil(self, char: bytes = b"\n", blocks: int | None = None) -> bytes:
        start, data, found = self.tell(), bytearray(), -1
        while found < 0 and (more := self.read(blocks or io.DEFAULT_BUFFER_SIZE)):
            data += more
            found = data.find(char, max(0, len(data) - len(more) - len(char)))
        if found >= 0:
            del data[found + len(char) :]
            self.seek(start + len(data))
        return bytes(data)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.fs, self.path, self.blocksize, self.tell())


def _reopen(fs: Any, path: str, block_size: int, offset: int) -> Any:
    file = fs.open(path, block_size=block_size)
    file.seek(offset)
    return file


class CachedReader(AbstractBufferedFile):  # type: ignore[misc]
    """For a caller that chooses one of fsspec's caches, as `blockcache::` does."""

    def __init__(self, reader: Reader, cache_type: str, cache_options: Any) -> None:
        self._reader, self._lock = reader, threading.Lock()  # One cache fetches in a thread.
        super().__init__(
            reader.fs,
            reader.path,
            block_size=reader.blocksize,
            cache_type=cache_type,
            cache_options=cache_options,
            size=reader.size,
        )
        self.details = reader.details

    def _fetch_range(self, start: int, end: int) -> bytes:
        with self._lock:
            self._reader.seek(start)
            return self._reader.read(max(0, min(end, self.size) - start))

    def close(self) -> None:
        super().close()
        self._reader.close()


class _Layer(io.BufferedIOBase):
    """Writes to a file, which stays open when this layer is closed."""

    def __init__(self, file: FileWriter) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def write(self, data: "ReadableBuffer") -> int:
        return self._file.write(data)


class Writer(_Described, _Layer):
    mode = "wb"

    def __init__(self, fs: object, file: FileWriter, autocommit: bool) -> None:
        super().__init__(file)
        self.fs = fs
        self.path = file.name
        self._stream: Any = file
        self._autocommit = autocommit
        self._is_dropped = False
        _writers.add(self)

    def compress_with(self, codec: Any) -> None:
        self._stream = codec(_Layer(self._file), mode="w")  # Some codecs close what they are given.

    def write(self, data: "ReadableBuffer") -> int:
        if self.closed:
            raise ValueError(f"{self.path} is closed.")
        self._stream.write(data)
        return memoryview(data).nbytes

    def close(self) -> None:
        if self.closed or self._file.is_inherited:
            return
        try:
            self._file.abort_if_failing()
        finally:
            self._finish()

    def note_drop(self) -> None:
        """Nobody has closed the file, so decide whether the `close` that follows is to save it."""
        if self.closed or self._is_dropped or self._file.is_inherited:
            return
        self._is_dropped = True
        self._file.ending.ignore(sys.exception())  # A finalizer runs at any time.
        # The cycle collector takes a file out of weak sets, then finalizes its parts in any order.
        if not (self in _writers and self._file.ending.may_have_finished()):
            self._file.drop("it was never closed, and may not be whole. Use `with`")
            self._finish()

    def __del__(self) -> None:
        self.note_drop()
        self.close()

    def _finish(self) -> None:
        if self.closed:
            return
        super().close()
        if self._file.closed:
            with contextlib.suppress(OSError, ValueError):  # A codec's end has nowhere to go.
                self._stream.close()
            return
        try:
            if self._stream is not self._file:
                self._stream.close()
        except BaseException:
            self._file.abort()
            raise
        if self._autocommit and self._is_dropped:
            self._commit_dropped()
        elif self._autocommit:
            self._file.commit()

    def _commit_dropped(self) -> None:
        try:
            self._file.commit(trash=True)
        except HowdahError as error:  # A finalizer has nobody to raise it to.
            log.warning("%s was never closed, and cannot be saved: %s", self.path, error)
        else:
            log.warning(
                "%s was never closed, and is saved as far as it was written. If it replaced a "
                "file, that is in the trash. Use `with`.",
                self.path,
            )

    def commit(self) -> None:
        """Called at the end of a transaction."""
        if not self.closed:
            _close_with_wrappers(self)
        self._file.commit()

    def discard(self) -> None:
        """Called at the end of a transaction, or by a writer that gives up."""
        if error := sys.exception():
            self._file.abort_for(error)
        self._file.abort()
        self._finish()

    def abort_if_failed(self, error: BaseException | None) -> None:
        """`error` is what leaves the file's `with`."""
        if not self.closed and (failure := self._file.ending.failure(error)):
            failure.add_note(f"{self.path} is left as it was.")
            self.discard()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._file.is_inherited:
            self.abort_if_failed(error)
            self._finish()


class TextWriter(io.TextIOWrapper):
    def __del__(self) -> None:
        with contextlib.suppress(ValueError, AttributeError):  # It may have been detached.
            cast(Writer, self.buffer).note_drop()
        super().__del__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        cast(Writer, self.buffer).abort_if_failed(error)
        self.close()


class WriteTransaction(Transaction):  # type: ignore[misc]
    """fsspec's own transaction would take `sys.exit(0)` for a failure."""

    is_open = False

    def start(self) -> None:
        super().start()
        self.is_open, self._ending = True, Ending()

    def complete(self, commit: bool = True) -> None:
        self.is_open = False
        super().complete(commit)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(kind if self._ending.failure(error) else None, error, traceback)


@atexit.register
def _close_open_files() -> None:
    """Close them now, since Python would later finalize a file and its parts in any order."""
    for writer in list(_writers):
        if not writer.closed:
            writer.note_drop()
            _close_with_wrappers(writer)


def _close_with_wrappers(file: io.IOBase) -> None:
    """A text or compression layer around an open file holds its last bytes, so it closes first."""
    holders = gc.get_referrers(file)
    holders += gc.get_referrers(*(holder for holder in holders if type(holder) is dict))
    for holder in holders if not file.closed else ():
        if isinstance(holder, io.IOBase) and holder is not file:
            _close_with_wrappers(holder)
    file.close()
