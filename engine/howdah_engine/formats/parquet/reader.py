"""Reads the row groups that start in a piece, with the columns that its folders' names hold."""

import sys
from collections.abc import Callable, Container, Generator, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import accumulate, repeat
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import FileSystem
from howdah_common.stores.reading import ObjectReader
from howdah_engine.formats.arrow.casting import has_nanosecond_times
from howdah_engine.formats.base import Batch, Piece, ReadStats, numbered
from howdah_engine.formats.errors import BadInput, shown
from howdah_engine.formats.parquet.int96 import may_hold_nanoseconds, with_nanoseconds
from howdah_engine.formats.tables.folder_columns import folder_columns
from howdah_engine.kernels.arrays import binary_scalar, holds_strings, show_pandas_to_arrow

# In a partition's metadata: the whole schema, with the columns that only its folders hold.
FULL_SCHEMA = b"howdah.schema.v1"
_BUFFER_BYTES = 64 << 10
_PROBE_ROWS = 16
_MAX_BATCH_ROWS = 65_536


@contextmanager
def open_parquet(fs: FileSystem, path: str, version: str) -> Iterator[pq.ParquetFile]:
    with fs.open(path, version) as file, _as_parquet(file, path) as parquet:
        yield parquet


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


def count_rows(fs: FileSystem, piece: Piece) -> int:
    with open_parquet(fs, piece.path, piece.version) as parquet:
        offsets = enumerate(group_offsets(parquet, piece.detail))
        own = (number for number, offset in offsets if piece.start <= offset < piece.end)
        return sum(parquet.metadata.row_group(number).num_rows for number in own)


def read_batches(
    fs: FileSystem,
    piece: Piece,
    wanted: Sequence[str] | None,
    batch_bytes: int,
    stats: ReadStats,
    needed: Set[Any] | None = None,
) -> "Generator[_RowBatch, None, None]":
    """A record has the `wanted` columns, but the mapper reads only those that are `needed`."""
    reach = stats.meter(piece)
    with ExitStack() as files:
        file = files.enter_context(fs.open(piece.path, piece.version))
        parquet = files.enter_context(_as_parquet(file, piece.path))
        fine = None
        if may_hold_nanoseconds(parquet):
            fine = files.enter_context(_as_parquet(file, piece.path, "ns"))
        names, constants, casts = _columns(parquet, piece, wanted)
        whole = None
        if needed is not None and len(some := _narrowed(names, constants, needed)) < len(names):
            names, casts = some, {name: casts[name] for name in casts if name in some}
            whole = _WholeRows(partial(read_batches, fs, piece, wanted, batch_bytes, ReadStats()))
            files.callback(whole.close)
        stored = [name for name in names if name not in constants]
        stated = stated_fields(parquet)
        before = 0
        for number, offset in enumerate(group_offsets(parquet, piece.detail)):
            rows = parquet.metadata.row_group(number).num_rows
            if rows and piece.start <= offset < piece.end:
                reach(offset)
                done = before
                if isinstance(file, ObjectReader):
                    file.expect_ranges(_column_ranges(parquet, number, stored))
                batches = _group_batches(parquet, number, stored, batch_bytes)
                if fine:
                    batches = with_nanoseconds(
                        batches, (parquet, fine), number, stored, piece.path, stats.warnings
                    )
                for batch in batches:
                    arrays = [
                        pa.repeat(constants[name], len(batch)) if name in constants else batch[name]
                        for name in names
                    ]
                    for name, kind in casts.items():
                        arrays[names.index(name)] = _as_in_folders(batch[name], kind, name, piece)
                    schema = pa.schema(map(_field, names, arrays, map(stated.get, names)))
                    batch = pa.RecordBatch.from_arrays(arrays, schema=schema)
                    yield _RowBatch(batch, piece.path, done, whole)
                    done += len(batch)
                if done != before + rows:
                    raise OSError(f"a row group of {rows} rows gave {done - before}")
            before += rows
    reach(piece.end)


def _narrowed(names: list[str], constants: Container[str], needed: Set[Any]) -> list[str]:
    """One stored column stays, since the rows must be counted."""
    stored = [name for name in names if name not in constants]
    kept = {*needed, *stored[:1]} if needed.isdisjoint(stored) else needed
    return [name for name in names if name in kept] or names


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


def schema_of(fs: FileSystem, piece: Piece) -> pa.Schema:
    """All columns of a piece's rows, going by its file's footer and its folders."""
    with open_parquet(fs, piece.path, piece.version) as parquet:
        names, constants, casts = _columns(parquet, piece, None)
        stated = stated_fields(parquet)
    types = casts | {name: value.type for name, value in constants.items()}
    return pa.schema(pa.field(n, types[n]) if n in types else stated[n] for n in names)


def _field(name: str, array: pa.Array, stated: "pa.Field | None") -> pa.Field:
    if stated is None or (array.null_count and not stated.nullable):
        return pa.field(name, array.type)
    return stated.with_type(array.type)


def stated_fields(parquet: pq.ParquetFile) -> dict[str, pa.Field]:
    """A file's own columns, and those that `partition_by` left to its folders."""
    full = (parquet.metadata.metadata or {}).get(FULL_SCHEMA)
    stated = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(full.decode()))) if full else ()
    # Another program may have copied the metadata to a file with other columns.
    return {field.name: field for field in [*stated, *parquet.schema_arrow]}


