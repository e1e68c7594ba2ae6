"""An Avro file's records, with the columns that its folders hold."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.avro.file import AvroFile, open_avro
from howdah_engine.formats.base import Batch, Piece, ReadStats, numbered
from howdah_engine.formats.reading.batches import records_to_arrow
from howdah_engine.formats.tables.table_file import MAX_BATCH_ROWS
from howdah_engine.formats.tables.typed_reader import Selection

_OBJECT_GAIN = 8  # Records take at least so many times their stored bytes in memory.


def read_batches(
    fs: FileSystem, piece: Piece, wanted: Sequence[str] | None, batch_bytes: int, stats: ReadStats
) -> Iterator[Batch]:
    reach, before = stats.meter(piece), 0
    with fs.open(piece.path, piece.version) as stored, open_avro(stored, piece.path) as file:
        selection = Selection(file.schema, piece, wanted)
        for blocks in _gathered(file.blocks(piece.start, piece.end), batch_bytes // _OBJECT_GAIN):
            reach(stored.tell())
            decode, place = partial(file.decode, blocks), numbered(piece.name, before)
            yield (batch := _RecordBatch(file, decode, selection, place, stats))
            before += len(batch)
    reach(piece.end)


def _gathered(
    blocks: Iterator[tuple[int, bytes]], size_bytes: int
) -> Iterator[list[tuple[int, bytes]]]:
    batch, room, rows = [], size_bytes, 0
    for count, data in blocks:
        batch.append((count, data))
        room, rows = room - len(data), rows + count
        if room <= 0 or rows >= MAX_BATCH_ROWS:
            yield batch
            batch, room, rows = [], size_bytes, 0
    if batch:
        yield batch


class _RecordBatch(Batch):
    def __init__(
        self,
        file: AvroFile,
        decode: Callable[[], list[Any]],
        selection: Selection,
        place: Callable[[int], str],
        stats: ReadStats,
    ) -> None:
        self._file, self._decode, self._selection = file, decode, selection
        self.place, self._stats = place, stats
        self._unclaimed = decode()
        self._count = len(self._unclaimed)

    def __len__(self) -> int:
        return self._count

    def records(self) -> list[Any]:
        records, self._unclaimed = self._unclaimed or self._decode(), []
        selection, stored = self._selection, self._file.schema.names
        if not stored:
            return records
        if selection.casts and (rows := self._typed(records)):
            for name in selection.casts:
                for record, value in zip(records, rows[name].to_pylist(), strict=True):
                    record[name] = value
        for name, value in ((n, scalar.as_py()) for n, scalar in selection.constants.items()):
            for record in records:
                record[name] = value
        if selection.names == [*stored, *selection.constants]:
            return records
        return [{name: record[name] for name in selection.names} for record in records]

    def arrow(self) -> "pa.Array | pa.RecordBatch":
        typed = self._file.is_typed and self._typed(self._unclaimed or self._decode())
        return typed or records_to_arrow(self, self._stats)

    def rows(self) -> "pa.StructArray | None":
        typed = self._file.is_typed and self._typed(self._unclaimed or self._decode())
        return typed.to_struct_array() if typed else None

    def _typed(self, records: list[Any]) -> "pa.RecordBatch | None":
        kind = pa.struct(map(self._file.schema.field, self._selection.stored))
        try:
            stored = pa.RecordBatch.from_struct_array(pa.array(records, kind))
        except (pa.ArrowException, OverflowError):  # Such as a decimal beyond its stated digits.
            return None
        return self._selection.complete(stored)
