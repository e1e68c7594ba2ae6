"""A chunk of lines as records: as `str` for a record mapper, as Arrow for a `@batch` one."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.formats.arrow.escape import escape, may_hold_escapes
from howdah_engine.formats.base import BadRecord, Batch, Column, Lines
from howdah_engine.formats.lines.line_reader import Chunk, LineEnds, LineReader
from howdah_engine.kernels.arrays import binary_parts, cut_ranges

_SLICE_LENGTH = 16 << 10


class TextBatch(Batch):
    def __init__(self, reader: LineReader, chunk: Chunk) -> None:
        self._reader, self._chunk = reader, chunk
        self.place = partial(reader.place, chunk)
        self._end = reader.ends.end.decode(reader.charset.line_encoding)
        self._bad: dict[int, BadRecord] = {}
        self._text: str | None = None
        # Bytes that are already what Arrow wants need no decoding for a `@batch` mapper.
        self.is_plain = chunk.data.isascii()
        if not self.is_plain:
            self._decode()

    def __len__(self) -> int:
        return self._chunk.line_count

    def bad_records(self) -> Mapping[int, BadRecord]:
        return self._bad

    def arrow(self) -> pa.Array:
        if self.is_plain:
            return self._reader.ends.to_array(self._chunk.data).view(pa.string())
        text = self._unified_text()
        # Escaping is slow, and passes over the many slices that are plain ASCII.
        slices = [text[at : at + _SLICE_LENGTH] for at in range(0, len(text), _SLICE_LENGTH)]
        if (escaped := list(map(escape, slices))) != slices:
            self._reader.stats.escaped = True
        return self._utf8_ends().to_array(b"".join(map(str.encode, escaped))).view(pa.string())

    def columns(self) -> Lines | tuple[Column, Column] | None:
        if self.is_plain:
            return Lines(*self._reader.ends.to_ranges(self._chunk.data))
        utf8 = self._unified_text().encode(errors="surrogatepass")
        return None if self._bad else Lines(*self._utf8_ends().to_ranges(utf8))

    def _utf8_ends(self) -> LineEnds:
        ends, end = self._reader.ends, self._end.encode()
        return ends if end == ends.end else LineEnds(end)

    def pairs(self) -> tuple[Column, Column] | None:
        if self._bad:
            return None
        return self.arrow() if self.is_plain else self.records(), pa.nulls(len(self))

    def records(self) -> list[Any]:
        lines: list[Any] = self._unified_text().split(self._end)
        if not lines[-1]:
            lines.pop()
        for index, record in self._bad.items():
            lines.insert(index, record)
        return lines

    def _decode(self) -> None:
        reader, chunk = self._reader, self._chunk
        strays = reader.stats.stray_bytes
        data = chunk.data
        if reader.charset.errors == "ignore":  # A dropped byte may be all that makes a line.
            data = reader.ends.end.join([*reader.ends.split(data), b""])
        try:
            self._text = reader.decode(data, chunk.offset)
        except UnicodeDecodeError:
            self._text = self._decode_each_line()
        else:
            charset = reader.charset
            self.is_plain = (
                charset.is_utf8
                and charset.errors in ("strict", "surrogateescape")
                and reader.stats.stray_bytes is strays
                and not may_hold_escapes(chunk.data)
            )

    def _decode_each_line(self) -> str:
        ends, good = self._reader.ends, []
        for index, line in enumerate(ends.split(self._chunk.data)):
            try:
                good.append(line.decode(self._reader.charset.line_encoding) + self._end)
            except UnicodeDecodeError as error:
                self._bad[index] = BadRecord(
                    line.decode(errors="surrogateescape"),
                    f"The byte {line[error.start]:#04x} is not valid {error.encoding}. "
                    "Check encoding=.",
                )
        return "".join(good)

    def _unified_text(self) -> str:
        """The lines that are not bad, with `self._end` for every line end."""
        text = self._chunk.data.decode("ascii") if self._text is None else self._text
        if not self._reader.ends.custom and "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text


class KeyValueLines(TextBatch):
    """The lines as `(key, value)` records."""

    def __init__(self, reader: LineReader, chunk: Chunk, separator: str) -> None:
        super().__init__(reader, chunk)
        self._separator = separator
        at_start = not reader.piece.start and not chunk.lines_before
        encoded = separator.encode(reader.charset.line_encoding)
        if at_start and len(self) > 1 and encoded not in chunk.data and not reader.stats.warnings:
            reader.stats.warnings.append(
                f"The first lines of {reader.piece.path} do not hold {separator!r}, so their "
                "values are empty. If something else follows the key, pass KeyValue(separator=...)."
            )

    def records(self) -> list[Any]:
        separator, lines = self._separator, super().records()
        return [line.partition(separator)[::2] if type(line) is str else line for line in lines]

    def arrow(self) -> pa.RecordBatch:
        lines = super().arrow()
        separator = self._separator.encode()
        data, offsets = binary_parts(lines)
        found = np.from_dlpack(pc.find_substring(lines, separator))
        starts, ends = offsets[:-1], offsets[1:]
        key_ends = np.where(found < 0, ends, starts + found)
        value_starts = np.where(found < 0, ends, key_ends + len(separator))
        ranges = (starts, key_ends), (value_starts, ends)
        columns = [cut_ranges(data, *bounds).view(pa.string()) for bounds in ranges]
        return pa.RecordBatch.from_arrays(columns, ["key", "value"])

    def pairs(self) -> tuple[Column, Column] | None:
        if not self.is_plain:
            return None
        keys, values = self.arrow().columns
        return keys, values

    def columns(self) -> tuple[Column, Column] | None:
        return self.pairs()
