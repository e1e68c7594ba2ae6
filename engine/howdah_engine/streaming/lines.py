"""Cuts lines into fields and joins pairs into lines, many lines at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from howdah_engine.formats.lines.line_reader import LineEnds
from howdah_engine.kernels.arrays import Numbers, binary_array, binary_parts, cut_ranges, joined
from howdah_engine.streaming.config import LineLayout

# Keys and values are binary. A column of type `null` is absent, and is left out with its separator.
PairColumns = tuple[pa.Array, pa.Array]


@dataclass(frozen=True, slots=True)
class IndexedLines:
    """One or more lines. Row `i` is `data[starts[i]:ends[i]]`, and a line feed follows it."""

    data: bytes
    starts: Numbers
    ends: Numbers

    @classmethod
    def of_lines(cls, data: bytes) -> Self:
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")).astype(np.int32)
        starts = np.zeros_like(ends)
        np.add(ends[:-1], 1, out=starts[1:])
        return cls(data, starts, ends)

    @classmethod
    def of_column(cls, column: pa.Array) -> Self:
        data, offsets = binary_parts(joined(column, b"\n"))
        return cls(bytes(data), offsets[:-1], offsets[1:] - 1)

    def lines(self) -> pa.Array:
        """The rows with their line feeds. Nothing is copied."""
        return binary_array(self.data, np.append(self.starts, np.int32(len(self.data))))

    def cut(self, starts: Numbers, ends: Numbers) -> pa.Array:
        """One range of each row."""
        return cut_ranges(self.data, starts, ends)


class Separators:
    """Where a separator occurs in each row."""

    def __init__(self, rows: IndexedLines, separator: bytes) -> None:
        self._rows, self._width = rows, len(separator)
        data = np.frombuffer(rows.data, np.uint8)
        if len(separator) == 1:
            is_start = data == separator[0]
        else:  # `replace` knows that ":::" holds "::" only once.
            marked = rows.data.replace(separator, bytes([separator[0] ^ 1]) + separator[1:])
            is_start = data != np.frombuffer(marked, np.uint8)
        is_start[-1] = True  # The last line feed ends every search.
        self._places = places = np.flatnonzero(is_start).astype(np.int32)
        is_one_per_row = (
            len(places) == len(rows.starts) + 1
            and ((places[:-1] >= rows.starts) & (places[:-1] < rows.ends)).all()
        )
        self._firsts = (
            np.arange(len(rows.starts)) if is_one_per_row else places.searchsorted(rows.starts)
        )

    def field_end(self, field: int) -> Numbers:
        """Where each row's field ends, counting from 1. Without such a field, the row's end."""
        ends: Numbers = self._places.take(self._firsts + (field - 1), mode="clip")
        return np.minimum(ends, self._rows.ends, out=ends)

    def field_start(self, field: int) -> Numbers:
        """Where each row's field starts. Without such a field, past the row's end."""
        return self._rows.starts if field == 1 else self.field_end(field - 1) + self._width


def with_line_feeds(data: bytes, ends: LineEnds) -> bytes:
    """One or more whole lines, each ending in a line feed, whatever ended them before."""
    if ends.custom or b"\r" in data:
        return b"\n".join([*ends.split(data), b""])
    return data if data.endswith(b"\n") else data + b"\n"


def split_pairs(
    rows: IndexedLines, layout: LineLayout, preferred: LineLayout | None = None
) -> PairColumns:
    """A row that has enough of the `preferred` layout's separators is cut by that one."""
    if layout.key_only:
        return rows.cut(rows.starts, rows.ends), pa.nulls(len(rows.starts))
    key_ends = Separators(rows, layout.separator).field_end(layout.key_fields)
    value_starts = key_ends + len(layout.separator)
    if preferred:
        others = Separators(rows, preferred.separator).field_end(preferred.key_fields)
        key_ends = np.where(others < rows.ends, others, key_ends)
        value_starts = np.where(others < rows.ends, others + len(preferred.separator), value_starts)
    return rows.cut(rows.starts, key_ends), rows.cut(np.minimum(value_starts, rows.ends), rows.ends)


def split_keys(rows: IndexedLines, layout: LineLayout) -> pa.Array | None:
    """Each row's key, unless some row lacks the separator that a line in `layout` has."""
    if layout.key_only:
        return rows.cut(rows.starts, rows.ends)
    key_ends = Separators(rows, layout.separator).field_end(layout.key_fields)
    return None if (key_ends == rows.ends).any() else rows.cut(rows.starts, key_ends)


def pair_lines(keys: pa.Array, values: pa.Array, layout: LineLayout) -> pa.Array:
    """Each pair as a line, with its line feed. Keys and values are not both absent."""
    columns = [keys] if layout.key_only else [keys, values]
    present = [column for column in columns if column.type != pa.null()]
    present[1:1] = [layout.separator] * (len(present) - 1)
    return joined(*present, b"\n")


def join_pairs(keys: pa.Array, values: pa.Array, layout: LineLayout) -> memoryview:
    if keys.type == values.type == pa.null():
        return memoryview(b"")
    return binary_parts(pair_lines(keys, values, layout))[0]


def as_columns(pairs: Iterable[tuple[bytes, bytes]]) -> PairColumns:
    keys, values = zip(*pairs, strict=True)
    return pa.array(keys, pa.binary()), pa.array(values, pa.binary())
