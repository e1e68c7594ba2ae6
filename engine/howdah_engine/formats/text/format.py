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

    def writer(self, sink: Sink) -> PartWriter:
        from howdah_engine.formats.text.writer import TextWriter

        return TextWriter(self, sink, self.charset, self.separator, self.line_end)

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
        from howdah_engine.formats.text.key_value import KeyValueLines

        return KeyValueLines(reader, chunk, self.separator)
