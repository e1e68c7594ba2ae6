"""A column of keys, and what they sort by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import (
    column_bytes,
    is_regular,
    key_bytes,
    needs_python,
    plain_key,
    sort_fields,
)
from howdah_engine.kernels.arrays import Numbers, rows_per_slice
from howdah_engine.kernels.sort_rows import Field

_LONG_KEY_BYTES = 256


@dataclass(frozen=True, slots=True)
class Keys:
    """Keys with equal bytes are one key, which is shown as it first came.

    The bytes are those of `key_bytes`, unless `sort` gives others. Keys of one plain shape are
    sorted field by field, and need none. Others get theirs when first sorted, and keep them.
    """

    column: pa.Array
    sort: pa.Array | None = None

    @staticmethod
    def of(keys: Sequence[Any]) -> "Keys":
        """Make a column of one or more Python keys. Raises `BadKey`."""
        try:
            return Keys(columns.column_of(keys, are_keys=True))
        except columns.NotPlainKey:
            return Keys(columns.column_of([plain_key(key) for key in keys]))

    @staticmethod
    def concat(parts: Sequence["Keys"]) -> "Keys":
        column = columns.concat([part.column for part in parts])
        if all(part.sort is None for part in parts):
            return Keys(column)
        return Keys(column, columns.concat([part.whole_bytes() for part in parts]))

    def __len__(self) -> int:
        return len(self.column)

    def sortable(self) -> "Keys":
        """The same keys, ready for `fields`."""
        if self.sort is not None or is_regular(self.column.type):
            return self
        return Keys(self.column, self.whole_bytes())

    def at_full_size(self) -> "Keys":
        """The same keys, with their bytes if those are long, so that `cost` counts them early."""
        is_long = self.column.get_total_buffer_size() > _LONG_KEY_BYTES * len(self)
        return self.sortable() if is_long and needs_python(self.column.type) else self

    def fields(self) -> list[Field]:
        return sort_fields(self.column) if self.sort is None else [self.sort]

    def text(self) -> pa.Array | None:
        """If the keys are all `str` or all `bytes`, and sort as such, their binary column."""
        is_text = self.sort is None and self.column.type in (pa.string(), pa.binary())
        return self.column.view(pa.binary()) if is_text else None

    def whole_bytes(self) -> pa.Array:
        if self.sort is not None:
            return self.sort
        # Slices keep the copies small. Python takes all at once, to encode each distinct key once.
        step = len(self) if needs_python(self.column.type) else self.rows_per_slice()
        slices = (self.column.slice(start, step) for start in range(0, len(self), step))
        return columns.concat(list(map(column_bytes, slices)))

    def bytes_at(self, row: int) -> bytes:
        """One row of `whole_bytes`."""
        return key_bytes(self.key_at(row)) if self.sort is None else self.sort[row].as_py()

    def key_at(self, row: int) -> Any:
        return columns.value_at(self.column, row)

    def take(self, rows: Numbers) -> "Keys":
        return Keys(*(columns.take_rows(array, rows) for array in self.arrays()))

    def slice(self, start: int, end: int) -> "Keys":
        return Keys(*(array.slice(start, end - start) for array in self.arrays()))

    def rows_per_slice(self) -> int:
        size_bytes = sum(array.get_total_buffer_size() for array in self.arrays())
        return rows_per_slice(len(self), size_bytes)

    def arrays(self) -> list[pa.Array]:
        return [self.column] if self.sort is None else [self.column, self.sort]
