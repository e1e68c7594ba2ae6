"""Lines to JSON values, and rows to lines."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.json
from pydantic_core import from_json

from howdah_engine.formats.base import (
    BadRecord,
    Batch,
    Column,
    OutputFormat,
    PartWriter,
    Sink,
    bad_among,
)
from howdah_engine.formats.batches import records_to_arrow
from howdah_engine.formats.lines import Chunk, LineReader
from howdah_engine.formats.tables import Layout, rows_of
from howdah_engine.formats.text_reader import TextBatch
from howdah_engine.formats.writers import blaming, to_json

_BETWEEN_ROWS = "}, {"


def read_batches(reader: LineReader, batch_bytes: int) -> Iterator[Batch]:
    schema = None
    for chunk in reader.chunks(batch_bytes):
        if batch := _JsonBatch(reader, chunk, schema):
            yield batch
            schema = batch.schema


class _JsonBatch(Batch):
    """Once a `@batch` mapper has had one batch, Arrow parses those that fit its schema."""

    def __init__(self, reader: LineReader, chunk: Chunk, schema: "pa.Schema | None") -> None:
        self.schema = schema
        self._reader, self._chunk, self._text = reader, chunk, TextBatch(reader, chunk)
        self._table = _parse_with_arrow(chunk, schema) if schema and self._text.is_plain else None
        self._unclaimed = None if self._table else self._parse()
        self._bad = bad_among(self._unclaimed or [])

    def __len__(self) -> int:
        return len(self._table or self._lines)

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

    def _parse(self) -> list[Any]:
        try:
            return list(map(from_json, self._lines))
        except (ValueError, TypeError):
            return list(map(_parse, self._lines))

    @cached_property
    def _lines(self) -> list[str]:
        return list(filter(str.strip, self._text.lines()))

    @cached_property
    def _line_numbers(self) -> list[int]:
        return [number for number, line in enumerate(self._text.lines()) if line.strip()]


def _parse_with_arrow(chunk: Chunk, schema: pa.Schema) -> "pa.RecordBatch | None":
    # Arrow ignores line ends. If braces open and close each line, no object can span two.
    between = b"}\r\n{" if b"\r" in chunk.data else b"}\n{"
    if chunk.data.count(between) != chunk.line_count - 1 or not chunk.data.startswith(b"{"):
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
    return table.combine_chunks().to_batches()[0] if len(table) == chunk.line_count else None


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
    format: OutputFormat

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
