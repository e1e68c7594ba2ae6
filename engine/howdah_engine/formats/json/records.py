"""Lines to JSON values, and rows to lines."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from pydantic_core import from_json

from howdah_engine.formats.arrow.escape import may_hold_escapes
from howdah_engine.formats.arrow.inference import to_array
from howdah_engine.formats.base import BadRecord, Batch, Column, PartWriter, Sink, bad_among
from howdah_engine.formats.errors import blaming
from howdah_engine.formats.lines.batch import TextBatch
from howdah_engine.formats.lines.line_reader import Chunk, LineReader
from howdah_engine.formats.reading.batches import records_to_arrow
from howdah_engine.formats.tables.format import Layout, TableFormat, rows_of
from howdah_engine.formats.text.values import to_json
from howdah_engine.formats.writing.format import OutputFormat

_BETWEEN_ROWS = "}, {"
_SAMPLE_LINES = 100


def read_batches(reader: LineReader, batch_bytes: int) -> Iterator[Batch]:
    schema = None
    for chunk in reader.chunks(batch_bytes):
        if batch := _JsonBatch(reader, chunk, schema):
            yield batch
            schema = batch.schema


class _JsonBatch(Batch):
    """For a `@batch` mapper, Arrow parses the lines if they fit the schema of those before them."""

    def __init__(self, reader: LineReader, chunk: Chunk, schema: "pa.Schema | None") -> None:
        self.schema = schema
        self._reader, self._chunk = reader, chunk
        self._table = self._fitted_to(schema)
        self._unclaimed: list[Any] | None = None

    def __len__(self) -> int:
        return len(self._table or self._lines)

    def expect_arrow(self) -> None:
        if not self.schema and len(self) > 2 * _SAMPLE_LINES:
            # What is wrong with the sample is told when all the lines are parsed.
            with suppress(TypeError, ValueError, RecursionError):
                kind = to_array(list(map(from_json, self._lines[:_SAMPLE_LINES]))).type
                self._table = self._fitted_to(pa.schema(kind) if pa.types.is_struct(kind) else None)

    def records(self) -> list[Any]:
        records, self._unclaimed = self._unclaimed, None
        return records or self._parse()

    def bad_records(self) -> Mapping[int, BadRecord]:
        return self._bad

    def place(self, index: int) -> str:
        return self._reader.place(self._chunk, self._line_numbers[index])

    def arrow(self) -> "pa.Array | pa.RecordBatch":
        table = self._table or records_to_arrow(self, self._reader.stats)
        self.schema = table.schema if isinstance(table, pa.RecordBatch) else None
        return table

    def _fitted_to(self, schema: "pa.Schema | None") -> "pa.RecordBatch | None":
        data, is_utf8 = self._chunk.data, self._reader.charset.is_utf8
        if schema and (not may_hold_escapes(data) if is_utf8 else data.isascii()):
            return _parse_with_arrow(self._chunk, schema)  # It refuses bytes that are not UTF-8.
        return None

    def _parse(self) -> list[Any]:
        try:
            return list(map(from_json, self._lines))
        except (ValueError, TypeError):
            return list(map(_parse, self._lines))

    @cached_property
    def _bad(self) -> Mapping[int, BadRecord]:
        self._unclaimed = None if self._table else self._parse()
        return bad_among(self._unclaimed or [])

    @cached_property
    def _text(self) -> TextBatch:
        return TextBatch(self._reader, self._chunk)

    @cached_property
    def _lines(self) -> list[str]:
        return list(filter(str.strip, self._text.lines()))

    @cached_property
    def _line_numbers(self) -> list[int]:
        return [number for number, line in enumerate(self._text.lines()) if line.strip()]


def _parse_with_arrow(chunk: Chunk, schema: pa.Schema) -> "pa.RecordBatch | None":
    # Arrow ignores line ends. If braces open and close each line, no object can span two.
    view = np.frombuffer(chunk.data, np.uint8)
    ends = np.flatnonzero(view[:-1] == ord("\n"))
    if not chunk.data.startswith(b"{") or len(ends) != chunk.line_count - 1:
        return None
    lasts = view[ends - 1 - (view[ends - 1] == ord("\r"))]
    if (lasts != ord("}")).any() or (view[ends + 1] != ord("{")).any():
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(chunk.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    if len(table) != chunk.line_count:
        return None
    [batch] = table.combine_chunks().to_batches()
    return None if any(map(_may_be_changed, batch.columns)) else batch


def _may_be_changed(array: pa.Array) -> bool:
    """Among floats, Arrow rounds an integer of over 53 bits, and makes the integer -0 into -0.0."""
    if pa.types.is_struct(array.type):
        return any(map(_may_be_changed, array.flatten()))
    if pa.types.is_list(array.type):
        return _may_be_changed(array.values)
    if not pa.types.is_floating(array.type):
        return False
    numbers = array.to_numpy(zero_copy_only=False)
    return bool((np.abs(numbers) >= 2**53).any() or np.signbit(numbers[numbers == 0]).any())


def _parse(line: str) -> Any:
    try:
        return from_json(line)
    except (ValueError, TypeError):
        pass  # The standard parser is slower, but takes lone surrogates and deep nesting.
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError:
        problem = "a number has too many digits"
    return BadRecord(
        line,
        f"The line is not JSON: {problem}. JsonLines needs one whole value on each line; for one "
        "document in each file, use WholeFile() and json.loads.",
    )


@dataclass
class JsonLayout(Layout):
    format: TableFormat

    def writer(self, sink: Sink) -> PartWriter:
        return _JsonWriter(self.format, sink)


@dataclass
class _JsonWriter(PartWriter):
    format: OutputFormat
    sink: Sink

    def write(self, keys: Column, values: Column) -> None:
        self.sink(blaming(self.format, _encode, keys, values))


def _encode(keys: list[Any], values: list[Any]) -> bytes:
    rows = rows_of(keys, values)
    # One call for all rows is three times as fast, and is right if only they are parted so.
    text = to_json(rows)[1:-1]
    if text.count(_BETWEEN_ROWS) == len(rows) - 1:
        text = text.replace(_BETWEEN_ROWS, "}\n{")
    else:
        text = "\n".join(map(to_json, rows))
    # A stray input byte becomes the JSON escape of its surrogate, and is read back as that.
    return (text + "\n").encode(errors="backslashreplace")
