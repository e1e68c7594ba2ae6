"""Records of one length, cut and joined as NumPy's structured arrays."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.formats.base import Batch, Column
from howdah_engine.formats.errors import convert_or_blame
from howdah_engine.kernels.arrays import binary_array, binary_parts, holds_bytes, joined


class FixedBatch(Batch):
    def __init__(
        self, data: bytes, key_bytes: int, value_bytes: int, place: Callable[[int], str]
    ) -> None:
        self._data, self._widths, self.place = data, (key_bytes, value_bytes), place

    def __len__(self) -> int:
        return len(self._data) // sum(self._widths)

    def records(self) -> list[Any]:
        return list(struct.iter_unpack("{}s{}s".format(*self._widths), self._data))

    def arrow(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(list(self.pairs()), ["key", "value"])

    def pairs(self) -> tuple[Column, Column]:
        key_bytes, value_bytes = self._widths
        return self._column(0, key_bytes), self._column(key_bytes, value_bytes)

    def _column(self, offset: int, width: int) -> pa.Array:
        offsets = np.arange(len(self) + 1, dtype=np.int32) * width
        if not width:
            return binary_array(b"", offsets)
        fields = np.ndarray(len(self), f"V{width}", self._data, offset, (sum(self._widths),))
        return binary_array(fields.copy().view(np.uint8), offsets)


def join_records(format: object, length: int, keys: Column, values: Column) -> bytes | memoryview:
    """Arrow joins its own columns. Lists are joined in Python, which also finds a wrong record."""
    if not (isinstance(keys, list) or isinstance(values, list)):
        columns = [column for column in (keys, values) if column.type != pa.null()]
        if columns and all(map(holds_bytes, columns)):
            data, offsets = binary_parts(joined(*(column.cast(pa.binary()) for column in columns)))
            if (np.diff(offsets) == length).all():
                return data
    return convert_or_blame(format, partial(_join_lists, length), keys, values)


def _join_lists(length: int, keys: list[Any], values: list[Any]) -> bytes:
    try:
        records = [
            (b"" if key is None else key) + (b"" if value is None else value)
            for key, value in zip(keys, values, strict=True)
        ]
        data = b"".join(records)
    except TypeError:
        raise TypeError("its key and its value must each be bytes or None") from None
    if wrong := set(map(len, records)) - {length}:
        raise ValueError(f"it has {min(wrong)} bytes, not {length}")
    return data
