"""Runs a `@batch` mapper, and makes typed columns of the arrays that it returns.

A batch that raises is halved until single records are to blame. One in which an earlier attempt
died is run a record at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from howdah_engine import columns
from howdah_engine.calls import pairs_in
from howdah_engine.failures import is_about_one_record
from howdah_engine.formats import escape
from howdah_engine.formats.base import Batch
from howdah_engine.job import Function
from howdah_engine.keybytes import plain_key
from howdah_engine.mapping import Mapper
from howdah_engine.mistakes import JobMistake, show
from howdah_engine.position import NOWHERE
from howdah_engine.protocol import Culprit

Data: TypeAlias = "pa.Array | pa.RecordBatch"

_ARRAYS = (pa.Array, pa.ChunkedArray, np.ndarray)


class BatchMapper(Mapper):
    def _run_batch(self, batch: Batch) -> None:
        bad = batch.bad_records()
        for index in sorted(bad):
            self._skip_unreadable(batch, index, bad[index])
        rows = [i for i in range(len(batch)) if i not in bad] if bad else range(len(batch))
        if not rows:
            return
        data, records = batch.arrow(), cache(batch.records)

        def culprit(row: int) -> Culprit:
            return self._culprit(batch, rows[row], records()[rows[row]], data.take([row]))

        skipping = self._skipping
        positions = range(self._first, self._first + len(batch))
        if not any(position in positions for position in (*skipping.suspects, *skipping.fatal)):
            self._run_rows(data, rows, range(len(rows)), culprit)
            return
        for row, index in enumerate(rows):
            if self._first + index in skipping.fatal:
                skipping.skip_fatal(culprit(row))
                continue
            if self._first + index in skipping.suspects:
                self._context.note.describe(culprit(row))
            self._run_rows(data, rows, range(row, row + 1), culprit)

    def _run_rows(
        self, data: Data, indexes: Sequence[int], rows: range, culprit: Callable[[int], Culprit]
    ) -> None:
        """`indexes` has the place of each row of `data` among its batch's records."""
        error = self._try(data.slice(rows.start, len(rows)), self._first + indexes[rows.start])
        if error is not None and len(rows) == 1:
            self._skipping.skip(error, culprit(rows.start))
        elif error is not None:
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                self._run_rows(data, indexes, half, culprit)
            if not self._skipping.is_on:
                raise error  # No one record brings it about.

    def finish(self, close: Function) -> None:
        with self._context.user_code():
            result = close()
        if isinstance(result, tuple) and result and _is_columns(result[0]):
            self._put(result)
        else:
            self._sink.drain(iter(pairs_in(result, "mapper's close()")))

    def _try(self, data: Data, position: int) -> BaseException | None:
        context = self._context
        context.task.hold()
        context.note.cell[0] = position
        try:
            with context.user_code():
                result = self._function(data)
        except BaseException as error:
            if not is_about_one_record(error):
                raise
            context.task.drop()
            return error
        finally:
            context.note.cell[0] = NOWHERE
            context.tick()
        context.task.keep()
        self._put(result)
        return None

    def _put(self, result: Any) -> None:
        if pairs := columns_in(result, self._context.stats.escaped):
            self._sink.put_columns(*pairs)


def columns_in(result: Any, is_escaped: bool) -> tuple[pa.Array, pa.Array] | None:
    """The keys and values that a `@batch` mapper returned, unless there are none."""
    if result is None:
        return None
    if not (isinstance(result, tuple) and len(result) == 2 and _is_columns(result[0])):
        what = "is a generator" if isinstance(result, Iterator) else f"returned {show(result)}"
        raise JobMistake(
            f"The @batch mapper {what}. It must return an Arrow or NumPy array of keys, and one "
            "of values or a single value. Write: return keys, values"
        )
    keys, values = result
    lengths = {*_lengths(keys), *(_lengths(values) if _is_columns(values) else ())}
    if len(lengths) > 1:
        raise JobMistake(
            f"The @batch mapper returned arrays of different lengths: {sorted(lengths)}. Each key "
            "needs one value."
        )
    if not (count := lengths.pop()):
        return None
    if _is_columns(values):
        return _column(keys, is_escaped, True), _column(values, is_escaped, False)
    if isinstance(values, pa.Scalar | np.generic):
        values = values.as_py() if isinstance(values, pa.Scalar) else values.item()
    value = _restored(values) if is_escaped else values
    return _column(keys, is_escaped, True), columns.repeated(value, count)


def _is_columns(value: Any) -> bool:
    """Whether it is an array, a list, or a tuple of those, which stands for rows of tuples."""
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_columns, value))
    return isinstance(value, (*_ARRAYS, list)) and getattr(value, "ndim", 1) > 0


def _lengths(value: Any) -> Sequence[int]:
    return [n for part in value for n in _lengths(part)] if type(value) is tuple else [len(value)]


def _column(data: Any, is_escaped: bool, is_key: bool) -> pa.Array:
    if isinstance(data, pa.ChunkedArray):
        data = data.combine_chunks()
    if is_key and isinstance(data, pa.StructArray) and not data.null_count:
        data = tuple(columns.fields_of(data))
    if isinstance(data, tuple):
        fields = [_column(field, is_escaped, is_key) for field in data]
        if len(fields) <= columns.MAX_FIELDS:
            return columns.struct_of(fields)
        return columns.column_of(list(zip(*map(columns.values_of, fields), strict=True)))
    if type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind in "biuf":
        # A copy, since the mapper may fill the same array again.
        data = pa.array(data.astype(data.dtype.newbyteorder("=")))
    if isinstance(data, pa.Array):
        data = _widened(data)
        if columns.is_plain(data):
            if is_escaped and pa.types.is_string(data.type):
                return escape.restore_bytes(data).view(pa.string())
            return _own_numbers(data)
        values = data.to_pylist()
    else:
        values = (
            data
            if isinstance(data, list)
            else list(data)
            if data.dtype.kind == "M"
            else data.tolist()
        )
    if is_escaped:
        values = [_restored(value) for value in values]
    return columns.column_of([plain_key(key) for key in values] if is_key else values)


def _widened(array: pa.Array) -> pa.Array:
    """The array in the type that a typed column has for its values, if there is one."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    types, kind = pa.types, array.type
    for matches, wide in (
        (types.is_integer(kind), pa.int64()),
        (types.is_floating(kind), pa.float64()),
        (types.is_large_string(kind) or types.is_string_view(kind), pa.string()),
        (types.is_large_binary(kind) or types.is_binary_view(kind), pa.binary()),
        (types.is_fixed_size_binary(kind), pa.binary()),
        (types.is_timestamp(kind) and not kind.tz, columns.TIMES),
    ):
        if matches and kind != wide:
            with suppress(pa.ArrowInvalid):  # Some value does not fit, so Python will take them.
                return array.cast(wide)
    return array


def _own_numbers(array: pa.Array) -> pa.Array:
    """An Arrow array of numbers may be a view of a NumPy array that will be filled again."""
    return pa.concat_arrays([array]) if pa.types.is_primitive(array.type) else array


def _restored(value: Any) -> Any:
    if isinstance(value, str):
        is_clean = value.isascii() or max(value) < "\U0010ff80"
        return value if is_clean else escape.restore(pa.array([value]))[0]
    if type(value) in (list, tuple):
        return type(value)(map(_restored, value))
    if type(value) is dict:
        return {_restored(name): _restored(field) for name, field in value.items()}
    return value
