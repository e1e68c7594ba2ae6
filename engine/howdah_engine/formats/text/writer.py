"""Writes pairs as lines. Columns of one type are turned into text whole, and Arrow's stay Arrow."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.types import is_integer

from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.errors import convert_or_blame
from howdah_engine.formats.lines.decoding import Charset
from howdah_engine.formats.text.values import scalar_text
from howdah_engine.kernels.arrays import binary_parts, holds_bytes, holds_strings, joined


class TextWriter(PartWriter):
    def __init__(
        self, format: object, sink: Sink, charset: Charset, separator: str, line_end: str | None
    ) -> None:
        self._format, self._sink, self._charset = format, sink, charset
        self._separator, self._end = separator, line_end or "\n"
        self._has_own_end = line_end is not None
        self._encoder = codecs.getincrementalencoder(charset.encoding)(charset.errors)
        self._is_utf8 = codecs.lookup(charset.encoding).name == "utf-8"

    def write(self, keys: Column, values: Column) -> None:
        data: bytes | memoryview | None = self._join_arrays(keys, values)
        if data is None:
            data = convert_or_blame(self._format, self._encode, keys, values)
        self._sink(data)

    def close(self) -> None:
        self._sink(self._encoder.encode("", final=True))

    def _join_arrays(self, keys: Column, values: Column) -> memoryview | None:
        """The lines, if Arrow can make them and none holds a line end."""
        if isinstance(keys, list) or isinstance(values, list):
            return None
        columns = [column for column in (keys, values) if column.type != pa.null()]
        end = self._end.encode()
        if not (columns and self._is_utf8 and len(end) == 1 and all(map(_has_text, columns))):
            return None
        texts = (each.cast("string") if is_integer(each.type) else each for each in columns)
        cells = [column.cast("binary") for column in texts]
        cells[1:1] = [self._separator.encode()] * (len(cells) - 1)
        data, _ = binary_parts(joined(*cells, end))
        view = np.frombuffer(data, np.uint8)
        ends = end if self._has_own_end else b"\r\n"
        return data if sum(np.count_nonzero(view == byte) for byte in ends) == len(keys) else None

    def _encode(self, keys: list[Any], values: list[Any]) -> bytes:
        lines = self._lines(keys, values)
        text = self._end.join(lines) + self._end
        if len(self._end) > 1:
            intact = text.split(self._end)[:-1] == list(lines)
        else:
            intact = text.count(self._end) == len(lines)
        if not intact or (not self._has_own_end and "\r" in text):
            raise ValueError(
                "it holds a line end, so it would be read back as several. Use "
                "output_format=JsonLines(), which keeps line ends"
            )
        return self._encoder.encode(text)

    def _lines(self, keys: list[Any], values: list[Any]) -> Sequence[str]:
        columns = [(column, set(map(type, column))) for column in (keys, values)]
        columns = [(column, kinds) for column, kinds in columns if kinds != {NoneType}] or columns
        if any(NoneType in kinds for _, kinds in columns):
            pairs = zip(keys, values, strict=True)
            return [self._cell([part for part in pair if part is not None]) for pair in pairs]
        return self._joined([self._cells(column, kinds) for column, kinds in columns])

    def _cells(self, column: Sequence[Any], kinds: set[type]) -> Sequence[str]:
        if kinds == {str}:
            return column
        if kinds <= {int, float, bool, str}:
            with suppress(ValueError):  # An integer may have thousands of digits.
                return list(map(str, column))
        elif kinds <= {tuple, list} and len(set(map(len, column))) == 1 and column[0]:
            fields = zip(*column, strict=True)
            return self._joined([self._cells(field, set(map(type, field))) for field in fields])
        return list(map(self._cell, column))

    def _joined(self, columns: list[Sequence[str]]) -> Sequence[str]:
        if len(columns) == 1:
            return columns[0]
        return list(map(self._separator.join, zip(*columns, strict=True)))

    def _cell(self, value: Any) -> str:
        if isinstance(value, tuple | list):
            return self._separator.join(self._cells(value, set(map(type, value))))
        if isinstance(value, np.ndarray):
            return self._cell(list(value.flat) if value.dtype.kind in "mM" else value.tolist())
        return scalar_text(value, self._charset.line_encoding)


def _has_text(column: pa.Array) -> bool:
    return bool(holds_bytes(column) or holds_strings(column) or is_integer(column.type))
