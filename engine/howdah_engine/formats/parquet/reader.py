"""Reads the row groups that start in a piece."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import FileSystem
from howdah_common.stores.reading import ObjectReader
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.errors import damaged
from howdah_engine.formats.parquet.int96 import may_hold_nanoseconds, with_nanoseconds
from howdah_engine.formats.parquet.pandas_index import range_indexes
from howdah_engine.formats.tables.table_file import MAX_BATCH_ROWS, TableFile

_BUFFER_BYTES = 64 << 10
_PROBE_ROWS = 16


@contextmanager
def open_parquet(file: BinaryIO, path: str) -> Iterator["ParquetFile"]:
    with _as_parquet(file, path) as parquet:
        yield ParquetFile(file, path, parquet)


def count_rows(fs: FileSystem, piece: Piece) -> int:
    with fs.open(piece.path, piece.version) as file, _as_parquet(file, piece.path) as parquet:
        offsets = enumerate(ParquetFile(file, piece.path, parquet).offsets(piece.detail))
        own = (number for number, offset in offsets if piece.start <= offset < piece.end)
        return sum(parquet.metadata.row_group(number).num_rows for number in own)


class ParquetFile(TableFile):
    def __init__(self, file: BinaryIO, path: str, parquet: pq.ParquetFile) -> None:
        self.name, self._file, self._parquet = path, file, parquet
        self.schema = parquet.schema_arrow.with_metadata(parquet.metadata.metadata or {})
        self._indexes = range_indexes(self.schema, parquet.metadata.num_rows)
        for name in self._indexes:
            self.schema = self.schema.append(pa.field(name, pa.int64()))

    def offsets(self, file_bytes: int) -> list[int]:
        """Roughly where each row group starts, going by its share of the data.

        Writers get offsets wrong, and Arrow aborts if asked about a column with damaged metadata.
        """
        parquet = self._parquet
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        if sum(group.num_rows for group in groups) != parquet.metadata.num_rows:
            raise OSError("its row groups do not add up to its rows")
        *starts, total = accumulate((max(1, group.total_byte_size) for group in groups), initial=0)
        return [start * file_bytes // total for start in starts]

    def batches(
        self, piece: Piece, names: list[str], batch_bytes: int, stats: ReadStats
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        file, parquet, reach = self._file, self._parquet, stats.meter(piece)
        indexes = {name: self._indexes[name] for name in names if name in self._indexes}
        names = [name for name in names if name not in indexes]
        with ExitStack() as files:
            fine = None
            if may_hold_nanoseconds(parquet):
                fine = files.enter_context(_as_parquet(file, piece.path, "ns"))
            before = 0
            for number, offset in enumerate(self.offsets(piece.detail)):
                rows = parquet.metadata.row_group(number).num_rows
                if rows and piece.start <= offset < piece.end:
                    reach(offset)
                    done = before
                    if isinstance(file, ObjectReader):
                        file.expect_ranges(_column_ranges(parquet, number, names))
                    batches = _group_batches(parquet, number, names, batch_bytes)
                    if fine:
                        batches = with_nanoseconds(
                            batches, (parquet, fine), number, names, piece.path, stats.warnings
                        )
                    for batch in batches:
                        for name, numbers in indexes.items():
                            own = pa.array(numbers[done : done + len(batch)], pa.int64())
                            batch = batch.append_column(name, own)
                        yield done, batch
                        done += len(batch)
                    if done != before + rows:
                        raise OSError(f"a row group of {rows} rows gave {done - before}")
                before += rows


@contextmanager
def _as_parquet(file: BinaryIO, path: str, int96_unit: str = "us") -> Iterator[pq.ParquetFile]:
    try:
        yield pq.ParquetFile(
            file,
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
        )
    except (HowdahError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise damaged(path, "Parquet", error) from None


def _column_ranges(
    parquet: pq.ParquetFile, number: int, names: list[str]
) -> Iterator[tuple[int, int]]:
    """Where some columns of a row group lie.

    It runs only once Arrow reads them, and so has found their metadata sound.
    """
    group, wanted = parquet.metadata.row_group(number), set(names)
    for index in range(group.num_columns):
        path = parquet.schema.column(index).path.split(".")
        if not wanted.isdisjoint(accumulate(path, "{}.{}".format)):
            column = group.column(index)
            start = min(column.data_page_offset, column.dictionary_page_offset or sys.maxsize)
            yield start, start + column.total_compressed_size


def _group_batches(
    parquet: pq.ParquetFile, number: int, columns: list[str], batch_bytes: int
) -> Iterator[pa.RecordBatch]:
    batches = partial(parquet.iter_batches, row_groups=[number], use_threads=False)
    group, schema = parquet.metadata.row_group(number), parquet.schema_arrow
    if group.num_rows <= _PROBE_ROWS:
        yield from batches(_PROBE_ROWS, columns=columns)
        return
    # The stored size says little: one large value, repeated, is stored once. A probe decodes each
    # column's first page, so it leaves out those whose size is known.
    fixed = (each for each in schema if pa.types.is_primitive(each.type) and each.type != pa.null())
    bits = {each.name: each.type.bit_width for each in fixed}
    row_bytes = sum(bits.get(name, 0) for name in columns) / 8
    others = [name for name in columns if name not in bits]
    if others and (probe := next(batches(_PROBE_ROWS, columns=others), None)):
        row_bytes += probe.nbytes / len(probe)
    stored_bytes = len(columns) / len(schema) * group.total_byte_size
    row_bytes = max(1, row_bytes, stored_bytes / group.num_rows)
    yield from batches(max(1, min(MAX_BATCH_ROWS, int(batch_bytes / row_bytes))), columns=columns)
