"""Writes rows as ORC."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
from pyarrow import orc, types

from howdah_engine.formats.arrow.casting import leaves, numbers_of
from howdah_engine.formats.arrow.schemas import Misfit
from howdah_engine.formats.arrow.storing import rebuilt, stored_schema, stored_table
from howdah_engine.formats.base import Sink
from howdah_engine.formats.compression import SinkFile
from howdah_engine.formats.orc.calendars import has_early_dates
from howdah_engine.formats.orc.reader import SPARK_TYPE
from howdah_engine.formats.tables.typed_reader import FULL_SCHEMA
from howdah_engine.formats.tables.typed_writer import ROW_GROUP_BYTES, TableWriter, TypedLayout


class OrcLayout(TypedLayout):
    def open(self, sink: Sink, schema: pa.Schema, row_bytes: float) -> TableWriter:
        compression = self.format.compression or "snappy"
        return _Writer(sink, schema, "zlib" if compression == "deflate" else compression)

    def stored_rows(self, part: IO[bytes]) -> Iterator[pa.RecordBatch]:
        file = orc.ORCFile(part)
        return map(file.read_stripe, range(file.nstripes))


class _Writer(TableWriter):
    def __init__(self, sink: Sink, schema: pa.Schema, compression: str) -> None:
        first, *others = (rebuilt(f, _for_spark) for f in stored_schema(schema, _stored_type))
        # Arrow stores the metadata of columns, but not that of a schema.
        full = {k: v for k, v in (schema.metadata or {}).items() if k == FULL_SCHEMA}
        first = first.with_metadata(full | (first.metadata or {}))
        self._schema = pa.schema([first, *others])
        self._writer = orc.ORCWriter(
            SinkFile(sink),
            compression=compression,
            stripe_size=ROW_GROUP_BYTES,
            dictionary_key_size_threshold=0.8,  # As in Hive and Spark.
        )
        self._writer.write(self._schema.empty_table())

    def write(self, table: pa.Table) -> None:
        table = stored_table(table, self._schema)
        for name in table.column_names:
            if has_early_dates(column := table[name].combine_chunks()):
                reason = (
                    "a date is before 1582-10-15, which Spark and Hive would read as another day"
                )
                raise Misfit((name,), reason)
            for path, times in leaves(column, "timestamp", name):
                nanoseconds = numbers_of(times.view(pa.int64()))
                if (nanoseconds[nanoseconds < 0] % 10**9).any():
                    reason = "a time before 1970 has a fraction of a second, which Arrow writes in"
                    raise Misfit((path,), f"{reason} a way that Spark and Hive cannot read")
        self._writer.write(table)

    def close(self) -> None:
        self._writer.close()


def _for_spark(field: pa.Field) -> pa.Field:
    """Spark 3 does not know ORC's own name for a timestamp with a zone."""
    is_zoned = types.is_timestamp(field.type) and field.type.tz
    return field.with_metadata({SPARK_TYPE: "timestamp"}) if is_zoned else field.remove_metadata()


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if types.is_timestamp(kind):  # Arrow would write years that it cannot read back.
        return pa.timestamp("ns", kind.tz and "UTC")
    if types.is_time(kind) or types.is_duration(kind) or types.is_decimal256(kind):
        raise TypeError(f"ORC has no type for {kind}")
    return kind
