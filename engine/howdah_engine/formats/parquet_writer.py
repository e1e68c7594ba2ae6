"""Writes rows as Parquet, under one schema.

Without `schema=`, the schema widens with each record until the first row group is written.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from howdah_engine.arrays import Numbers, starts_from
from howdah_engine.formats.base import Column, PartWriter, Sink
from howdah_engine.formats.columns import holds_bytes, holds_strings
from howdah_engine.formats.compression import SinkFile
from howdah_engine.formats.errors import UnwritableRecord
from howdah_engine.formats.inference import (
    SIMPLE_TYPES,
    check_lossless,
    to_columns,
    type_of,
    widen,
)
from howdah_engine.formats.parquet import Parquet
from howdah_engine.formats.parquet_reader import FULL_SCHEMA
from howdah_engine.formats.tables import Layout, rows_of
from howdah_engine.formats.writers import blaming

ROW_GROUP_BYTES = 16 << 20
_PAGE_BYTES = 1 << 20
_VALUE_BYTES = 8
_PLAIN_TYPES = (pa.string(), pa.binary(), pa.int64(), pa.float64(), pa.bool_())
_ADVICE = "Give every column its type with Parquet(schema=...)"


class ParquetLayout(Layout):
    def __init__(self, format: Parquet) -> None:
        self.format = format
        self.schema = _declared(format.schema)
        if format.first_schema:
            self.schema = pa.ipc.read_schema(pa.py_buffer(format.first_schema))
        self.is_fixed = self._is_declared = format.schema is not None

    def observe(self, keys: Column, values: Column) -> None:
        self.convert(keys, values)

    def writer(self, sink: Sink) -> PartWriter:
        return _ParquetWriter(self, sink)

    def convert(self, keys: Column, values: Column) -> pa.RecordBatch:
        """Records under the schema, which is widened for them if it still may be."""
        batch = self._as_it_is(keys, values)
        if batch is None:
            batch = blaming(self.format, self._convert_rows, keys, values)
        self.schema = batch.schema
        return batch

    def _as_it_is(self, keys: Column, values: Column) -> "pa.RecordBatch | None":
        if isinstance(keys, list) or isinstance(values, list):
            return None
        columns = {"value": values} if keys.type == pa.null() else {"key": keys, "value": values}
        batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
        is_plain = all(column.type in _PLAIN_TYPES for column in columns.values())
        return (
            batch if batch.schema == self.schema or (is_plain and not self.schema.names) else None
        )

    def _convert_rows(self, keys: list[Any], values: list[Any]) -> pa.RecordBatch:
        columns = {str(name): each for name, each in to_columns(rows_of(keys, values)).items()}
        fields = {field.name: field for field in self.schema}
        for name in columns:
            if name not in fields:
                if self.is_fixed:
                    source = "schema=" if self._is_declared else "the rows already written"
                    raise ValueError(f"its column {name!r} is not in {source}. {_ADVICE}")
                fields[name] = pa.field(name, pa.null())
        if not fields:
            raise ValueError("it has no fields")
        arrays = [
            self._array(field, columns.get(name) or [None] * len(keys))
            for name, field in fields.items()
        ]
        typed = [f.with_type(array.type) for f, array in zip(fields.values(), arrays, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(typed, self.schema.metadata))

    def _array(self, field: pa.Field, values: list[Any]) -> pa.Array:
        kind = field.type
        try:
            if self._is_declared:
                check_lossless(values, kind)
            else:
                kind = widen(kind, type_of(values))
                if self.is_fixed and kind != field.type:
                    raise TypeError(f"it needs {kind}, and the rows written have {field.type}")
            array = pa.array(values, kind)
            if array.null_count and not field.nullable:
                raise ValueError("schema= does not allow None")
        except UnicodeEncodeError:
            raise
        except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
            advice = "Convert the value, or change schema=" if self._is_declared else _ADVICE
            raise ValueError(f"in the column {field.name!r}, {error}. {advice}") from None
        return array


class _ParquetWriter(PartWriter):
    def __init__(self, layout: ParquetLayout, sink: Sink) -> None:
        self._layout, self._sink = layout, sink
        self._file: pq.ParquetWriter | None = None
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0

    def write(self, keys: Column, values: Column) -> None:
        batch = self._layout.convert(keys, values)
        # Row groups end by the rows' own sizes, and so not by how the rows arrived.
        sizes = sum(map(_row_bytes, batch.columns), np.full(len(batch), _VALUE_BYTES))
        totals, start = starts_from(sizes), 0
        while start < len(batch):
            room = ROW_GROUP_BYTES - self._pending_bytes
            end = min(len(batch), int(np.searchsorted(totals, totals[start] + room)))
            self._pending.append(batch[start:end])
            self._pending_bytes += int(totals[end] - totals[start])
            if self._pending_bytes >= ROW_GROUP_BYTES:
                self._write_group()
            start = end

    def close(self) -> None:
        self._write_group().close()

    def claims(self) -> dict[str, str]:
        schema = self._layout.schema
        types = {f"The type of column {field.name!r}": str(field.type) for field in schema}
        return {"The list of Parquet columns": repr(schema.names), **types}

    def _write_group(self) -> pq.ParquetWriter:
        self._layout.is_fixed = True
        self._file = self._file or self._open()
        if self._pending:
            schema = self._file.schema
            arrays = [_whole_column(field, self._pending) for field in schema]
            self._pending, self._pending_bytes = [], 0
            self._file.write_table(pa.Table.from_arrays(arrays, schema=schema), len(arrays[0]))
        return self._file

    def _open(self) -> pq.ParquetWriter:
        format, schema = self._layout.format, self._layout.schema
        # As in Hive, a column that names folders is left out, unless the rows have no other.
        stored = [field for field in schema if field.name not in format.partition_by]
        if 0 < len(stored) < len(schema):
            full = {FULL_SCHEMA: schema.serialize().hex()}
            schema = pa.schema(stored, {**(schema.metadata or {}), **full})
        # Arrow looks at a page's size only after so many rows, which for large rows is too late.
        page_rows = _PAGE_BYTES * sum(map(len, self._pending)) // max(1, self._pending_bytes)
        try:
            return pq.ParquetWriter(
                SinkFile(self._sink),
                schema,
                compression=format.compression or "snappy",
                write_page_checksum=True,
                write_batch_size=max(1, min(1024, page_rows)),
            )
        except pa.ArrowNotImplementedError as error:
            raise UnwritableRecord(f"Parquet cannot write these rows: {error} {_ADVICE}.") from None


def _declared(schema: Any) -> pa.Schema:
    if isinstance(schema, Mapping):
        return pa.schema({name: SIMPLE_TYPES.get(kind, kind) for name, kind in schema.items()})
    return pa.schema([]) if schema is None else schema


def _whole_column(field: pa.Field, batches: list[pa.RecordBatch]) -> pa.Array:
    """One column of batches that were converted before the schema last widened."""
    try:
        return pa.concat_arrays(
            [
                batch[field.name].cast(field.type)
                if batch.schema.get_field_index(field.name) >= 0
                else pa.nulls(len(batch), field.type)
                for batch in batches
            ]
        )
    except pa.ArrowInvalid as error:
        raise UnwritableRecord(
            f"Parquet cannot write the column {field.name!r} as {field.type}: {error}. {_ADVICE}."
        ) from None


def _row_bytes(array: pa.Array) -> Numbers:
    """Roughly what each row takes. It stays the same when the array's type widens."""
    sizes = _numbers(array.is_valid()) * _VALUE_BYTES
    if holds_strings(array) or holds_bytes(array):
        sizes += _numbers(pc.binary_length(array))
    elif pa.types.is_struct(array.type):
        sizes += sum(map(_row_bytes, array.flatten()))
    elif pa.types.is_nested(array.type):
        if pa.types.is_map(array.type):
            array = array.cast(pa.list_(array.type.field(0)))
        items = starts_from(_row_bytes(array.flatten()))
        sizes += np.diff(items[starts_from(_numbers(pc.list_value_length(array)))])
    return sizes


def _numbers(array: pa.Array) -> Numbers:
    array = array.cast(pa.int64())
    return np.from_dlpack(array.fill_null(0) if array.null_count else array)
