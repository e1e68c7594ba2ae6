"""`PairBatch`, the form in which pairs move through the engine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.kernels.arrays import Numbers, starts_from

# A batch's cost is the memory that sorting it takes, copies and indexes included.
COST_PER_BYTE = 2
COST_PER_PAIR = 48
_COST_PER_ARRAY = 512
_COST_PER_FLAG = 24  # A flag is tiny in a column, but as long as a number in a key's bytes.


@dataclass(frozen=True, slots=True)
class PairBatch:
    """One or more pairs. Key `i` has the values from `starts[i]` up to `starts[i + 1]`.

    With no `starts` each key has one value. `order` holds what each value is to be sorted by,
    within its key. The pairs (a, 1), (a, 2), (b, 3) may be held either way:

        keys [a, a, b], values [1, 2, 3]
        keys [a, b],    values [1, 2, 3], starts [0, 2, 3]

    In a *sorted* batch the keys rise, and none occurs twice. In a series of sorted batches, the
    last key of one may also be the first of the next.
    """

    keys: Keys
    values: pa.Array
    order: Keys | None = None
    starts: Numbers | None = None

    @staticmethod
    def concat(parts: Sequence["PairBatch"]) -> "PairBatch":
        if len(parts) == 1:
            return parts[0]
        orders = [part.order for part in parts if part.order is not None]
        grouped = any(part.starts is not None for part in parts)
        return PairBatch(
            Keys.concat([part.keys for part in parts]),
            columns.concat([part.values for part in parts]),
            Keys.concat(orders) if orders else None,
            starts_from(np.concatenate([part.counts() for part in parts])) if grouped else None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def counts(self) -> Numbers:
        """How many values each key has."""
        if self.starts is None:
            return np.ones(len(self), np.int64)
        return self.starts[1:] - self.starts[:-1]

    def key_per_pair(self) -> pa.Array:
        """The column of keys, with each key as often as it has values."""
        if self.starts is None:
            return self.keys.column
        rows = np.repeat(np.arange(len(self.keys)), self.counts())
        return columns.take_rows(self.keys.column, rows)

    def sort_key_at(self, row: int) -> tuple[bytes, bytes]:
        """What one pair sorts by."""
        key = row if self.starts is None else _key_of(self.starts, row)
        return self.keys.bytes_at(key), b"" if self.order is None else self.order.bytes_at(row)

    def slice(self, start: int, end: int) -> "PairBatch":
        first, last, starts = keys_between(self.starts, start, end)
        order = None if self.order is None else self.order.slice(start, end)
        return PairBatch(
            self.keys.slice(first, last), self.values.slice(start, end - start), order, starts
        )

    def starting_with(self, key: Keys) -> "PairBatch":
        """Show the first key as an equal one: it may be 1 in one batch and 1.0 in the next."""
        count = len(self.keys)
        keys = Keys.concat([key, self.keys.slice(1, count)]) if count > 1 else key
        return PairBatch(keys, self.values, self.order, self.starts)

    def value_arrays(self) -> list[pa.Array]:
        return [self.values] if self.order is None else [self.values, *self.order.arrays()]

    def size_bytes(self) -> int:
        """The memory that the batch keeps alive."""
        return sum(a.get_total_buffer_size() for a in self.keys.arrays() + self.value_arrays())

    def cost(self) -> int:
        arrays = len(self.keys.arrays()) + len(self.value_arrays())
        overhead = COST_PER_PAIR * len(self) + _COST_PER_ARRAY * arrays
        flags = _flags_in(self.keys.column.type) * len(self.keys)
        flags += _flags_in(self.order.column.type) * len(self) if self.order else 0
        return COST_PER_BYTE * self.size_bytes() + _COST_PER_FLAG * flags + overhead


def _flags_in(kind: pa.DataType) -> int:
    """The most fields of one key that are `None` or a `bool`."""
    counts = [_flags_in(kind.field(number).type) for number in range(kind.num_fields)]
    if not counts:
        return kind in (pa.null(), pa.bool_())
    return max(counts) if pa.types.is_union(kind) else sum(counts)


def _key_of(starts: Numbers, row: int) -> int:
    return int(starts.searchsorted(row, "right")) - 1


def keys_between(starts: Numbers | None, start: int, end: int) -> tuple[int, int, Numbers | None]:
    """The range of keys that a range of pairs belongs to, and their starts within it."""
    if starts is None:
        return start, end, None
    first, last = _key_of(starts, start), _key_of(starts, end - 1) + 1
    if last - first == end - start:
        return first, last, None
    inner = starts[first : last + 1] - start
    inner[0], inner[-1] = 0, end - start
    return first, last, inner
