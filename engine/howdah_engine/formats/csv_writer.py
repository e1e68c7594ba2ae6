"""Writes rows as CSV. Cells are written as they are, so that they read back unchanged."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, repeat
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np

from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.csv import Csv
from howdah_engine.formats.errors import shown
from howdah_engine.formats.tables import Layout, rows_of
from howdah_engine.formats.text_writer import scalar_text
from howdah_engine.formats.writers import blaming


class CsvLayout(Layout):
    """The columns are those of `columns=`, or else of the attempt's first record."""

    def __init__(self, format: Csv) -> None:
        self.format = format
        self.names: tuple[Any, ...] | None = format.columns

    def observe(self, keys: Column, values: Column) -> None:
        if self.names is None:
            [row] = blaming(self.format, rows_of, keys[:1], values[:1])
            self.names = tuple(row)

    def writer(self, sink: Sink) -> PartWriter:
        return _CsvWriter(self, sink)


class _CsvWriter(PartWriter):
    def __init__(self, layout: CsvLayout, sink: Sink) -> None:
        self._layout, self._format, self._sink = layout, layout.format, sink
        charset = self._format.charset
        self._encoder = codecs.getincrementalencoder(charset.encoding)(charset.errors)
        self._needs_header = self._format.header

    def write(self, keys: Column, values: Column) -> None:
        self._layout.observe(keys, values)
        self._sink(blaming(self._format, self._encode, keys, values))
        self._needs_header = False

    def close(self) -> None:
        header = self._text([self._names]) if self._needs_header else ""
        self._sink(self._encoder.encode(header, final=True))

    def claims(self) -> dict[str, str]:
        return {"The list of CSV columns": repr(list(self._names))}

    @property
    def _names(self) -> tuple[Any, ...]:
        return self._layout.names or ()

    def _encode(self, keys: list[Any], values: list[Any]) -> bytes:
        rows, names = rows_of(keys, values), self._names
        if not names:
            raise ValueError("it has no fields")
        if extra := set(chain.from_iterable(rows)).difference(names):
            raise ValueError(
                f"its field {min(map(repr, extra))} is not among the columns {shown(list(names))}. "
                "Name them all: Csv(columns=[...])"
            )
        columns = [self._cells(list(map(dict.get, rows, repeat(name)))) for name in names]
        header = [names] * self._needs_header
        return self._encoder.encode(self._text(chain(header, zip(*columns, strict=True))))

    def _cells(self, column: list[Any]) -> Sequence[Any]:
        as_they_are = {str, int, bool, NoneType} | (
            {float} if self._format.decimal == "." else set()
        )
        return column if set(map(type, column)) <= as_they_are else list(map(self._cell, column))

    def _cell(self, value: Any) -> str:
        text = scalar_text(value, self._format.charset.line_encoding)
        is_fraction = isinstance(value, float | Decimal | np.floating)
        return text.replace(".", self._format.decimal) if is_fraction else text

    def _text(self, rows: Iterable[Sequence[Any]]) -> str:
        # Told to end lines with LF, `csv` before Python 3.13 leaves a CR in a field unquoted.
        lines: list[str] = []
        file = SimpleNamespace(write=lines.append)
        csv.writer(file, delimiter=self._format.written_separator).writerows(rows)
        return "\n".join(map(str.removesuffix, lines, repeat("\r\n"))) + "\n"
