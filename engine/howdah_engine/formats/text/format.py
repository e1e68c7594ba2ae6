"""The formats in which a record is one line: `Text` and `KeyValue`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from howdah_engine.formats.base import Batch, PartWriter, Sink
from howdah_engine.formats.errors import require
from howdah_engine.formats.lines.decoding import Charset
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.writing.format import OutputFormat

if TYPE_CHECKING:
    from howdah_engine.formats.lines.line_reader import Chunk, LineReader


class Text(LineFormat, OutputFormat):
    """Reads each line as `str`, without its end. Writes `key<TAB>value` lines.

    Args:
        encoding: Any text encoding that Python knows, for input and output.
        errors: What becomes of bytes that are not valid in it. By default they pass through
            unchanged. "strict" makes their line a bad record, and "replace" puts U+FFFD in.
        line_end: The only string that ends a line. By default LF, CRLF and CR all do, and LF is
            written.
        compression: "gzip", "bz2", "xz", "zstd", "lz4", "deflate", "snappy" or "hadoop-lz4". For
            input, it is that of files whose names do not say.
    """

    separator = "\t"
    has_columns = True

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

    def writer(self, sink: Sink) -> PartWriter:
        from howdah_engine.formats.text.writer import TextWriter

        return TextWriter(self, sink, self.charset, self.separator, self.line_end)

    def _require_text(self, name: str, value: str) -> None:
        require(isinstance(value, str) and value, f"{name}= takes some text, not {value!r}.")
        encoding = self.charset.encoding
        lossless = value.encode(encoding, "replace").decode(encoding) == value
        require(lossless, f"{name}={value!r} cannot be written in {encoding}.")


class KeyValue(Text):
    """Reads each line as `(key, value)`, and writes each pair as a line.

    Args:
        separator: What follows the key. A line without it has the value `""`.
        encoding: Any text encoding that Python knows, for input and output.
        errors: What becomes of bytes that are not valid in it. By default they pass through
            unchanged. "strict" makes their line a bad record, and "replace" puts U+FFFD in.
        line_end: The only string that ends a line. By default LF, CRLF and CR all do, and LF is
            written.
        compression: "gzip", "bz2", "xz", "zstd", "lz4", "deflate", "snappy" or "hadoop-lz4". For
            input, it is that of files whose names do not say.
    """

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
        from howdah_engine.formats.lines.batch import KeyValueLines

        return KeyValueLines(reader, chunk, self.separator)
