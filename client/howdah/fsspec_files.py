"""The open files of `howdah://`. A written file appears at `close`, whole, or not at all."""

import contextlib
import io
from types import TracebackType
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from howdah_blockstore.client import FileWriter
from howdah_blockstore.client.reader import FileReader

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Reader(io.BufferedReader):
    mode = "rb"

    def __init__(self, fs: object, file: BinaryIO) -> None:
        raw = cast(FileReader, cast(io.BufferedReader, file).detach())
        super().__init__(raw)
        self.fs = fs  # Its connections close when it is collected.
        self.path = raw.entry.path
        self.size = raw.entry.size_bytes


class Writer(io.BufferedIOBase):
    """As with other fsspec files, one that is dropped unclosed is closed."""

    mode = "wb"

    def __init__(self, fs: object, file: FileWriter, autocommit: bool) -> None:
        self.fs = fs
        self.path = file.name
        self._file = file
        self._stream: Any = file
        self._autocommit = autocommit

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
        self.close()
        self._file.close()

    def discard(self) -> None:
        self._file.abort()
        with contextlib.suppress(OSError, ValueError):  # A codec's last bytes have nowhere to go.
            self.close()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error:
            self.discard()
        else:
            self.close()


class TextWriter(io.TextIOWrapper):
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
