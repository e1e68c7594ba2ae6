"""CSV records. Arrow parses a chunk in which all is regular; Python's `csv` parses any other."""

import csv
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from copy import copy
from datetime import date
from functools import cached_property, lru_cache
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from howdah_engine.formats.arrow.inference import SIMPLE_TYPES
from howdah_engine.formats.base import BATCH_RECORDS, BadRecord, Batch, Column, as_list, bad_among
from howdah_engine.formats.csv.cutting import cut_between_records, record_start
from howdah_engine.formats.csv.formulas import unguarded
from howdah_engine.formats.csv.header import TITLE_ADVICE, Header, read_header
from howdah_engine.formats.csv.options import CsvOptions, is_part
from howdah_engine.formats.csv.quoting import (
    Quoting,
    lines_in,
    quote_advice,
    swallowed_rows_message,
)
from howdah_engine.formats.errors import shown
from howdah_engine.formats.lines.decoding import UTF8_MARK
from howdah_engine.formats.lines.line_reader import MAX_RECORD_BYTES, Chunk, LineReader
from howdah_engine.formats.reading.batches import record_batch
from howdah_engine.formats.tables.cells import CELL_ERRORS, CellType
from howdah_engine.kernels.arrays import binary_scalar, offsets_of, take
from howdah_engine.kernels.parse_numbers import parse_numbers

_HEADER_BYTES = 16 << 10
_WORTH_ARROW_BYTES = 2048  # Starting Arrow's parser costs as much as parsing this much without.


@lru_cache(64)
def _quoting(header: Header, quote: str, escape: str) -> Quoting:
    return Quoting(header.separator, quote, header.spaced, len(header.names), header.width, escape)


def cut_file(
    format: CsvOptions, reader: LineReader, cuts: list[int]
) -> tuple[list[int], Header | None]:
    """The cuts, moved forward to the starts of records, and the header that all pieces need."""
    header, _ = _rows(format, reader, _HEADER_BYTES)
    if not header:
        return [], None
    quoting = _quoting(header, format.quote_character, format.escape)
    return cut_between_records(reader, header, quoting, cuts), header


def find_overlap(format: CsvOptions, reader: LineReader) -> int:
    start, header = reader.piece.start, reader.piece.detail
    if not (start and isinstance(header, Header)):
        return 0
    quoting = _quoting(header, format.quote_character, format.escape)
    return record_start(reader, header, quoting, header.rows_offset, start, may_guess=False) - start


def read_batches(format: CsvOptions, reader: LineReader, batch_bytes: int) -> Iterator[Batch]:
    header, chunks = _rows(format, reader, batch_bytes)
    if header:
        piece = reader.piece
        parser = _Parser(format, header, piece.path)
        further = reader.lines_from(piece.end, batch_bytes) if piece.detail else iter(())
        for chunk in parser.quoting.whole_records(reader, chunks, further):
            if piece.detail:
                reader.stats.overrun_bytes = max(0, chunk.offset + len(chunk.data) - piece.end)
            batch = _CsvBatch(parser, reader, chunk)
            # A stray quote may have made one chunk of very many rows.
            yield from filter(
                None, batch.smaller_batches() if len(chunk.data) > 2 * batch_bytes else [batch]
            )


