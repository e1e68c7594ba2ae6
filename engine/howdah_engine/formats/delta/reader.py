"""One of a Delta table's Parquet files, as the table's log says to read it."""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from howdah_engine.formats.arrow.schemas import family
from howdah_engine.formats.arrow.storing import rebuilt
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.tables.table_file import TableFile

_PHYSICAL_NAME = b"delta.columnMapping.physicalName"


class LogEntry(NamedTuple):
    schema: bytes  # The table's, in Arrow's form.
    is_mapped: bool  # Files have other names for the columns than the table.
    partition: dict[str, Any]  # By the table's names.
    deleted: bytes | None  # A bit for each row, compressed.


class DeltaFile(TableFile):
    """It has the table's columns. One that was added after the file was written is null."""

    def __init__(self, parquet: TableFile, entry: LogEntry) -> None:
        self.name, self._parquet, self._entry = parquet.name, parquet, entry
        self._table = pa.ipc.read_schema(pa.py_buffer(entry.schema))
        self.schema = pa.schema(rebuilt(f, pa.Field.remove_metadata) for f in self._table)

    def batches(
        self, piece: Piece, names: list[str], batch_bytes: int, stats: ReadStats
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        entry, held = self._entry, self._parquet.schema.names
        table = self._table if entry.is_mapped else self.schema
        physical = pa.struct(rebuilt(table.field(name), _physical) for name in names)
        fields = dict(
            zip(names, _as_spelled(physical, pa.struct(self._parquet.schema)), strict=True)
        )
        stored = [field.name for field in fields.values() if field.name in held]
        bits = np.frombuffer(zlib.decompress(entry.deleted) if entry.deleted else b"", np.uint8)
        deleted = np.flatnonzero(np.unpackbits(bits))
        for before, batch in self._parquet.batches(piece, stored or held[:1], batch_bytes, stats):
            first, last = deleted.searchsorted([before, before + len(batch)])
            if first < last:
                batch = batch.take(np.delete(np.arange(len(batch)), deleted[first:last] - before))
            if len(batch):
                columns = [self._column(batch, name, field) for name, field in fields.items()]
                yield before - int(first), pa.RecordBatch.from_arrays(columns, names)

    def _column(self, batch: pa.RecordBatch, name: str, stored: pa.Field) -> pa.Array:
        partition, kind = self._entry.partition, self.schema.field(name).type
        if name in partition:
            return pa.repeat(pa.scalar(partition[name], kind), len(batch))
        if stored.name not in batch.schema.names:
            return pa.nulls(len(batch), kind)
        try:
            column = batch[stored.name].cast(stored.type)
        except pa.ArrowException as error:
            raise BadInput(
                f"{self.name} holds the column {name!r} otherwise than its table states ({error})."
            ) from None
        return column if stored.type == kind else column.view(kind)


def _physical(field: pa.Field) -> pa.Field:
    name = (field.metadata or {}).get(_PHYSICAL_NAME)
    return field.with_name(name.decode()) if name else field


def _as_spelled(kind: pa.DataType, held: pa.DataType) -> pa.DataType:
    """`kind` with the names that a file has for its fields, since Delta ignores their case."""

    def like(field: pa.Field, own: pa.Field) -> pa.Field:
        return field.with_type(_as_spelled(field.type, own.type))

    if pa.types.is_struct(kind) and pa.types.is_struct(held):
        found = {own.name.lower(): own for own in held}
        pairs = ((field, found.get(field.name.lower(), field)) for field in kind)
        return pa.struct(like(field, own).with_name(own.name) for field, own in pairs)
    if family(kind) == family(held) == "map":
        return pa.map_(like(kind.key_field, held.key_field), like(kind.item_field, held.item_field))
    if family(kind) == family(held) == "list":
        return pa.list_(like(kind.value_field, held.value_field))
    return kind
