"""The formats in which a record is one line: `Text` and `KeyValue`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from howdah_engine.formats.base import (
    Batch,
    InputFormat,
    OutputFormat,
    PartWriter,
    Piece,
    ReadStats,
    Sink,
)
from howdah_engine.formats.decoding import Charset
from howdah_engine.formats.errors import require
from howdah_engine.formats.ranges import even_cuts, pieces_at

if TYPE_CHECKING:
    from howdah_common.fs.filesystem import FileStatus, FileSystem
    from howdah_engine.formats.text.lines import Chunk, LineReader


class LineFormat(InputFormat):
    """Reads files of lines. A subclass says what records a chunk of them holds."""

    charset = Charset()
    line_end: str | None = None

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        from howdah_engine.formats.text.lines import can_cut

        cuts = even_cuts(fs, file, size_bytes)
        pieces = pieces_at(file, cuts if cuts and can_cut(self.charset, self.line_end) else [])
        if len(pieces) > 1:  # Only the first piece would notice, while the others read nonsense.
            self.lines(fs, pieces[0], ReadStats()).check_start()
        return pieces

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        reader = self.lines(fs, piece, stats)
        for chunk in reader.chunks(batch_bytes):
            if batch := self.batch(reader, chunk):
                yield batch

    def lines(self, fs: FileSystem, piece: Piece, stats: ReadStats) -> LineReader:
        from howdah_engine.formats.text.lines import LineReader

        return LineReader(fs, piece, self.charset, self.line_end, stats)

    def batch(self, reader: LineReader, chunk: Chunk) -> Batch:
        raise NotImplementedError


class Text(LineFormat, OutputFormat):
    """In: each line as `str`, without its end. Out: `key<TAB>value` lines.

    LF, CRLF and CR end a line, unless `line_end` names the only thing that does.
    """

    separator = "\t"

    def __init__(
        self,
        encoding: str = "utf-8",
        errors: str = "surrogateescape",
        line_end: str | None = None,
        *,
        compression: str | None = None,
    ) -> None:
        super().__init__(compression)
        self.charset, self.line_end = Charset(encoding, errors), line_end
        if line_end is not None:
            self._require_text("line_end", line_end)

    def batch(self, reader: LineReader, chunk: Chunk) -> Batch:
        from howdah_engine.formats.text.reader import TextBatch

        return TextBatch(reader, chunk)

    def writer(self, sink: Sink) -> PartWriter:
        from howdah_engine.formats.text.writer import TextWriter

        return TextWriter(self, sink)

    def _require_text(self, name: str, value: str) -> None:
        require(isinstance(value, str) and value, f"{name}= takes some text, not {value!r}.")
        encoding = self.charset.encoding
        lossless = value.encode(encoding, "replace").decode(encoding) == value
        require(lossless, f"{name}={value!r} cannot be written in {encoding}.")


class KeyValue(Text):
    """Lines as `(key, value)`, cut at the first separator. Without one, the value is `""`."""

    def __init__(
        self,
        separator: str = "\t",
        encoding: str = "utf-8",
        errors: str = "surrogateescape",
        line_end: str | None = None,
        *,
        compression: str | None = None,
    ) -> None:
        super().__init__(encoding, errors, line_end, compression=compression)
        self._require_text("separator", separator)
        ends = [line_end] if line_end else ["\r", "\n"]
        require(not any(end in separator for end in ends), "separator= cannot hold a line end.")
        self.separator = separator

    def batch(self, reader: LineReader, chunk: Chunk) -> Batch:
        from howdah_engine.formats.text.reader import KeyValueBatch

        return KeyValueBatch(reader, chunk, self.separator)
