"""Runs a `@batch` reducer, which gets many keys in a call, each with all of its values.

From [a: 1 2, b: 3] and [b: 4, c: 5] it gets [a] with [[1, 2]], then [b] with [[3, 4]], and so on.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.arrow import escape
from howdah_engine.formats.arrow.inference import to_array
from howdah_engine.formats.arrow.schemas import tuple_names
from howdah_engine.job import Function, batch_size
from howdah_engine.kernels.arrays import binary_parts, starts_from, to_arrow
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake, show
from howdah_engine.python.arrow_rows import arrow_rows
from howdah_engine.python.calls import pairs_in
from howdah_engine.python.sinks import OutputSink
from howdah_engine.python.user_arrays import (
    count_pairs,
    is_batch_result,
    typed_columns,
    with_strings,
    without_tables,
)
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import Blamed, Call, culprit_for_key, is_about_one_record

_SURROGATE_LEAD = 0xED  # In UTF-8, a character that needs an escape starts with no lower byte.


class BatchReducer:
    def __init__(self, context: Context, function: Function) -> None:
        self._context, self._function = context, function
        self._size = batch_size(context.job.reducer)
        self._sink = OutputSink(context, "reducer")
        self._arrays = UserArrays()

    def run(self, batches: Iterator[PairBatch]) -> None:
        position, taken = 0, 0
        handed = partial(self._context.counters.count_of, Counter.REDUCE_INPUT_RECORDS)
        self._context.progress.share_taken = lambda: taken / (handed() or 1)
        for batch in self._calls(batches):
            keys, values = self._arrays.of(batch)
            try:
                result = self._call(keys, values)
            except Exception as error:
                if not is_about_one_record(error):
                    raise
                raise self._blamed(error, batch, position) from None
            self._put(result)
            position += len(keys)
            taken += len(batch)

    def finish(self, close: Function) -> None:
        with self._context.timer.user_code():
            result = close()
        if is_batch_result(result):
            self._put(result)
        else:
            self._sink.drain(iter(pairs_in(result, "reducer's close()")))

    def _calls(self, batches: Iterator[PairBatch]) -> Iterator[PairBatch]:
        for batch in whole_groups(batches, self._context.budget.buffer_cost // 2):
            if self._size is None:
                yield batch
            else:
                ends = batch.counts().cumsum()[self._size - 1 : -1 : self._size].tolist()
                yield from starmap(batch.slice, pairwise([0, *ends, len(batch)]))

    def _call(self, keys: pa.Array, values: pa.Array) -> Any:
        self._context.progress.tick()
        with self._context.timer.user_code():
            return self._function(keys, values)

    def _blamed(self, error: Exception, batch: PairBatch, position: int) -> Exception:
        """Halve the keys for as long as a half raises too. The attempt has failed in any case."""
        while (count := len(batch.keys)) > 1:
            cut = int(batch.counts()[: count // 2].sum())
            for first, half in (0, batch.slice(0, cut)), (count // 2, batch.slice(cut, len(batch))):
                try:
                    self._call(*self._arrays.of(half))
                except Exception as again:  # noqa: BLE001 (the job's own code)
                    error, batch, position = again, half, position + first
                    break
            else:
                return error
        call = Call("reducer", batch.keys.key_at(0), columns.values_of(batch.values[: 1 << 16]))
        return Blamed(error, culprit_for_key(position, call))

    def _put(self, result: Any) -> None:
        result = without_tables(result, "reducer")
        if not count_pairs(result, "reducer"):
            return
        (keys, values), output = result, self._context.output
        is_escaped = self._arrays.is_escaped
        if output and output.takes_rows and (rows := arrow_rows(keys, values, is_escaped)):
            self._context.write(pa.nulls(len(rows)), rows)
        else:
            self._sink.put_columns(*typed_columns(keys, values, is_escaped))


class UserArrays:
    """Makes ordinary Arrow arrays of the engine's columns."""

    def __init__(self) -> None:
        self.is_escaped = False

    def of(self, batch: PairBatch) -> tuple[pa.Array, pa.Array]:
        offsets = to_arrow(starts_from(batch.counts()).astype(np.int32))
        try:
            keys, values = self._array(batch.keys.column), self._array(batch.values)
        except (TypeError, ValueError, OverflowError) as error:
            first, last = batch.keys.key_at(0), batch.keys.key_at(len(batch.keys) - 1)
            raise JobMistake(
                f"A @batch reducer needs keys of one Arrow type, and values of one. Those from the "
                f"key {show(first)} to {show(last)} have none: {error}. Have the mapper yield "
                "plain values of one kind, or remove @batch."
            ) from None
        return keys, pa.ListArray.from_arrays(offsets, values)

    def _array(self, column: pa.Array) -> pa.Array:
        if columns.holds_tuples(column.type):
            fields = list(map(self._array, columns.fields_of(column)))
            return pa.StructArray.from_arrays(fields, tuple_names(len(fields), "_"))
        if columns.is_plain(column) and not (
            column.type == pa.string()
            and np.frombuffer(binary_parts(column)[0], np.uint8).max(initial=0) >= _SURROGATE_LEAD
        ):
            return column
        return to_array([with_strings(self._escape, each) for each in columns.values_of(column)])

    def _escape(self, text: str) -> str:
        escaped = escape.escape(text)
        self.is_escaped |= escaped != text
        return escaped


def whole_groups(batches: Iterable[PairBatch], most_bytes: int) -> Iterator[PairBatch]:
    """The same pairs, in batches that cut no key."""
    held: list[PairBatch] = []  # These are the parts of one key, which may yet go on.
    held_bytes = 0
    for batch in batches:
        counts, start = batch.counts(), 0
        if held and held[0].keys.bytes_at(0) == batch.keys.bytes_at(0):
            held.append(batch.slice(0, start := int(counts[0])))
            held_bytes += _size_of(held[-1])
            if held_bytes > most_bytes:
                raise JobMistake(
                    f"The values of the key {show(held[0].keys.key_at(0))} take over "
                    f"{most_bytes / 2**20:.3g} MiB, and a @batch reducer needs them all in memory. "
                    "Raise mapreduce.task.io.sort.mb, or use a fold or a reducer without @batch."
                )
            if start == len(batch):
                continue
        if held:
            yield _joined(held)
        if start < (end := len(batch) - int(counts[-1])):
            yield batch.slice(start, end)
        held.append(batch.slice(end, len(batch)))
        held_bytes = _size_of(held[0])
    if held:
        yield _joined(held)


def _size_of(batch: PairBatch) -> int:
    """It counts a number's room at least, since each value may become one."""
    return int(np.broadcast_to(np.maximum(columns.row_bytes(batch.values), 8), len(batch)).sum())


def _joined(parts: list[PairBatch]) -> PairBatch:
    """Empty `parts` into one batch."""
    keys, values = parts[0].keys, columns.concat([part.values for part in parts])
    parts.clear()
    return PairBatch(keys, values, starts=np.array([0, len(values)]))
