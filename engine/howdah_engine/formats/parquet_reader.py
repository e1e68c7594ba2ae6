"""Reads the row groups that start in a piece, with the columns that its folders' names hold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, repeat
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from howdah_common.errors import HowdahError
from howdah_common.filesystem import FileSystem
from howdah_engine.formats.base import Batch, Piece, ReadStats, numbered
from howdah_engine.formats.columns import binary_scalar
from howdah_engine.formats.errors import BadInput, shown
from howdah_engine.formats.partitioned import partition_values

# In a partition's metadata: the whole schema, with the columns that only its folders hold.
FULL_SCHEMA = b"howdah.schema.v1"
_BUFFER_BYTES = 64 << 10
_PROBE_ROWS = 16
_MAX_BATCH_ROWS = 65_536


@contextmanager
def open_parquet(fs: FileSystem, path: str, version: str) -> Iterator[pq.ParquetFile]:
    with fs.open(path, version) as file:
        try:
            yield pq.ParquetFile(
                file, pre_buffer=False, buffer_size=_BUFFER_BYTES, page_checksum_verification=True
            )
        except (HowdahError, MemoryError):
            raise
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise BadInput(
                f"{path} is truncated, damaged or not Parquet ({str(error).strip(' .')}). Copy it "
                "again, or leave it out of the input."
            ) from None


def group_offsets(parquet: pq.ParquetFile, file_bytes: int) -> list[int]:
    """Roughly where each row group starts, going by its share of the data.

    Writers get offsets wrong, and Arrow aborts if asked about a column whose metadata is damaged.
    """
    groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
    if sum(group.num_rows for group in groups) != parquet.metadata.num_rows:
        raise OSError("its row groups do not add up to its rows")
    *starts, total = accumulate((max(1, group.total_byte_size) for group in groups), initial=0)
    return [start * file_bytes // total for start in starts]


def read_batches(
    fs: FileSystem, piece: Piece, wanted: Sequence[str] | None, batch_bytes: int, stats: ReadStats
) -> Iterator[Batch]:
    reach = stats.meter(piece)
    with open_parquet(fs, piece.path, piece.version) as parquet:
        names, constants = _columns(parquet, piece.path, wanted)
        stored = [name for name in names if name not in constants]
        before = 0
        for number, offset in enumerate(group_offsets(parquet, piece.detail)):
            rows = parquet.metadata.row_group(number).num_rows
            if rows and piece.start <= offset < piece.end:
                reach(offset)
                done = before
                for batch in _group_batches(parquet, number, stored, batch_bytes):
                    arrays = [
                        pa.repeat(constants[name], len(batch)) if name in constants else batch[name]
                        for name in names
                    ]
                    batch = pa.RecordBatch.from_arrays(arrays, names)
                    yield _RowBatch(batch, numbered(piece.path, done, "row"))
                    done += len(batch)
                if done != before + rows:
                    raise OSError(f"a row group of {rows} rows gave {done - before}")
            before += rows
    reach(piece.end)


def _columns(
    parquet: pq.ParquetFile, path: str, wanted: Sequence[str] | None
) -> tuple[list[str], dict[str, pa.Scalar]]:
    """The columns to give, and the values of those that are only in the folders' names."""
    stored = parquet.schema_arrow
    if len(set(stored.names)) < len(stored):
        raise BadInput(f"{path} has two columns of one name, so its rows cannot be dicts.")
    folders = {
        name: text for name, text in partition_values(path).items() if name not in stored.names
    }
    if full := (parquet.metadata.metadata or {}).get(FULL_SCHEMA):
        schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(full.decode())))
        types = {f.name: f.type for f in schema if f.name in folders or f.name in stored.names}
    else:
        types = {field.name: field.type for field in stored} | dict.fromkeys(folders, pa.string())
    if missing := [name for name in wanted or () if name not in types]:
        raise BadInput(f"{path} has no column {missing[0]!r}. It has {shown(list(types))}.")
    constants = {
        name: pa.nulls(1, types[name])[0]
        if text is None
        else binary_scalar(text.encode()).cast(pa.string()).cast(types[name])
        for name, text in folders.items()
        if name in types
    }
    return list(wanted or types), constants


def _group_batches(
    parquet: pq.ParquetFile, number: int, columns: list[str], batch_bytes: int
) -> Iterator[pa.RecordBatch]:
    def batches(rows: int) -> Iterator[pa.RecordBatch]:
        found: Iterator[pa.RecordBatch]
        found = parquet.iter_batches(rows, [number], columns, use_threads=False)
        return found

    # The stored size says little: one large value, repeated, is stored once.
    probe, group = next(batches(_PROBE_ROWS), None), parquet.metadata.row_group(number)
    if not probe:
        return iter([])
    if len(probe) == group.num_rows:
        return iter([probe])
    share = len(columns) / len(parquet.schema_arrow)
    row_bytes = max(1, probe.nbytes / len(probe), share * group.total_byte_size / group.num_rows)
    return batches(max(1, min(_MAX_BATCH_ROWS, int(batch_bytes / row_bytes))))


def _to_list(array: pa.Array) -> Any:
    # The option takes a slower path, so only a column that may hold a map gets it.
    return array.to_pylist(maps_as_pydicts="strict" if "map<" in str(array.type) else None)


class _RowBatch(Batch):
    def __init__(self, batch: pa.RecordBatch, place: Callable[[int], str]) -> None:
        self._batch, self._place = batch, place

    def __len__(self) -> int:
        return len(self._batch)

    def records(self) -> list[Any]:
        names = self._batch.schema.names
        try:
            columns = list(map(_to_list, self._batch.columns))
        except (ValueError, OverflowError, KeyError) as error:
            raise BadInput(
                f"The rows from {self._place(0)} on hold a value that Python cannot "
                f"({str(error).partition('. ')[0]}). "
                "Leave its column out with columns=, or use a @batch mapper."
            ) from None
        return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))

    def place(self, index: int) -> str:
        return self._place(index)

    def arrow(self) -> pa.RecordBatch:
        return self._batch