def _rows(
    format: CsvOptions, reader: LineReader, chunk_bytes: int
) -> tuple[Header | None, Iterator[Chunk]]:
    """The file's header, and the piece's lines below it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    chunks = reader.chunks(chunk_bytes)
    header: Header | None = reader.piece.detail
    seen: list[Chunk] = []

    def peek() -> Iterator[Chunk]:
        for chunk in chunks:
            seen.append(chunk)
            yield chunk

    header = header or read_header(format, reader, peek())
    return header, _below(header.rows_offset if header else 0, reader, chain(seen, chunks))


def _below(offset: int, reader: LineReader, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        if chunk.offset < offset:
            top, chunk = chunk.cut(min(offset - chunk.offset, len(chunk.data)), reader.ends)
            reader.decode(top.data, top.offset)  # Its stray bytes count too.
        if chunk.data:
            yield chunk


class _Parser:
    def __init__(self, format: CsvOptions, header: Header, path: str) -> None:
        quote = self._quote = format.quote_character
        self.header, self.quoting = header, _quoting(header, quote, format.escape)
        self._escape, self._nulls = format.escape, frozenset(format.nulls)
        self._keeps_empty_rows = is_part(path)  # Spark writes a row of nulls as `,,`.
        self._doubts_quotes = format.doubts_quotes(path, header.separator, header.width)
        self._unguards = format.guard_formulas and not format.keeps_apostrophes
        # A record whose cells are all empty is written as `"",,` to tell it from an empty row.
        self._empty_record = 2 * quote + header.separator * (header.width - 1)
        self._header_cells = self._fields(header.line) or []
        needed, names = format.needed_columns, header.names
        self.needed = [n for n in names if needed is None or n in needed] or list(names[:1])
        self.types = {
            name: CellType(kind, format.decimal)
            for name, kind in format.types.items()
            if kind is not str and name in header.names
        }

    def columns(self, utf8: bytes, needs_all: bool = False) -> dict[Any, Column] | None:
        """At least the `needed` columns, unless some row is bad or needs a closer look."""
        as_stored = utf8
        if self._escape and self._escape.encode() in utf8:
            utf8 = self.quoting.unescaped(utf8.decode("latin-1")).encode("latin-1")
        # Arrow drops a byte-order mark at the start of whatever it is given.
        if utf8.startswith(UTF8_MARK) or b"\0" in utf8 or not self.quoting.is_regular(utf8):
            return None
        names = self.header.names
        # The first two show a repeated header, and those with a type or no name a bad row.
        wanted = {*names[:2], *self.needed, *self.types, *(names if needs_all else ())}
        numbers = [n for n in range(self.header.width) if n >= len(names) or names[n] in wanted]
        try:
            arrays = self._parse_with_arrow(utf8, numbers)
        except pa.ArrowInvalid:
            return None
        has_quotes = self._quote and self._quote.encode() in utf8
        if has_quotes and self._doubts_quotes and self._may_swallow_rows(utf8, len(arrays[0])):
            return None
        if self.header.spaced:
            if has_quotes:
                return None
            arrays = [pc.ascii_ltrim(array, " ") for array in arrays]
        if self._may_repeat_header(as_stored, arrays):
            return None
        is_narrow, names = len(numbers) < self.header.width, tuple(n for n in names if n in wanted)
        filled = [np.diff(offsets_of(array)) > 0 for array in arrays]
        if np.any(filled[len(names) :]):
            return None
        if not self._keeps_empty_rows and not (kept := np.any(filled, axis=0)).all():
            if is_narrow:
                return self.columns(as_stored, needs_all=True)
            if has_quotes and self._empty_record.encode() in utf8:
                return None
            arrays = [take(array, np.flatnonzero(kept)) for array in arrays]
        columns = dict(zip(names, arrays, strict=False))
        for name, array in columns.items() if self._nulls else ():
            columns[name] = _with_nulls(array, self._nulls)
        for name, array in columns.items() if self._unguards and b"'" in utf8 else ():
            if pc.starts_with(array, "'").true_count:
                columns[name] = [cell and unguarded(cell) for cell in array.to_pylist()]
        try:
            for name, cell_type in self.types.items():
                columns[name] = _typed(cell_type, columns[name])
        except CELL_ERRORS:
            return None
        return columns

    def records(self, text: str) -> Iterator[tuple[int, Any]]:
        """Each record that is not an empty row, with its offset in `text`."""
        for offset, raw, record in self._rows(text):
            if record:
                bad = isinstance(record, str)
                yield offset, BadRecord(raw.rstrip("\r\n"), record) if bad else record

    def _rows(self, text: str) -> Iterator[tuple[int, str, Any]]:
        """Where a quote swallows whole rows, its own line is bad and the others are read alone."""
        for offset, raw in self.quoting.records(text):
            if raw.removeprefix("\ufeff").rstrip("\r\n") == (self.header.line or None):
                continue
            row = self._fields(raw)
            is_sound = row is not None and self._fits(row)
            is_doubted = self._doubts_quotes or not is_sound
            if not (is_doubted and self.quoting.swallows_rows(raw, is_sound)):
                yield offset, raw, self._record(row, raw)
                continue
            for start, line in lines_in(raw):
                if is_sound and not start:
                    yield offset, line, swallowed_rows_message(self._quote)
                else:
                    yield offset + start, line, self._record(self._fields(line), line)

    def _fields(self, raw: str) -> list[str] | None:
        try:
            return next(csv.reader([self.quoting.unescaped(raw)], self.quoting.dialect))
        except csv.Error:
            return None

    def _fits(self, row: list[str]) -> bool:
        named = len(self.header.names)
        return named <= len(row) <= self.header.width and not any(row[named:])

    def _may_repeat_header(self, utf8: bytes, arrays: list[pa.Array]) -> bool:
        """A look at one column is the quickest. The first may start with a byte-order mark."""
        if len(self._header_cells) < 2:
            return False
        cell = binary_scalar(self._header_cells[1].encode(errors="surrogatepass"))
        has_cell = pc.equal(arrays[1].view(pa.binary()), cell).true_count
        return bool(has_cell) and self.header.line.encode(errors="surrogatepass") in utf8

    def _may_swallow_rows(self, utf8: bytes, rows: int) -> bool:
        """A swallowed row brings a line end and its separators into a field."""
        separators = utf8.count(self.header.separator.encode()) - rows * (self.header.width - 1)
        return separators >= len(self.header.names) - 1 and len(utf8.splitlines()) > rows

    def _parse_with_arrow(self, utf8: bytes, numbers: list[int]) -> list[pa.Array]:
        names = [str(number) for number in range(self.header.width)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(utf8),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(utf8) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.header.separator,
                quote_char=self._quote or False,
                escape_char=self.quoting.dialect.escapechar or False,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=list(map(str, numbers)),
            ),
        )
        if not table.num_rows:
            raise pa.ArrowInvalid("no rows")
        return [column.combine_chunks() for column in table.columns]

    def _record(self, row: list[str] | None, raw: str) -> Any:
        """A dict, or what is wrong with the row, or `None` if it is empty."""
        names, q = self.header.names, self._quote
        if row is None:
            return (
                "A quoted field is not closed, or text follows its closing quote. A quote inside "
                f"a quoted field is written twice: {q}say {q}{q}hi{q}{q}{q}. "
                + quote_advice(raw, q, self._escape)
            )
        if not self._fits(row):
            if not any(map(str.strip, row)):
                return None
            advice = f" {quote_advice(raw, q, self._escape)}" if q and q in raw else ""
            return (
                f"The row has {len(row)} field{'s' * (len(row) > 1)} parted by "
                f"{self.header.separator!r}, but the columns are {shown(list(names))}. "
                f"{TITLE_ADVICE} If something else parts the fields, pass separator=.{advice}"
            )
        if not (
            any(row) or self._keeps_empty_rows or (q and raw.rstrip("\r\n") == self._empty_record)
        ):
            return None
        cells = [None if cell in self._nulls else cell for cell in row] if self._nulls else row
        if self._unguards and "'" in raw:
            cells = [cell and unguarded(cell) for cell in cells]
        record: dict[Any, Any] = dict(zip(names, cells, strict=False))
        for name, cell_type in self.types.items():
            try:
                record[name] = cell_type.parse(record[name])
            except CELL_ERRORS as error:
                return cell_type.complaint(name, record[name], error)
        return record


def _with_nulls(cells: pa.Array, markers: frozenset[str]) -> pa.Array:
    texts = pa.array([each.encode(errors="surrogatepass") for each in markers], pa.binary())
    is_null = pc.is_in(cells.view(pa.binary()), texts)
    if not is_null.true_count:
        return cells
    # Taking them leaves a null with no bytes, which is how numbers are parsed as missing.
    return cells.take(pa.array(np.arange(len(cells)), mask=is_null.to_numpy(zero_copy_only=False)))


def _typed(cell_type: CellType, cells: Column) -> Column:
    """A column's values. Raises `CELL_ERRORS`."""
    if not isinstance(cells, list) and len(cells):
        if cell_type.kind is date:  # Few days are distinct.
            days = pc.dictionary_encode(cells)
            return pa.array(cell_type.parse_all(as_list(days.dictionary)), pa.date32()).take(
                days.indices
            )
        if cell_type.is_plain_number:
            numbers, is_odd = parse_numbers(cells, cell_type.kind)
            if not np.diff(offsets_of(cells))[is_odd].any():  # An empty cell is None.
                return pa.array(numbers, mask=is_odd if is_odd.any() else None)
    return cell_type.parse_all(as_list(cells))


