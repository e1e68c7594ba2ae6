"""A `@batch` mapper's keys and values as rows that keep their Arrow and NumPy types.

The rows are those that `tables.rows_of` makes of the same pairs, as one struct array.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.formats.arrow.casting import rows_at
from howdah_engine.formats.arrow.escape import may_hold_escapes
from howdah_engine.formats.arrow.inference import array_of, from_numpy
from howdah_engine.formats.arrow.schemas import family, tuple_names
from howdah_engine.python.user_arrays import is_columns

_NOT_IN_PARQUET = ("_union<", "run_end_encoded<", "_interval")


class _NeedsPython(ValueError):
    """Only the Python values show what the rows are."""


def arrow_rows(keys: Any, values: Any, is_escaped: bool) -> "pa.StructArray | None":
    """Return None if the pairs must be written as Python values, which also reports faults."""
    try:
        keys = _array(keys, is_escaped)
        if not is_columns(values):
            values = rows_at(_array(_as_one_row(values), is_escaped), np.zeros(len(keys), np.int8))
        return _rows(keys, _array(values, is_escaped))
    except (ValueError, TypeError, OverflowError, RecursionError, pa.ArrowNotImplementedError):
        return None


def _as_one_row(value: Any) -> Any:
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    return np.array([value]) if isinstance(value, np.generic) else [value]


def _array(data: Any, is_escaped: bool) -> pa.Array:
    """Copy `data` to an array, since the mapper may fill the same memory again."""
    if isinstance(data, tuple):
        fields = [_array(field, is_escaped) for field in data]
        return pa.StructArray.from_arrays(fields, tuple_names(len(fields)))
    if isinstance(data, pa.Array | pa.ChunkedArray):
        array = pa.concat_arrays(data.chunks if isinstance(data, pa.ChunkedArray) else [data])
    elif isinstance(data, np.ndarray) and data.dtype != object:
        array = from_numpy(data)
    elif "struct<" in str((array := array_of(list(data))).type):
        raise _NeedsPython  # A dict may be meant as a map.
    kind = str(array.type)
    if any(name in kind for name in _NOT_IN_PARQUET):
        raise _NeedsPython
    if is_escaped and "string" in kind:
        buffers = (buffer for buffer in array.buffers() if buffer)
        if "dictionary<" in kind or any(may_hold_escapes(bytes(each)) for each in buffers):
            raise _NeedsPython
    return array


def _rows(keys: pa.Array, values: pa.Array) -> pa.StructArray:
    if family(keys.type) == "struct" and pa.types.is_null(values.type):
        keys, values = values, keys
    if family(values.type) == "struct":
        columns = values.flatten()
        fields = [
            f.with_nullable(f.nullable or c.null_count > 0)
            for f, c in zip(values.type, columns, strict=True)
        ]
    else:
        columns, fields = [values], [pa.field("value", values.type)]
    names = [field.name for field in fields]
    if len(set(names)) < len(names):
        raise _NeedsPython
    if not pa.types.is_null(keys.type):
        if "key" in names:
            if not columns[place := names.index("key")].equals(keys):
                raise _NeedsPython
            del columns[place], fields[place]
        columns, fields = [keys, *columns], [pa.field("key", keys.type), *fields]
    return pa.StructArray.from_arrays(columns, fields=fields)
