"""Lines to JSON values, and rows to lines."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from howdah_engine.formats.base import (
    BadRecord,
    Batch,
    Column,
    ListBatch,
    OutputFormat,
    PartWriter,
    Sink,
)
from howdah_engine.formats.lines import Chunk, LineReader
from howdah_engine.formats.tables import Layout, rows_of
from howdah_engine.formats.text_reader import TextBatch
from howdah_engine.formats.writers import blaming, to_json

_BETWEEN_ROWS = "}, {"


def parse_lines(reader: LineReader, chunk: Chunk) -> Batch:
    lines = TextBatch(reader, chunk).lines()
    numbers = [number for number, line in enumerate(lines) if line and not line.isspace()]
    records = [_parse(lines[number]) for number in numbers]
    return ListBatch(records, lambda index: reader.place(chunk, numbers[index]), reader.stats)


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
