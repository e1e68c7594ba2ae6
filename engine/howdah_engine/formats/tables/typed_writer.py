"""Writes rows under one schema, in a format whose files state their types.

Without `schema=`, the schema widens with each record. A file's schema is fixed by its first row
group, so rows that need a wider one go to a scratch file, and the part is then written again.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.formats.arrow import mixed
from howdah_engine.formats.arrow.casting import conform, items_of, numbers_of, struct_of, unwrap
from howdah_engine.formats.arrow.inference import NO_HINT, SIMPLE_TYPES, array_of
from howdah_engine.formats.arrow.schemas import Misfit, family, field_in, settle, widen
from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.errors import UnwritableRecord, convert_or_blame
from howdah_engine.formats.tables.format import InputType, Layout, Row, rows_of
from howdah_engine.formats.tables.typed_format import TypedFormat
from howdah_engine.formats.tables.typed_reader import FULL_SCHEMA
from howdah_engine.kernels.arrays import Numbers, starts_from
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.messages import Columns

ROW_GROUP_BYTES = 16 << 20
_VALUE_BYTES = 8
_ADVICE = "Make its values of one kind, or give every column its type with {}(schema=...)"


class TableWriter:
    """Writes one file, a group of rows at a time."""

    def write(self, table: pa.Table) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class TypedLayout(Layout):
    """Rows are struct arrays here. `arrow.schemas` explains needed and written types."""

    def __init__(
        self, format: TypedFormat, folder: Path | None, input_type: InputType | None
    ) -> None:
        self.format, self._name = format, type(format).__name__
        self._mixed_advice = _ADVICE.format(self._name)
        self._scratch_folder, self._input_type = folder, input_type
        self._declared = _declared(format.schema)
        self._needed = pa.null() if self._declared is None else pa.struct(self._declared)
        self._known: list[pa.DataType] = []  # These give a type to a column that has only None.
        self._is_merged = False
        self._mixes = format.takes_json and self._declared is None
        self._widen = mixed.widen if self._mixes else widen
        self._conform = mixed.conform if self._mixes else conform
        self._overflow: list[IO[bytes]] = []

    def open(self, sink: Sink, schema: pa.Schema, row_bytes: float) -> TableWriter:
        """It and its writer raise `Misfit` for what the format cannot hold."""
        raise NotImplementedError

    def stored_rows(self, part: IO[bytes]) -> Iterator[pa.RecordBatch]:
        """What a writer wrote."""
        raise NotImplementedError

    @property
    def schema(self) -> pa.Schema:
        if self._declared is not None:
            return self._declared
        settled = reduce(settle, self._known or [NO_HINT], self._needed)
        return pa.schema(mixed.unmarked(settled) if self._mixes else settled)

    def observe(self, keys: Column, values: Column) -> None:
        self.convert(keys, values)

    def writer(self, sink: Sink) -> PartWriter:
        return _TypedWriter(self, sink)

    def columns(self) -> Columns | None:
        if self._declared is not None or self._needed == pa.null():
            return None
        needed = pa.schema(self._needed).serialize()
        return Columns(written=bytes(self.schema.serialize()), needed=bytes(needed))

    def merge(self, tasks: Sequence[Columns]) -> None:
        try:
            self._needed = reduce(self._widen, (_unpacked(each.needed) for each in tasks))
        except ValueError as error:
            raise UnwritableRecord(
                f"The tasks' rows do not fit one {self._name} schema: {error}. "
                f"{self._mixed_advice}."
            ) from None
        self._known = [_unpacked(each.written) for each in tasks]
        self._is_merged = True

    def read_back(self, part: IO[bytes], before: Columns) -> Iterator[tuple[Column, Column]]:
        for file in (part, *self._overflow):
            with file:
                for batch in self.stored_rows(file):
                    yield pa.nulls(len(batch)), batch.to_struct_array()

    def overflow(self) -> Sink:
        """Where the rows go that have outgrown their part's schema."""
        if not (folder := self._scratch_folder):
            raise UnwritableRecord(
                f"These rows need a wider schema than the first. {self._mixed_advice}."
            )
        self.is_outgrown = True
        with on_local_disk(folder):
            self._overflow.append(file := tempfile.TemporaryFile(dir=folder))  # noqa: SIM115

        def write(data: Any) -> None:
            with on_local_disk(folder):
                file.write(data)
                file.flush()

        return write

    def convert(self, keys: Column, values: Column) -> pa.Array:
        """Records as rows of the needed type, which is widened for them."""
        if isinstance(values, pa.StructArray):
            try:
                return values if self._is_merged else self._fit(values)
            except ValueError as error:
                raise self.unwritable(error) from None
        if isinstance(keys, pa.Array) and isinstance(values, pa.Array):
            named = {"value": values} if keys.type == pa.null() else {"key": keys, "value": values}
            if all(self._agrees_with_hint(name, column) for name, column in named.items()):
                with suppress(ValueError):  # The conversion by rows finds the record to blame.
                    return self._fit(pa.StructArray.from_arrays(list(named.values()), list(named)))
        return convert_or_blame(self.format, self._convert_rows, keys, values)

    def tables(self, batches: list[pa.Array], schema: pa.Schema) -> Iterator[pa.Table]:
        """Rows that were converted before the type last widened, with the columns of `schema`."""
        kind = pa.struct(schema)
        if self._is_merged:
            rows = [self._conform(_select(each, kind), kind) for each in batches]
        else:
            rows = [_select(self._conform(each, self._needed), kind) for each in batches]
        with suppress(pa.ArrowInvalid):  # Dictionaries may be too large for one index.
            rows = [pa.concat_arrays(rows)]
        for each in rows:
            yield pa.Table.from_arrays(conform(each, kind).flatten(), schema=schema)

    @cached_property
    def _hint(self) -> pa.DataType:
        if self._declared is not None:
            return self._needed
        self._known = [self._input_type() if self._input_type else NO_HINT]
        return self._known[0]

    def _agrees_with_hint(self, name: str, column: pa.Array) -> bool:
        """Whether the same values as a list would get the same type."""
        return (field := field_in(self._hint, name)) is None or field == pa.field(name, column.type)

    def _convert_rows(self, keys: list[Any], values: list[Any]) -> pa.Array:
        rows = rows_of(keys, values)
        try:
            if self._mixes:
                # A table needs a column, also for rows that are all `{}`.
                has_fields = any(rows) or self._needed.num_fields
                rows = rows if has_fields else [{"value": None}] * len(rows)
                return self._fit(mixed.array_of(rows, self._hint))
            try:
                array = array_of(rows, self._hint)
            except TypeError:  # A column's name is no string, as with Csv(header=False).
                array = array_of(list(map(_named, rows)), self._hint)
            return self._fit(array)
        except Misfit as error:
            raise ValueError(f"{error}. {self._advice}") from None

    def _fit(self, rows: pa.Array) -> pa.Array:
        needed = (
            self._needed if self._declared is not None else self._widen(self._needed, rows.type)
        )
        if not needed.num_fields:
            raise ValueError("it has no fields")
        rows, self._needed = self._conform(rows, needed), needed
        return rows

    @property
    def _advice(self) -> str:
        return (
            self._mixed_advice if self._declared is None else "Convert the value, or change schema="
        )

    def unwritable(self, error: Exception) -> UnwritableRecord:
        reason = str(error).rstrip(". ")
        return UnwritableRecord(f"{self._name} cannot write these rows: {reason}. {self._advice}.")


