"""Batches of records that were read as Python objects, and their Arrow form."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from howdah_engine.columnar.snapshots import snapshot
from howdah_engine.formats.arrow.escape import escape, may_hold_escapes
from howdah_engine.formats.arrow.inference import to_array, to_columns
from howdah_engine.formats.base import (
    BATCH_RECORDS,
    BadRecord,
    Batch,
    Column,
    ReadStats,
    as_list,
    bad_among,
)
from howdah_engine.formats.errors import BadInput


class ListBatch(Batch):
    """Records that are Python objects already."""

    def __init__(self, records: list[Any], place: Callable[[int], str], stats: ReadStats) -> None:
        self._records, self.place, self._stats = records, place, stats

    def __len__(self) -> int:
        return len(self._records)

    def records(self) -> list[Any]:
        return self._records

    def bad_records(self) -> Mapping[int, BadRecord]:
        return bad_among(self._records)

    def arrow(self) -> pa.Array | pa.RecordBatch:
        return records_to_arrow(self, self._stats)


class KeyValueBatch(Batch):
    """`(key, value)` records, held as two columns. `read` gives them, afresh if it can."""

    def __init__(
        self,
        read: Callable[[], tuple[Column, Column]],
        place: Callable[[int], str],
        stats: ReadStats,
    ) -> None:
        self._read, self.place, self._stats = read, place, stats
        self._columns, self._is_claimed = read(), False

    def __len__(self) -> int:
        return len(self._columns[0])

    def records(self) -> list[Any]:
        columns = self._read() if self._is_claimed else self._columns
        self._is_claimed = True
        return list(zip(*map(as_list, columns), strict=True))

    def arrow(self) -> pa.RecordBatch:
        columns = dict(zip(("key", "value"), self._columns, strict=True))
        return record_batch(columns, self, self._stats)

    def pairs(self) -> tuple[Column, Column]:
        return self._columns


def records_to_arrow(batch: Batch, stats: ReadStats) -> "pa.Array | pa.RecordBatch":
    """Dicts give their fields as columns, pairs `key` and `value`, and the rest one array."""
    records = [record for record in batch.records() if type(record) is not BadRecord]
    kinds = set(map(type, records))
    if kinds <= {dict}:
        return record_batch(to_columns(records), batch, stats)
    if kinds == {tuple} and set(map(len, records)) == {2}:
        keys, values = map(list, zip(*records, strict=True))
        return record_batch({"key": keys, "value": values}, batch, stats)
    return record_batch({"record": records}, batch, stats).column(0)


def sized_lists(records: Iterable[Any], batch_bytes: int) -> Iterator[list[Any]]:
    """Records in lists of about `batch_bytes`, going by the size of each list's last record."""
    records, count = iter(records), 1
    while batch := list(islice(records, count)):
        try:
            count = min(8 * count, batch_bytes // len(pickle.dumps(batch[-1])))
        except (pickle.PicklingError, TypeError, AttributeError):  # Records need not pickle.
            count *= 8
        count = max(1, min(count, BATCH_RECORDS))
        yield batch


def copied_lists(records: Iterable[Any], batch_bytes: int) -> Iterator[list[Any]]:
    """Records in lists of about `batch_bytes`, each as it was when the job's code yielded it."""
    batch: list[Any] = []
    room = batch_bytes
    for record in records:
        try:
            record, size_bytes = snapshot(record)
        except Exception:  # noqa: BLE001 (an object's own pickling may raise anything)
            # It cannot be copied, so it ends its list, and is mapped before the next is asked for.
            size_bytes = batch_bytes
        batch.append(record)
        room -= size_bytes
        if room <= 0 or len(batch) == BATCH_RECORDS:
            yield batch
            batch, room = [], batch_bytes
    if batch:
        yield batch


def record_batch(columns: dict[Any, Column], batch: Batch, stats: ReadStats) -> pa.RecordBatch:
    """`batch`'s columns for a `@batch` mapper, with any stray bytes escaped."""
    arrays = []
    for name, column in columns.items():
        try:
            arrays.append(_escaping(column, stats) if isinstance(column, list) else column)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise BadInput(
                f"The records from {batch.place(0)} on do not fit Arrow's columns, which a @batch "
                f"mapper needs. In {name!r}: {error}. Use a mapper without @batch."
            ) from None
    return pa.RecordBatch.from_arrays(arrays, [escape(str(name)) for name in columns])


def _escaping(values: list[Any], stats: ReadStats) -> pa.Array:
    with suppress(UnicodeEncodeError):
        array = to_array(values)
        if not any(may_hold_escapes(bytes(buffer)) for buffer in array.buffers() if buffer):
            return array
    stats.escaped = True
    return to_array(_escaped(values))


def _escaped(value: Any) -> Any:
    if isinstance(value, str):
        return escape(value)
    if isinstance(value, dict):
        return {_escaped(name): _escaped(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        items = map(_escaped, value)
        return list(items) if isinstance(value, list) else tuple(items)
    return value
