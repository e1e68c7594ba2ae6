"""One part file being written: a format's writer, then its compression, then the file."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from howdah_common.errors import HowdahError
from howdah_engine.formats.base import PartWriter, Sink
from howdah_engine.formats.compression import Compressor
from howdah_engine.formats.writing.format import OutputFormat


class Part:
    """`files` (sizes by path) and `counters` are complete once `close` has made it durable."""

    def __init__(
        self,
        create: Callable[[str], BinaryIO],
        stem: str,
        format: OutputFormat,
        writer: Callable[[Sink], PartWriter],
    ) -> None:
        self._path = stem + format.suffix
        self.files = {self._path: 0}
        self._file = create(self._path)
        self._aborted = False
        compression = format.outer_compression
        self._compressor = Compressor(self._store, compression) if compression else None
        self._writer = writer(self._compressor.write if self._compressor else self._store)
        self.write = self._writer.write

    @property
    def counters(self) -> dict[str, int]:
        return self._writer.counters()

    def close(self) -> None:
        self._writer.close()
        if self._compressor:
            self._compressor.close()
        self._file.close()

    def abort(self) -> None:
        self._aborted = True
        # The attempt has failed already, and that is the error to report.
        with suppress(HowdahError, OSError):
            getattr(self._file, "abort", self._file.close)()

    def _store(self, data: Any) -> None:
        # A library's writer may add its footer when it is collected, long after an abort.
        if not self._aborted:
            view = memoryview(data).cast("B")
            self._file.write(view)
            self.files[self._path] += len(view)
