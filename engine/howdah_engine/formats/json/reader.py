"""Parses lines as JSON values: with Arrow for a `@batch` mapper, where that changes no value."""

import json
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from pydantic_core import from_json

from howdah_engine.formats.arrow.casting import conform, leaves
from howdah_engine.formats.arrow.escape import may_hold_escapes
from howdah_engine.formats.arrow.inference import to_array
from howdah_engine.formats.base import BadRecord, Batch, Lines, bad_among
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.json.numbers import number_types, with_doubles
from howdah_engine.formats.lines.batch import TextBatch
from howdah_engine.formats.lines.line_reader import Chunk, LineReader
from howdah_engine.formats.reading.batches import records_to_arrow

_SAMPLE_LINES = 100
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<![^\\]\\u[dD][89abAB]..\\u..))"
)


def read_batches(reader: LineReader, batch_bytes: int, floats: Set[str] | None) -> Iterator[Batch]:
    """`floats` are the float fields (see `numbers`), or None if no plan has sampled the input."""
    schema = None
    for chunk in reader.chunks(batch_bytes):
        if batch := _JsonBatch(reader, chunk, schema, floats):
            yield batch
            schema = batch.schema


class _JsonBatch(Batch):
    """For a `@batch` mapper, Arrow parses the lines if they fit the schema of those before them."""

    def __init__(
        self, reader: LineReader, chunk: Chunk, schema: "pa.Schema | None", floats: Set[str] | None
    ) -> None:
        self.schema = schema
        self._reader, self._chunk, self._floats = reader, chunk, floats
        self._table = self._fitted_to(schema)
        self._unclaimed: list[Any] | None = None

    def __len__(self) -> int:
        return self._chunk.line_count if self._are_objects else len(self._lines)

    def expect_arrow(self) -> None:
        if not self.schema and len(self) > 2 * _SAMPLE_LINES:
            # What is wrong with the sample is told when all the lines are parsed.
            with suppress(TypeError, ValueError, RecursionError):
                kind = to_array(list(map(from_json, self._lines[:_SAMPLE_LINES]))).type
                kind = with_doubles(kind, self._floats or set())
                self._table = self._fitted_to(pa.schema(kind) if pa.types.is_struct(kind) else None)

    def records(self) -> list[Any]:
        records, self._unclaimed = self._unclaimed, None
        return records or self._parse()

    def bad_records(self) -> Mapping[int, BadRecord]:
        return self._bad

    def may_hold_surrogates(self) -> bool:
        data = self._chunk.data
        if not self._reader.charset.is_utf8:
            return True
        if b"\\u" in data and _LONE_SURROGATE.search(data):
            return True
        return not data.isascii() and data.decode(errors="ignore").encode() != data

    def columns(self) -> Lines | None:
        if not isinstance(lines := self._text.columns(), Lines):
            return None
        kept = slice(None) if self._are_objects else self._line_numbers
        return Lines(lines.data, lines.starts[kept], lines.ends[kept], parse_line)

    def place(self, index: int) -> str:
        return self._reader.place(self._chunk, self._line_numbers[index])

    def arrow(self) -> "pa.Array | pa.RecordBatch":
        table = self._table or self._with_floats(records_to_arrow(self, self._reader.stats))
        self.schema = table.schema if isinstance(table, pa.RecordBatch) else None
        return table

    def _fitted_to(self, schema: "pa.Schema | None") -> "pa.RecordBatch | None":
        data, is_utf8 = self._chunk.data, self._reader.charset.is_utf8
        if not schema or (may_hold_escapes(data) if is_utf8 else not data.isascii()):
            return None
        table = _parse_with_arrow(self._chunk, schema)  # It refuses bytes that are not UTF-8.
        doubles = leaves(table.to_struct_array(), "double") if table else ()
        return None if any(starmap(self._may_be_changed, doubles)) else table

    def _may_be_changed(self, path: str, doubles: pa.Array) -> bool:
        """Whether Arrow may have read an integer as a double that it should not be."""
        numbers = doubles.to_numpy(zero_copy_only=False)
        if self._floats is not None and path not in self._floats:
            return bool((numbers == np.floor(numbers)).any())
        # Arrow rounds an integer of over 53 bits, and makes the integer -0 into -0.0.
        return bool((np.abs(numbers) >= 2**53).any() or np.signbit(numbers[numbers == 0]).any())

    def _with_floats(self, table: "pa.Array | pa.RecordBatch") -> "pa.Array | pa.RecordBatch":
        if (floats := self._floats) is None:
            return table
        has_columns = isinstance(table, pa.RecordBatch)
        array = table.to_struct_array() if has_columns else table
        try:
            if not floats >= {path for path, _ in leaves(array, "double")}:
                for path, kinds in number_types(self.records()):
                    if len(kinds) > 1 and path not in floats:
                        raise ValueError(
                            f"{path!r} mixes whole numbers with fractions, which the job's sample "
                            f"of its input did not show. Pass JsonLines(floats=[{path!r}])"
                        )
            array = conform(array, with_doubles(array.type, floats))
        except ValueError as error:
            raise BadInput(
                f"The numbers from {self.place(0)} on do not fit the types that a @batch mapper "
                f"gets in other batches: {error}. Or use a mapper without @batch."
            ) from None
        return pa.RecordBatch.from_struct_array(array) if has_columns else array

    def _parse(self) -> list[Any]:
        try:
            return list(map(from_json, self._lines))
        except (ValueError, TypeError):
            return list(map(parse_line, self._lines))

    @cached_property
    def _bad(self) -> Mapping[int, BadRecord]:
        self._unclaimed = None if self._table else self._parse()
        return bad_among(self._unclaimed or [])

    @cached_property
    def _text(self) -> TextBatch:
        return TextBatch(self._reader, self._chunk)

    @cached_property
    def _lines(self) -> list[str]:
        lines = self._text.records()
        return lines if self._are_objects else list(filter(str.strip, lines))

    @cached_property
    def _are_objects(self) -> bool:
        """Whether each line starts with a brace, so that none is blank."""
        view = np.frombuffer(self._chunk.data, np.uint8)
        starts = np.append(0, np.flatnonzero(view[:-1] == ord("\n")) + 1)
        return len(starts) == self._chunk.line_count and bool((view[starts] == ord("{")).all())

    @cached_property
    def _line_numbers(self) -> list[int]:
        return [number for number, line in enumerate(self._text.records()) if line.strip()]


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
    return batch


def parse_line(line: str) -> Any:
    try:
        return from_json(line)
    except (ValueError, TypeError):
        pass  # The standard parser is slower, but takes lone surrogates and deep nesting.
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        if fault := _common_fault(line, error):
            return BadRecord(line, f"The line is not JSON: {fault}.")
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


def _common_fault(line: str, error: json.JSONDecodeError) -> str:
    """What laxer parsers let pass. Python's versions point at such a comma, or just after it."""
    before, rest = line[: error.pos].rstrip(), line[error.pos :]
    is_extra = error.msg == "Extra data"
    if is_extra and rest.startswith(("{", "[")):
        return (
            f"a second value starts at column {error.colno}. Put each on a line of its own, as "
            "`jq -c .` does"
        )
    if re.match(r",\s*\Z" if is_extra else r",\s*[\]}]", rest):
        return f"it has a trailing comma at column {error.colno}. Remove that"
    if before.endswith(",") and rest.startswith(("]", "}")):
        return f"it has a trailing comma at column {len(before)}. Remove that"
    return ""
