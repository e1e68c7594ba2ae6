"""The open files of `howdah://`. A written file appears at `close`, whole, or not at all.

Libraries close their files while a failure of theirs unwinds, with no word of it to the file. So a
file that is closed during an exception that began after it was opened is not saved. That exception
is raised again, in case it was being handled: a write is never dropped in silence.
"""

import atexit
import contextlib
import io
import logging
import sys
import weakref
from types import TracebackType
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from howdah_blockstore.client import FileWriter
from howdah_blockstore.client.reader import FileReader

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

log = logging.getLogger(__name__)

_writers: "weakref.WeakSet[Writer]" = weakref.WeakSet()


class Reader(io.BufferedReader):
    mode = "rb"

    def __init__(self, fs: object, file: BinaryIO) -> None:
        raw = cast(FileReader, cast(io.BufferedReader, file).detach())
        super().__init__(raw)
        self.fs = fs  # Its connections close when it is collected.
        self.path = raw.entry.path
        self.size = raw.entry.size_bytes


class Writer(io.BufferedIOBase):
    """As in all of fsspec, one that is dropped unclosed is closed, unless its program crashed."""

    mode = "wb"

    def __init__(self, fs: object, file: FileWriter, autocommit: bool) -> None:
        self.fs = fs
        self.path = file.name
        self._file = file
        self._stream: Any = file
        self._autocommit = autocommit
        self._unrelated = sys.exception()
        self._earlier_crash = _latest_crash()
        self._has_crashed = False
        _writers.add(self)

    def compress_with(self, codec: Any) -> None:
        self._stream = codec(_Unclosable(self._file), mode="w")

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def write(self, data: "ReadableBuffer") -> int:
        if self.closed:
            raise ValueError(f"{self.path} is closed.")
        self._stream.write(data)
        return memoryview(data).nbytes

    def close(self) -> None:
        if self.closed:
            return
        error = sys.exception()
        if error and error is not self._unrelated and _is_failure(error):
            self.discard()
            error.add_note(
                f"howdah://{self.path} is left as it was, since it was closed during this "
                "exception. To keep what was written, close it after the `except` block."
            )
            raise error
        self._finish()

    def note_crash(self) -> None:
        self._has_crashed |= _latest_crash() not in (None, self._earlier_crash)

    def prepare_drop(self) -> None:
        self._unrelated = sys.exception()  # The collector runs at any time.
        self.note_crash()
        if self._has_crashed and not self.closed:
            log.warning("howdah://%s is left as it was: an error kept it from closing.", self.path)
            self.discard()

    def __del__(self) -> None:
        self.prepare_drop()
        super().__del__()

    def _finish(self) -> None:
        if self.closed:
            return
        super().close()
        try:
            if self._stream is not self._file:
                self._stream.close()
        except BaseException:
            self._file.abort()
            raise
        if self._autocommit:
            self._file.close()

    def commit(self) -> None:
        """Called at the end of a transaction."""
        self._finish()
        self._file.close()

    def discard(self) -> None:
        self._file.abort()
        with contextlib.suppress(OSError, ValueError):  # A codec's last bytes have nowhere to go.
            self._finish()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error:
            self.discard()
        else:
            self._finish()


def _latest_crash() -> BaseException | None:
    """The last exception that nothing caught, in a script or a notebook's cell."""
    return getattr(sys, "last_value", None)


@atexit.register
def _note_crashes() -> None:
    """Python forgets its last exception before it drops the files."""
    for writer in list(_writers):
        writer.note_crash()


def _is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return not isinstance(error, GeneratorExit | StopIteration | StopAsyncIteration)


class TextWriter(io.TextIOWrapper):
    def __del__(self) -> None:
        with contextlib.suppress(ValueError, AttributeError):  # Detached from its buffer.
            cast(Writer, self.buffer).prepare_drop()
        super().__del__()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error:
            cast(Writer, self.buffer).discard()
        else:
            self.close()


class _Unclosable(io.BufferedIOBase):
    """Some codecs close their file and some do not, so none may."""

    def __init__(self, file: FileWriter) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def write(self, data: "ReadableBuffer") -> int:
        return self._file.write(data)