class _CsvBatch(Batch):
    def __init__(self, parser: _Parser, reader: LineReader, chunk: Chunk) -> None:
        self._parser, self._reader, self._chunk = parser, reader, chunk
        self._text = reader.decode(chunk.data, chunk.offset)
        # A stray byte is then not valid UTF-8 either, so Arrow refuses the chunk.
        utf8 = chunk.data if reader.charset.is_utf8 else self._text.encode(errors="surrogatepass")
        self._columns = parser.columns(utf8) if len(utf8) > _WORTH_ARROW_BYTES else None

    def smaller_batches(self) -> Iterator["_CsvBatch"]:
        """The same records, in batches that make only so many Python objects."""
        if self._columns:
            yield self
            return
        records = self._parser.records(self._text)
        while parsed := list(islice(records, BATCH_RECORDS)):
            part = copy(self)
            part._parsed = parsed
            yield part

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())) if self._columns else self._parsed)

    def records(self) -> list[Any]:
        if not self._columns:
            return [record.copy() if type(record) is dict else record for _, record in self._parsed]
        names = self._parser.needed
        rows = zip(*(as_list(self._columns[name]) for name in names), strict=True)
        return list(map(dict, map(zip, repeat(names), rows)))

    def whole_record(self, index: int) -> Any:
        is_narrow = self._columns and len(self._parser.needed) < len(self._parser.header.names)
        return self._parsed[index][1].copy() if is_narrow else None

    def columns(self) -> dict[Any, Column] | None:
        return self._columns and {name: self._columns[name] for name in self._parser.needed}

    def bad_records(self) -> Mapping[int, BadRecord]:
        return {} if self._columns else bad_among([record for _, record in self._parsed])

    def place(self, index: int) -> str:
        if self._columns and len(self) == self._chunk.line_count:  # This spares a second parse.
            return self._reader.place(self._chunk, index)
        offset, _ = self._parsed[index]
        return self._reader.place(self._chunk, bisect_right(self._line_starts, offset))

    def arrow(self) -> pa.RecordBatch:
        names, types = self._parser.header.names, self._parser.types
        if not (columns := self._columns):
            good = [record for record in self.records() if type(record) is dict]
            columns = {name: [record[name] for record in good] for name in names}
        batch = record_batch(columns, self, self._reader.stats)
        # A column with no values here still has the type that it has in every other batch.
        for number, name in enumerate(names):
            kind: Any = types[name].kind if name in types else str
            if batch.column(number).type == pa.null() and kind in SIMPLE_TYPES:
                nulls = pa.nulls(batch.num_rows, SIMPLE_TYPES[kind])
                batch = batch.set_column(number, batch.schema.names[number], nulls)
        return batch

    @cached_property
    def _parsed(self) -> list[tuple[int, Any]]:
        return list(self._parser.records(self._text))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [start for start, _ in lines_in(self._text)][1:]
