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
    """Import it, and undo a fork server's hiding of it. See `preloading`."""
    with contextlib.suppress(ImportError):  # It is not installed, or is too old for Arrow.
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
    """0, and then the running total."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def ranges(starts: Numbers, counts: Numbers) -> Numbers:
    """`counts[0]` numbers from `starts[0]` on, then `counts[1]` from `starts[1]`, and so on."""
    numbers = np.repeat((starts - starts_from(counts)[:-1]).astype(np.int32), counts)
    numbers += np.arange(len(numbers), dtype=np.int32)
    return numbers


def inverse_of(order: Numbers) -> Numbers:
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.arange(len(order), dtype=np.int32)
    return inverse