def folder_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    if text is None:
        return pa.nulls(1, kind)[0]
    value = binary_scalar(text.encode(errors="replace")).cast(pa.string())
    if pa.types.is_timestamp(kind) and kind.unit == "ms":  # Python writes six digits of a second.
        value = value.cast(pa.timestamp("us", kind.tz))
    return value.cast(kind)


def _columns(
    parquet: pq.ParquetFile, piece: Piece, wanted: Sequence[str] | None
) -> tuple[list[str], dict[str, pa.Scalar], dict[str, pa.DataType]]:
    """The columns to give, the values of those that only folders hold, and the casts to make.

    A column is cast if this file holds it, while others leave it to folders of another type.
    """
    path, stored = piece.path, parquet.schema_arrow.names
    if len(set(stored)) < len(stored):
        raise BadInput(f"{path} has two columns of one name, so its rows cannot be dicts.")
    # A piece that version 0.1 planned has only its path to go by.
    folders = {c.name: c for c in piece.folder_columns or folder_columns(path, path)[1]}
    types = {n: f.type for n, f in stated_fields(parquet).items() if n in folders or n in stored}
    names = list(types | folders)
    if missing := [name for name in wanted or () if name not in names]:
        raise BadInput(f"{path} has no column {missing[0]!r}. It has {shown(names)}.")
    names, constants, casts = list(wanted or names), {}, {}
    for name, text, settled in (folders[name] for name in names if name in folders):
        kind = types.get(name, pa.string()) if settled is None else settled
        if name not in stored:
            constants[name] = folder_value(text, kind)
        elif settled is not None and kind != types[name]:
            casts[name] = kind
    return names, constants, casts


def _as_in_folders(array: pa.Array, kind: pa.DataType, name: str, piece: Piece) -> pa.Array:
    with suppress(pa.ArrowException):
        cast = array.cast(kind)
        # Arrow would drop the time of day to make a date, for one.
        if holds_strings(array) or holds_strings(cast) or cast.cast(array.type).equals(array):
            return cast
    raise BadInput(
        f"{piece.path} holds the column {name!r} as {array.type}, and the folders of its table "
        f"hold it as {kind}. Write the file again with that type, or read it apart from the rest."
    )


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
    yield from batches(max(1, min(_MAX_BATCH_ROWS, int(batch_bytes / row_bytes))), columns=columns)


def _to_list(array: pa.Array) -> Any:
    # Arrow's type for nanoseconds depends on whether it knows of pandas, so that is settled here.
    with suppress(pa.ArrowInvalid):  # It would lose digits.
        if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
            array = array.cast(pa.timestamp("us", array.type.tz))
        elif array.type == pa.duration("ns"):
            array = array.cast(pa.duration("us"))
    if "[ns" in str(array.type):
        show_pandas_to_arrow()
    # The option takes a slower path, so only a column that may hold a map gets it.
    return array.to_pylist(maps_as_pydicts="strict" if "map<" in str(array.type) else None)


class _WholeRows:
    """Reads a piece again with all its columns, as far as the rows that a report shows."""

    def __init__(self, read: "Callable[[], Generator[_RowBatch, None, None]]") -> None:
        self._read, self._batches = read, read()
        self._batch: _RowBatch | None = None

    def row(self, number: int) -> Any:
        if self._batch and number < self._batch.first:
            self.close()
            self._batches, self._batch = self._read(), None
        while not self._batch or number >= self._batch.first + len(self._batch):
            self._batch = next(self._batches)
        return self._batch.record(number - self._batch.first)

    def close(self) -> None:
        self._batches.close()


class _RowBatch(Batch):
    def __init__(
        self, batch: pa.RecordBatch, path: str, first: int, whole: _WholeRows | None = None
    ) -> None:
        self._batch, self._path, self._whole = batch, path, whole
        self.first, self.place = first, numbered(path, first, "row")
        self._is_for_arrow = False  # Then `records` only serves to show a row in a report.

    def __len__(self) -> int:
        return len(self._batch)

    def records(self) -> list[Any]:
        names = self._batch.schema.names
        columns = list(map(self._values, names))
        return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))

    def record(self, index: int) -> Any:
        row = self._batch.slice(index, 1)
        with suppress(ValueError, OverflowError):
            if self._is_plain:
                return row.to_pylist()[0]
        return _RowBatch(row, self._path, self.first + index).records()[0]

    def whole_record(self, index: int) -> Any:
        return self._whole and self._whole.row(self.first + index)

    def columns(self) -> dict[str, pa.Array]:
        return dict(zip(self._batch.schema.names, self._batch.columns, strict=True))

    def expect_arrow(self) -> None:
        self._is_for_arrow = True

    def arrow(self) -> pa.RecordBatch:
        if any("[ns" in str(kind) for kind in self._batch.schema.types):
            show_pandas_to_arrow()
        return self._batch

    def rows(self) -> pa.StructArray:
        return self._batch.to_struct_array()

    @cached_property
    def _is_plain(self) -> bool:
        """Whether Arrow's own conversion gives what `_values` would, which is slow for one row."""
        kinds = str(self._batch.schema.types)
        return "[ns" not in kinds and "map<" not in kinds

    def _values(self, name: str) -> Any:
        try:
            if not self._is_for_arrow and has_nanosecond_times(self._batch[name]):
                raise ValueError("a time of day with nanoseconds")
            return _to_list(self._batch[name])
        except (ValueError, OverflowError, KeyError) as error:
            raise BadInput(
                f"The rows from {self.place(0)} on hold a value that Python cannot "
                f"({str(error).partition('. ')[0]}). "
                f"Leave the column {name!r} out with columns=, or use a @batch mapper."
            ) from None
