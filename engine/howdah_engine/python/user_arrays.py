"""Makes typed columns of the Arrow and NumPy arrays that a job's own code returns."""

import sys
from collections.abc import Callable, Iterator, MappingView, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import plain_key
from howdah_engine.formats.arrow import escape
from howdah_engine.formats.arrow.odd_values import to_list, to_python
from howdah_engine.formats.arrow.schemas import family
from howdah_engine.kernels.arrays import show_pandas_to_arrow
from howdah_engine.protocol.errors import JobMistake

_ARRAYS = (pa.Array, pa.ChunkedArray, np.ndarray)
_WIDE_TYPES = {
    family(kind): kind
    for kind in (pa.int64(), pa.float64(), pa.string(), pa.binary(), columns.TIMES)
}


def is_batch_result(result: Any) -> bool:
    """Whether it is meant as columns. A `close()` may instead give pairs one by one."""
    if not (isinstance(result, tuple) and result):
        return _is_table(result)
    return is_columns(result[0]) or _is_stream(result[0])


def without_tables(result: Any, role: str = "mapper") -> Any:
    """Turn the tables and Series in a result into arrays. `table` alone is `(None, table)`."""
    if _is_table(result):
        result = None, result
    if not (isinstance(result, tuple) and len(result) == 2):
        return result
    keys, values = (_as_array(data, role) for data in result)
    if keys is None and is_columns(values):
        keys = pa.nulls(_lengths(values)[0])
    return keys, values


def _as_array(data: Any, role: str) -> Any:
    if is_columns(data) or not _is_stream(data):
        return data
    try:
        return _rows_of(data) if _is_table(data) else column_of_series(data)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise JobMistake(
            f"Give each column of the @batch {role}'s table one name and one type that Arrow "
            f"has. Its {type(data).__name__} cannot be converted: {str(error)[:300]}"
        ) from None


def _is_stream(data: Any) -> bool:
    return hasattr(type(data), "__arrow_c_stream__")


def _is_table(data: Any) -> bool:
    return _is_stream(data) and hasattr(type(data), "columns")


def _is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if is_pandas := bool(pandas and isinstance(data, pandas.DataFrame | pandas.Series)):
        show_pandas_to_arrow()
    return is_pandas


def column_of_series(series: Any) -> "pa.Array | pa.ChunkedArray":
    column = pa.array(series) if _is_pandas(series) else pa.chunked_array(series)
    refuse_periods(pa.schema({"values": column.type}))
    return column


def refuse_periods(schema: pa.Schema) -> None:
    """Arrow holds a pandas Period as a bare count, such as 648 for January 2024."""
    for field in schema:
        if getattr(field.type, "extension_name", None) == "pandas.period":
            raise ValueError(f"{field.name!r} holds Periods, which need .astype(str) first")


def _rows_of(data: Any) -> "pa.Array | pa.ChunkedArray":
    if _is_pandas(data):  # An index with no name only numbers the rows.
        has_name = any(name is not None for name in data.index.names)
        data = pa.Table.from_pandas(data, preserve_index=has_name, nthreads=1)
    table = pa.table(data)
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError(f"its columns are {table.column_names}")
    refuse_periods(table.schema)
    return table.to_struct_array() if table.num_columns and table.num_rows else pa.nulls(0)


def count_pairs(result: Any, role: str = "mapper") -> int:
    """Count a `@batch` function's pairs, and raise unless it returned keys and values, or None."""
    if result is None:
        return 0
    if not (isinstance(result, tuple) and len(result) == 2 and is_columns(result[0])):
        raise JobMistake(
            f"A @batch {role} returns a table, or an Arrow or NumPy array of keys and then their "
            "values: an array, a table or a single value. Write: return keys, values. "
            f"This one {_describe(result)}."
        )
    keys, values = result
    lengths = {*_lengths(keys), *(_lengths(values) if is_columns(values) else ())}
    if len(lengths) > 1:
        raise JobMistake(
            f"The @batch {role} returned arrays of different lengths: {sorted(lengths)}. Each key "
            "needs one value."
        )
    if (count := lengths.pop()) and not is_columns(values):
        _refuse_arrays_in(values, role)
    return count


