"""Moves between Arrow arrays, NumPy arrays and bytes, without the calls that import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.formats.base import Column
from howdah_engine.kernels.arrays import Numbers, data_of, offsets_of, take


def as_list(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def holds_bytes(column: Column) -> bool:
    """Whether this is an Arrow array of `bytes`."""
    return not isinstance(column, list) and (
        column.type in (pa.binary(), pa.large_binary())
        or pa.types.is_fixed_size_binary(column.type)
    )


def holds_strings(column: Column) -> bool:
    return not isinstance(column, list) and column.type in (pa.string(), pa.large_string())


def binary_array(data: Any, offsets: Numbers) -> pa.Array:
    """Row `i` is `data[offsets[i]:offsets[i + 1]]`. The data is not copied."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def cut_ranges(data: Any, starts: Numbers, ends: Numbers) -> pa.Array:
    """Row `i` is a copy of `data[starts[i]:ends[i]]`."""
    # In this view every other row is a range, and the rest are the gaps.
    bounds = np.empty(2 * len(starts) + 1, np.int32)
    bounds[:-1:2], bounds[1::2], bounds[-1] = starts, ends, len(data)
    return take(binary_array(data, bounds), np.arange(0, 2 * len(starts), 2, dtype=np.int32))


def binary_scalar(data: bytes) -> pa.Scalar:
    return binary_array(data, np.array([0, len(data)]))[0]


def binary_parts(array: pa.Array) -> tuple[memoryview, Numbers]:
    """The bytes of a string or binary array, and its rows' offsets within them."""
    if not len(array):
        return memoryview(b""), np.zeros(1, np.int32)
    if pa.types.is_fixed_size_binary(array.type) or array.type == pa.large_string():
        array = array.cast(pa.large_binary())
    offsets = offsets_of(array)
    return data_of(array)[offsets[0] : offsets[-1]].data, offsets - offsets[0]