class _TypedWriter(PartWriter):
    def __init__(self, layout: TypedLayout, sink: Sink) -> None:
        self._layout, self._sink = layout, sink
        self._file: TableWriter | None = None
        self._schema: pa.Schema = None
        self._pending: list[pa.Array] = []
        self._pending_bytes = 0

    def write(self, keys: Column, values: Column) -> None:
        rows = self._layout.convert(keys, values)
        # Row groups end by the rows' own sizes, and so not by how the rows arrived.
        totals, start = starts_from(_row_bytes(rows)), 0
        while start < len(rows):
            room = ROW_GROUP_BYTES - self._pending_bytes
            end = min(len(rows), int(np.searchsorted(totals, totals[start] + room)))
            self._pending.append(rows[start:end])
            self._pending_bytes += int(totals[end] - totals[start])
            if self._pending_bytes >= ROW_GROUP_BYTES:
                self._write_group()
            start = end

    def close(self) -> None:
        self._write_group().close()

    def _write_group(self) -> TableWriter:
        schema, pending = self._stored_schema(), self._pending
        row_bytes = max(1, self._pending_bytes) / max(1, sum(map(len, pending)))
        self._pending, self._pending_bytes = [], 0
        try:
            if self._file is None:
                self._file = self._layout.open(self._sink, schema, row_bytes)
            elif schema != self._schema:
                self._file.close()
                self._file = self._layout.open(self._layout.overflow(), schema, row_bytes)
            self._schema = schema
            for table in self._layout.tables(pending, schema) if pending else ():
                self._file.write(table)
        except (Misfit, pa.ArrowNotImplementedError) as error:
            raise self._layout.unwritable(error) from None
        return self._file

    def _stored_schema(self) -> pa.Schema:
        schema = self._layout.schema
        # As in Hive, a column that names folders is left out, unless the rows have no other.
        stored = [field for field in schema if field.name not in self._layout.format.partition_by]
        if 0 < len(stored) < len(schema):
            full = {FULL_SCHEMA: schema.serialize().hex()}
            return pa.schema(stored, {**(schema.metadata or {}), **full})
        return schema


def _unpacked(data: bytes) -> pa.DataType:
    return pa.struct(pa.ipc.read_schema(pa.py_buffer(data)))


def _declared(schema: Any) -> "pa.Schema | None":
    if isinstance(schema, Mapping):
        return pa.schema({name: SIMPLE_TYPES.get(kind, kind) for name, kind in schema.items()})
    return schema


def _select(rows: pa.StructArray, kind: pa.DataType) -> pa.StructArray:
    """Leaves out the columns that only folders hold."""
    fields = [field for field in rows.type if field_in(kind, field.name) is not None]
    return struct_of([rows.field(field.name) for field in fields], fields, rows.is_null())


def _named(row: Row) -> Row:
    if len(named := {str(name): value for name, value in row.items()}) < len(row):
        raise ValueError("two of its fields have the same name as text")
    return named


def _row_bytes(array: pa.Array) -> Numbers:
    """Roughly what each row takes. It stays the same when the array's type widens."""
    valid = numbers_of(array.is_valid())
    if pa.types.is_dictionary(array.type) and len(array.dictionary):
        return valid * _row_bytes(array.dictionary)[numbers_of(array.indices)]
    array, sizes = unwrap(array), valid * _VALUE_BYTES
    match family(array.type):
        case "text" | "bytes":
            sizes += numbers_of(pc.binary_length(array.cast(pa.large_binary())))
        case "struct" | "tuple":
            sizes += sum(map(_row_bytes, array.flatten()))
        case "list" | "map":
            counts, items = items_of(array)
            sizes += np.diff(starts_from(_row_bytes(items))[starts_from(counts)])
    return sizes