def _describe(result: Any) -> str:
    if isinstance(result, Iterator):
        return "is a generator"
    if isinstance(result, tuple):
        return f"returned ({', '.join(type(item).__name__ for item in result[:8])})"
    return f"returned one {type(result).__name__}"


def typed_columns(keys: Any, values: Any, is_escaped: bool) -> tuple[pa.Array, pa.Array]:
    """Make columns of a `@batch` mapper's result, which must hold at least one pair."""
    if is_columns(values):
        return typed_column(keys, is_escaped, True), typed_column(values, is_escaped, False)
    if isinstance(values, pa.Scalar):
        is_fine = "time64[ns]" in str(values.type)
        values = to_python(values) if is_fine else values.as_py()
    elif isinstance(values, np.generic) and values.dtype.kind not in "mM":
        values = values.item()
    value = _restored(values) if is_escaped else values
    return typed_column(keys, is_escaped, True), columns.repeated(value, _lengths(keys)[0])


def is_columns(value: Any) -> bool:
    """Whether it is an array, a list, or a tuple of those, which stands for rows of tuples."""
    if isinstance(value, tuple):
        return bool(value) and all(map(is_columns, value))
    return isinstance(value, (*_ARRAYS, list)) and getattr(value, "ndim", 1) > 0


def _refuse_arrays_in(scalar: Any, role: str) -> None:
    """A Series, or an array beside a scalar, would otherwise go whole to every key."""
    if isinstance(scalar, tuple | dict):
        for field in scalar.values() if isinstance(scalar, dict) else scalar:
            _refuse_arrays_in(field, role)
    elif isinstance(scalar, range | Iterator | MappingView) or (
        hasattr(scalar, "__array__") and getattr(scalar, "ndim", 1) > 0
    ):
        raise JobMistake(
            f"A @batch {role}'s values are an Arrow or NumPy array, a tuple of such arrays, or a "
            "table. Make one, as with series.to_numpy(), pa.table(columns) or "
            f"np.full(len(keys), 1). These hold the {type(scalar).__name__}."
        )


def _lengths(value: Any) -> Sequence[int]:
    if isinstance(value, tuple):
        return [length for part in value for length in _lengths(part)]
    return [len(value)]


def typed_column(data: Any, is_escaped: bool, is_key: bool) -> pa.Array:
    """Make a column of one or more rows, which later changes to `data` cannot reach."""
    if isinstance(data, pa.ChunkedArray):
        data = data.combine_chunks()
    if is_key and isinstance(data, pa.StructArray) and not data.null_count:
        data = tuple(columns.fields_of(data))
    if isinstance(data, tuple):
        fields = [typed_column(field, is_escaped, is_key) for field in data]
        if len(fields) <= columns.MAX_FIELDS:
            return columns.struct_of(fields)
        return columns.column_of(list(zip(*map(columns.values_of, fields), strict=True)))
    if type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind in "biuf":
        # `astype` copies, since the mapper may fill the same array again.
        data = pa.array(data.astype(data.dtype.newbyteorder("=")))
    if isinstance(data, pa.Array):
        data = _widened(data)
        if columns.is_plain(data):
            if is_escaped and pa.types.is_string(data.type):
                return escape.restore_bytes(data).view(pa.string())
            # An Arrow array of numbers may be a view of a NumPy array that will be filled again.
            return pa.concat_arrays([data]) if pa.types.is_primitive(data.type) else data
        values = to_list(data)
    elif isinstance(data, list) or data.dtype.kind in "mM":  # `tolist` makes nanoseconds an int.
        values = list(data)
    else:
        values = data.tolist()
    if is_escaped:
        values = [_restored(value) for value in values]
    return columns.column_of([plain_key(key) for key in values] if is_key else values)


def _widened(array: pa.Array) -> pa.Array:
    """Cast to the type that the same Python values would get, such as int16 to int64."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if (wide := _WIDE_TYPES.get(family(array.type), array.type)) != array.type:
        with suppress(pa.ArrowInvalid):  # Some value does not fit, so Python will take them.
            return array.cast(wide)
    return array


def with_strings(change: Callable[[str], str], value: Any) -> Any:
    """`value`, with `change` applied to each string within it."""
    if isinstance(value, str):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(with_strings(change, item) for item in value)
    if type(value) is dict:
        return dict(with_strings(change, item) for item in value.items())
    return value


_restored = partial(with_strings, escape.restore)
