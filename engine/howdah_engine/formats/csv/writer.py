"""Writes rows as CSV. Every row, and every cell's text, is read back unchanged."""

import codecs
import csv
import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice, repeat
from operator import is_not
from types import NoneType, SimpleNamespace
from typing import IO, Any

import numpy as np

from howdah_engine.formats.arrow.schemas import check_column_count
from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.csv.escapes import Escapes
from howdah_engine.formats.csv.formulas import guarded, guarded_once, may_hold_formulas, unguarded
from howdah_engine.formats.csv.header import SEPARATORS
from howdah_engine.formats.csv.options import CsvOptions
from howdah_engine.formats.csv.quoting import Quoting, dialect_of
from howdah_engine.formats.errors import convert_or_blame, shown
from howdah_engine.formats.lines.line_reader import MAX_RECORD_BYTES
from howdah_engine.formats.tables.format import Layout, Row, rows_of
from howdah_engine.formats.text.values import scalar_text
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Columns

_SEPARATORS = frozenset(SEPARATORS)
_READ_BACK_BYTES = 256 << 10


class CsvLayout(Layout):
    """The columns are those of `columns=`, or else the records' fields as they first appear."""

    format: CsvOptions

    def __init__(self, format: CsvOptions, can_rewrite: bool) -> None:
        self.format, self._can_rewrite = format, can_rewrite
        self.names: tuple[Any, ...] = format.columns or ()
        self._has_rows = False

    def observe(self, keys: Column, values: Column) -> None:
        convert_or_blame(self.format, lambda *pairs: self._widen(rows_of(*pairs)), keys, values)

    def writer(self, sink: Sink) -> PartWriter:
        return _CsvWriter(self, sink)

    def admit(self, rows: list[Row]) -> None:
        """Give a column to each field of rows that are about to be written."""
        self._widen(rows)
        self._has_rows = True

    def columns(self) -> Columns | None:
        if self.format.columns or not self.names:
            return None
        return Columns(written=ascii(self.names).encode(), needed=pickle.dumps(self.names))

    def merge(self, tasks: Sequence[Columns]) -> None:
        names = chain.from_iterable(pickle.loads(each.needed) for each in tasks)
        self.names = tuple(dict.fromkeys(names))

    def read_back(self, part: IO[bytes], before: Columns) -> Iterator[tuple[Column, Column]]:
        format, names = self.format, pickle.loads(before.needed)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        text = io.TextIOWrapper(part, format.charset.encoding, format.charset.errors, newline="")
        quoting = Quoting(
            format.written_separator, format.quote_character, False, 1, 1, format.escape
        )
        lines = csv.reader(_unescaped(text, quoting) if format.escape else text, quoting.dialect)
        guards_again = format.guard_formulas and not format.keeps_apostrophes
        rows, start = [], 0
        for cells in islice(lines, int(format.header), None):
            plain: Iterable[str | None] = map(unguarded, cells) if guards_again else cells
            if format.nulls:
                plain = [None if cell == format.nulls[0] else cell for cell in plain]
            rows.append(dict(zip(names, plain, strict=False)))  # Early rows lack later columns.
            if part.tell() - start >= _READ_BACK_BYTES:
                yield [None] * len(rows), rows
                rows, start = [], part.tell()
        if rows:
            yield [None] * len(rows), rows

    def _widen(self, rows: list[Row]) -> None:
        if not (extra := set(chain.from_iterable(rows)).difference(self.names)):
            return
        if self.format.columns or (self._has_rows and not self._can_rewrite):
            raise ValueError(
                f"its field {min(map(repr, extra))} is not among the columns "
                f"{shown(list(self.names))}. Name them all: Csv(columns=[...])"
            )
        check_column_count(len(self.names) + len(extra))
        self.names = tuple(dict.fromkeys(chain(self.names, *rows)))
        self.is_outgrown |= self._has_rows


def _unescaped(lines: Iterable[str], quoting: Quoting) -> Iterator[str]:
    record: list[str] = []
    for line in lines:
        record.append(line)
        if not quoting.ends_in_quotes(line.encode(errors="surrogatepass"), len(record) > 1):
            yield quoting.unescaped("".join(record))
            record = []


