"""Writes rows as Avro."""

import sys
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import IO, Any, BinaryIO, cast

import pyarrow as pa
from fastavro.write import Writer

from howdah_engine.formats.arrow.schemas import Misfit
from howdah_engine.formats.arrow.storing import stored_schema, stored_table
from howdah_engine.formats.avro.file import CODECS, AvroFile
from howdah_engine.formats.avro.schemas import avro_schema, stored_type
from howdah_engine.formats.base import BATCH_RECORDS, Sink
from howdah_engine.formats.compression import SinkFile
from howdah_engine.formats.reading.sync import marker_for
from howdah_engine.formats.tables.typed_reader import FULL_SCHEMA
from howdah_engine.formats.tables.typed_writer import TableWriter, TypedLayout

_BLOCK_BYTES = 64_000  # As in Java.


class AvroLayout(TypedLayout):
    def open(self, sink: Sink, schema: pa.Schema, row_bytes: float) -> TableWriter:
        return _RowWriter(sink, schema, self.format.compression or "snappy")

    def stored_rows(self, part: IO[bytes]) -> Iterator[pa.RecordBatch]:
        part.seek(0)
        file = AvroFile(cast(BinaryIO, part), "")
        for block in file.blocks(0, sys.maxsize):
            yield pa.RecordBatch.from_pylist(file.decode([block]), file.schema)


class RecordWriter:
    """The file starts with its first records, from which its marker is made."""

    def __init__(
        self, sink: Sink, schema: Any, compression: str | None, metadata: dict[str, str]
    ) -> None:
        codec = next((name for name, own in CODECS.items() if own == compression), "null")
        self._arguments = cast(IO[bytes], SinkFile(sink)), schema, codec, _BLOCK_BYTES, metadata
        self._writer: Writer | None = None

    def write(self, records: list[Any]) -> None:
        writer = self._started(records)
        for record in records:
            writer.write(record)

    def close(self) -> None:
        self._started(()).flush()

    def _started(self, records: Iterable[Any]) -> Writer:
        if self._writer is None:
            marker = marker_for(ascii((self._arguments[1:], records)).encode())
            self._writer = Writer(*self._arguments, sync_marker=marker)
        return self._writer


class _RowWriter(TableWriter):
    def __init__(self, sink: Sink, schema: pa.Schema, compression: str) -> None:
        self._schema = stored_schema(schema, stored_type)
        full = (schema.metadata or {}).get(FULL_SCHEMA)
        metadata = {FULL_SCHEMA.decode(): full.decode()} if full else {}
        self._records = RecordWriter(sink, avro_schema(self._schema), compression, metadata)

    def write(self, table: pa.Table) -> None:
        for batch in stored_table(table, self._schema).to_batches(BATCH_RECORDS):
            names = batch.schema.names
            rows = zip(*map(_values, names, batch.columns), strict=True)
            self._records.write(list(map(dict, map(zip, repeat(names), rows))))

    def close(self) -> None:
        self._records.close()


def _values(name: str, column: pa.Array) -> Any:
    try:
        return column.to_pylist(maps_as_pydicts="strict" if "map<" in str(column.type) else None)
    except KeyError:
        raise Misfit((name,), "a map has a key twice, which Avro's cannot") from None
