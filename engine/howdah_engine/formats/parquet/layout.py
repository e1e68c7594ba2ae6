"""Writes rows as Parquet."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from howdah_engine.formats.base import Sink
from howdah_engine.formats.compression import SinkFile
from howdah_engine.formats.tables.typed_writer import TableWriter, TypedLayout

_PAGE_BYTES = 1 << 20


class ParquetLayout(TypedLayout):
    def open(self, sink: Sink, schema: pa.Schema, row_bytes: float) -> TableWriter:
        return _Writer(
            SinkFile(sink),
            schema,
            compression=self.format.compression or "snappy",
            write_page_checksum=True,
            # Arrow looks at a page's size only after so many rows: too late for large rows.
            write_batch_size=max(1, min(1024, int(_PAGE_BYTES / row_bytes))),
        )

    def stored_rows(self, part: IO[bytes]) -> Iterator[pa.RecordBatch]:
        parquet = pq.ParquetFile(part, pre_buffer=False, page_checksum_verification=True)
        for number in range(parquet.num_row_groups):
            yield from parquet.read_row_group(number, use_threads=False).to_batches()


class _Writer(TableWriter):
    def __init__(self, file: SinkFile, schema: pa.Schema, **options: Any) -> None:
        self._writer = pq.ParquetWriter(file, schema, **options)

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table, len(table))

    def close(self) -> None:
        self._writer.close()
