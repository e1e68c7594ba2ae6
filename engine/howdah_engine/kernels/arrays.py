"""Views between Arrow and NumPy arrays that copy nothing. No array here has nulls."""

import contextlib
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Numbers: TypeAlias = npt.NDArray[Any]

_SLICE_BYTES = 2 << 20
_LARGE = (pa.large_binary().id, pa.large_string().id)


def show_pandas_to_arrow() -> None:
    """Let Arrow find pandas, which a fork server hides from it to start faster."""
    with contextlib.suppress(ImportError):  # pandas is not installed, or is too old for Arrow.
        pa.array([0]).to_pandas()


def offsets_of(array: pa.Array) -> Numbers:
    """Where each row of a binary or string array starts in its data, and where the last ends."""
    width = np.int64 if array.type.id in _LARGE else np.int32
    return np.frombuffer(array.buffers()[1], width, len(array) + 1, array.offset * width().nbytes)


def data_of(array: pa.Array) -> Numbers:
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)


def data_bytes(array: pa.Array) -> int:
    """The size of a binary or string array's own rows."""
    offsets = offsets_of(array)
    return int(offsets[-1] - offsets[0])


def to_arrow(numbers: Numbers) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def take(array: pa.Array, rows: Numbers) -> pa.Array:
    return pc.call_function("array_take", [array, to_arrow(rows)])


def rows_per_slice(rows: int, size_bytes: int) -> int:
    """How many rows of a column to copy at a time, so that the copy stays small."""
    return 1 + _SLICE_BYTES * rows // (size_bytes + 16 * rows)


def starts_from(counts: Numbers) -> Numbers:
    """Where each part starts, and where the last ends: [2, 3] gives [0, 2, 5]."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def ranges(starts: Numbers, counts: Numbers) -> Numbers:
    """Ranges end to end: starts [7, 2] and counts [2, 3] give [7, 8, 2, 3, 4]."""
    numbers = np.repeat((starts - starts_from(counts)[:-1]).astype(np.int32), counts)
    numbers += np.arange(len(numbers), dtype=np.int32)
    return numbers


def inverse_of(order: Numbers) -> Numbers:
    """The place of each row in a permutation: [2, 0, 1] gives [1, 2, 0]."""
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.arange(len(order), dtype=np.int32)
    return inverse


def holds_bytes(array: pa.Array) -> bool:
    kind = array.type
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def holds_strings(array: pa.Array) -> bool:
    return array.type in (pa.string(), pa.large_string())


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


def joined(*parts: pa.Array | bytes) -> pa.Array:
    """Each row of the binary columns end to end, with the same `bytes` in every row."""
    cells = [binary_scalar(part) if isinstance(part, bytes) else part for part in (*parts, b"")]
    return pc.binary_join_element_wise(*cells)


def binary_parts(array: pa.Array) -> tuple[memoryview, Numbers]:
    """The bytes of a string or binary array, and its rows' offsets within them."""
    if not len(array):
        return memoryview(b""), np.zeros(1, np.int32)
    if pa.types.is_fixed_size_binary(array.type) or array.type == pa.large_string():
        array = array.cast(pa.large_binary())
    offsets = offsets_of(array)
    return data_of(array)[offsets[0] : offsets[-1]].data, offsets - offsets[0]
