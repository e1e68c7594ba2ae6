"""Data in memory as a job's input. It is written to a scratch file, which the job reads."""

import contextlib
import pickle
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from howdah_common.errors import UsageError
from howdah_engine.formats import InputFormat, Pairs, Parquet
from howdah_engine.formats.base import Sink
from howdah_engine.formats.compression import SinkFile
from howdah_engine.formats.errors import UnwritableRecord
from howdah_engine.formats.pairs.format import StoredRecords

# A file is cut only between its frames or row groups, so these are kept small.
_LEAST_FRAMES = 64
_ROW_GROUP_BYTES = 1 << 20


class Records:
    """Records in memory as a job's input, also where they could be taken for paths.

        cluster.run(job, howdah.Records(["to be", "or not to be"]), "out/")

    Args:
        items: The records, which the mapper gets one by one. They must pickle.
    """

    def __init__(self, items: Iterable[Any]) -> None:
        if isinstance(items, str | bytes) or not isinstance(items, Iterable):
            raise UsageError(f"Records takes a list of records, not {items!r:.100}.")
        if has_arrow_stream(items) and hasattr(items, "columns"):
            raise UsageError("Give a table as the input itself, without Records().")
        self.items = list(items)

    def __repr__(self) -> str:
        return f"<Records: {len(self.items):,}>"


def has_arrow_stream(data: object) -> bool:
    return hasattr(type(data), "__arrow_c_stream__")


def write_data(data: Any, sink: Sink) -> InputFormat:
    """Write `Records` or an Arrow stream, and return the format that reads it back."""
    if isinstance(data, Records):
        return _write_records(data.items, sink)
    import pyarrow as pa

    from howdah_engine.formats.arrow.odd_values import to_list
    from howdah_engine.python.user_arrays import column_of_series, refuse_periods

    try:
        # pandas leaves an index of evenly spaced integers out of its stream, even one with a name.
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(data, pandas.DataFrame) and data.index.name is not None:
            return _write_rows(pa.Table.from_pandas(data, preserve_index=True).to_reader(), sink)
        try:
            reader = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid as error:
            if "non-struct" not in str(error):
                raise
            return _write_records(to_list(column_of_series(data)), sink)
        refuse_periods(reader.schema)
        return _write_rows(reader, sink)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise UsageError(
            f"The {type(data).__name__} cannot be a job's input: {error}. Give each column one "
            "name and one plain type, or pass its rows as a list."
        ) from None


def _write_records(records: list[Any], sink: Sink) -> InputFormat:
    writer, step = Pairs().writer(sink), max(1, len(records) // _LEAST_FRAMES)
    for start in range(0, len(records), step):
        some = records[start : start + step]
        try:
            writer.write([None] * len(some), some)
        except UnwritableRecord as error:
            raise UsageError(f"The records cannot be sent to the tasks. {error}") from None
    writer.close()
    return StoredRecords(_code_in(records))


def _code_in(records: list[Any]) -> list[Any]:
    """The classes and functions that the records' pickles name, which tasks need too."""
    found: dict[Any, None] = {}

    class Finder(pickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            if not isinstance(item, type | FunctionType) or item is int:
                return NotImplemented
            found[item] = None
            return int, ()

    with contextlib.suppress(pickle.PicklingError, TypeError):  # Only cloudpickle takes them.
        Finder(SinkFile(len), pickle.HIGHEST_PROTOCOL).dump(records)
    return list(found)


def _write_rows(reader: Any, sink: Sink) -> InputFormat:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # pandas adds its row labels as a column, once rows have been filtered or sorted.
    labels = (reader.schema.pandas_metadata or {}).get("index_columns", [])
    unnamed = [name for name in labels if str(name).startswith("__index_level_")]
    schema = pa.schema(_plain(field) for field in reader.schema if field.name not in unnamed)
    if len(set(schema.names)) < len(schema):
        raise ValueError("two of its columns have the same name")
    with pq.ParquetWriter(SinkFile(sink), schema) as writer:
        for table in _tables(reader):
            rows = max(1, len(table) * _ROW_GROUP_BYTES // max(1, table.nbytes))
            writer.write_table(table.select(schema.names).cast(schema), rows)
    return Parquet()


def _tables(reader: Any) -> Iterator[Any]:
    """Join a stream's small batches, each of which would otherwise be a row group."""
    import pyarrow as pa

    batches, size_bytes = [], 0
    for batch in filter(len, reader):
        batches.append(batch)
        if (size_bytes := size_bytes + batch.nbytes) >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size_bytes = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


def _plain(field: Any) -> Any:
    """Polars gives text as views, which few of Arrow's functions take."""
    import pyarrow as pa

    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_plain, kind)))
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_plain(kind.value_field)))
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return field.with_type(pa.dictionary(pa.int32(), pa.string(), kind.ordered))
    return field.with_type(next((new for view, new in plain.items() if view == kind), kind))