class _CsvWriter(PartWriter):
    def __init__(self, layout: CsvLayout, sink: Sink) -> None:
        self._layout, self._format, self._sink = layout, layout.format, sink
        charset = self._format.charset
        self._encoder = codecs.getincrementalencoder(charset.encoding)(charset.errors)
        self._needs_header = self._format.header
        self._guarded_cells = 0

    def write(self, keys: Column, values: Column) -> None:
        self._sink(convert_or_blame(self._format, self._encode, keys, values))
        self._needs_header = False

    def close(self) -> None:
        header = self._text([], True) if self._needs_header else ""
        self._sink(self._encoder.encode(header, final=True))

    def counters(self) -> dict[str, int]:
        return {Counter.GUARDED_CELLS.value: self._guarded_cells} if self._guarded_cells else {}

    def _encode(self, keys: list[Any], values: list[Any]) -> bytes:
        rows = rows_of(keys, values)
        self._layout.admit(rows)
        if not (names := self._layout.names):
            raise ValueError("it has no fields")
        columns = [self._cells(list(map(dict.get, rows, repeat(name)))) for name in names]
        return self._encoder.encode(self._text(columns, self._needs_header))

    def _cells(self, column: list[Any]) -> Sequence[Any]:
        if nulls := self._format.nulls:
            cells = [None if value is None else self._cell(value) for value in column]
            if taken := set(filter(None, nulls)).intersection(cells):
                raise ValueError(f"its cell {min(taken)!r} would be read as None, by nulls=")
            return [nulls[0] if cell is None else cell for cell in cells]
        as_they_are = {str, int, bool, NoneType} | (
            {float} if self._format.decimal == "." else set()
        )
        return column if set(map(type, column)) <= as_they_are else list(map(self._cell, column))

    def _cell(self, value: Any) -> str:
        text = scalar_text(value, self._format.charset.line_encoding)
        is_fraction = isinstance(value, float | Decimal | np.floating)
        return text.replace(".", self._format.decimal) if is_fraction else text

    def _text(self, columns: Sequence[Sequence[Any]], with_header: bool) -> str:
        text = self._lines(self._layout.names, columns, with_header)
        if self._format.guard_formulas and may_hold_formulas(text):
            guard = guarded_once if self._format.keeps_apostrophes else guarded
            names = list(map(guarded, self._layout.names))
            safe_columns = [list(map(guard, column)) for column in columns]
            changed = sum(map(is_not, chain(*columns), chain(*safe_columns)))
            changed += with_header * sum(map(is_not, self._layout.names, names))
            if changed:
                self._guarded_cells += changed
                return self._lines(names, safe_columns, with_header)
        return text

    def _lines(
        self, names: Sequence[Any], columns: Sequence[Sequence[Any]], with_header: bool
    ) -> str:
        rows = zip(*columns, strict=True)
        separator, quote = self._format.written_separator, self._format.quote_character
        if not quote:
            return "".join(map(self._unquoted_line, chain([names] * with_header, rows)))
        # Told to end lines with LF, `csv` before Python 3.13 leaves a CR in a field unquoted.
        lines: list[str] = []
        file, dialect = SimpleNamespace(write=lines.append), dialect_of(separator, quote)
        csv.writer(file, dialect, quoting=csv.QUOTE_ALL).writerow(names)
        csv.writer(file, dialect).writerows(chain([names], rows))
        quoted, header, *lines = lines
        if self._format.header and len(names) > 1 and header in lines:
            # Quotes tell such a row from the header of a second part that is joined to this one.
            lines = [quoted if line == header else line for line in lines]
        lines[:0] = [header] * with_header
        filler = f"{separator} \r\n"
        if len(names) == 1 or not all(map(str.lstrip, lines, repeat(filler))):
            lines = [self._quote_if_ambiguous(line[:-2], filler) for line in lines]
        text = "\n".join(map(str.removesuffix, lines, repeat("\r\n"))) + "\n"
        escape = self._format.escape
        return Escapes(separator, quote, escape).add(text) if escape else text

    def _quote_if_ambiguous(self, line: str, filler: str) -> str:
        """Quotes tell a record from an empty row, and a lone cell from a row of several."""
        quote = self._format.quote_character
        if len(self._layout.names) == 1 and quote not in line and not _SEPARATORS.isdisjoint(line):
            return f"{quote}{line}{quote}"
        if line.lstrip(filler):
            return line
        first, separator, rest = line.partition(self._format.written_separator)
        return f"{quote}{first}{quote}{separator}{rest}"

    def _unquoted_line(self, row: Sequence[Any]) -> str:
        separator = self._format.written_separator
        cells = ["" if cell is None else str(cell) for cell in row]
        if escape := self._format.escape:
            cells = [
                cell
                if cell in self._format.nulls[:1]
                else cell.replace(escape, 2 * escape).replace(separator, escape + separator)
                for cell in cells
            ]
        line = separator.join(cells)
        if (not escape and line.count(separator) >= len(row)) or "\n" in line or "\r" in line:
            raise ValueError(f"a cell holds {separator!r} or a line end, which quote=None forbids")
        if not line.strip(f"{separator} "):
            raise ValueError("its cells are all blank, and with quote=None that reads as no record")
        return line + "\n"
