"""What a reducer works out from all of a key's items, with exactly Python's result or not at all.

Each aggregate takes a column of items in the order of their keys. A key may have no items, where
the reducer has filtered them.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import needs_python, sort_fields
from howdah_engine.columnar.keys import Keys
from howdah_engine.kernels.arrays import Numbers, starts_from, to_arrow
from howdah_engine.kernels.groups import best_rows, distinct_rows, fold_numbers, may_overflow
from howdah_engine.kernels.sort_ints import changes
from howdah_engine.shuffle.fold_states import Grouped, is_ordered, numbers_of, sorts_as_python

_NUMBERS = pa.bool_(), pa.int64(), pa.float64()


class Unsure(Exception):
    """Only the interpreter can tell what the reducer does with these values."""


class Aggregate:
    def results(self, items: pa.Array, groups: Numbers, count: int) -> pa.Array:
        """The result for each of `count` keys. `groups` has each item's key, and never falls."""
        is_first = changes(groups)
        if not len(groups):
            return self._of_no_items(count)
        if (found := int(is_first.sum())) == count:
            return self._of_groups(items, groups, count)
        codes = np.zeros(count, np.int8)
        codes[groups] = 1
        some = self._of_groups(items, np.cumsum(is_first) - 1, found)
        return columns.spread(codes, {0: self._of_no_items(count - found), 1: some})

    def shrunk(self, items: pa.Array) -> pa.Array:
        """Few items that stand for the first ones of a key, whatever follows them."""
        return self._of_groups(items, np.zeros(len(items), np.intp), 1)

    def _of_groups(self, items: pa.Array, groups: Numbers, count: int) -> pa.Array:
        raise NotImplementedError

    def _of_no_items(self, count: int) -> pa.Array:
        return columns.repeated(0, count)


@dataclass(frozen=True)
class Total(Aggregate):
    """`total = start()`, and then `total += item` for each. With no `start`, the builtin `sum`."""

    start: type | None = None  # It is `int` or `float`, for 0 or 0.0.

    def shrunk(self, items: pa.Array) -> pa.Array:
        return items if self._is_compensated(items) else super().shrunk(items)

    def _is_compensated(self, items: pa.Array) -> bool:
        """From 3.12 on, `sum` also keeps its rounding errors, in a way that varies by version."""
        has_floats = any(leaf == pa.float64() for _, leaf in columns.leaves_of(items.type))
        return sys.version_info >= (3, 12) and self.start is None and has_floats

    def _of_no_items(self, count: int) -> pa.Array:
        return columns.repeated((self.start or int)(), count)

    def _of_groups(self, items: pa.Array, groups: Numbers, count: int) -> pa.Array:
        is_mixed = pa.types.is_union(items.type)
        codes, variants = columns.variants_of(items) if is_mixed else (groups, {0: items})
        parts = {code: _numbers(part) for code, part in variants.items()}
        if self._is_compensated(items):
            lists = Grouped(items, starts_from(np.bincount(groups))).lists()
            return columns.column_of(list(map(sum, lists)))
        if not is_mixed:
            numbers = parts[0].astype(float, copy=False) if self.start is float else parts[0]
            if numbers.dtype.kind == "i" and may_overflow(numbers):
                raise Unsure
            return to_arrow(fold_numbers(np.add, numbers, groups, count))
        # Small integers add up to the same as floats. A total is a float from its first float on.
        numbers, is_float = np.empty(len(items)), np.full(count, self.start is float)
        for code, part in parts.items():
            numbers[codes == code] = part
            if part.dtype.kind == "f":
                is_float[groups[codes == code]] = True
            elif np.abs(part.astype(float)).sum() >= 2**51:
                raise Unsure
        totals = fold_numbers(np.add, numbers, groups, count)
        found = {0: totals[~is_float].astype(np.int64), 1: totals[is_float]}
        some = {code: to_arrow(part) for code, part in found.items() if len(part)}
        return columns.spread(is_float.astype(np.int8), some)


@dataclass(frozen=True)
class Count(Total):
    """It is given a 1 for each item."""


@dataclass(frozen=True)
class DistinctCount(Aggregate):
    def shrunk(self, items: pa.Array) -> pa.Array:
        return columns.take_rows(items, self._firsts(items, np.zeros(len(items), np.intp)))

    def _of_groups(self, items: pa.Array, groups: Numbers, count: int) -> pa.Array:
        return to_arrow(np.bincount(groups.take(self._firsts(items, groups))).astype(np.int64))

    def _firsts(self, items: pa.Array, groups: Numbers) -> Numbers:
        if needs_python(items.type) or not is_ordered(items):  # In a set, NaNs differ.
            raise Unsure
        return distinct_rows(Keys(items).sortable().fields(), groups)


@dataclass(frozen=True)
class Best(Aggregate):
    """The least or the largest item."""

    is_largest: bool
    is_ranked: bool = False  # Each item is a pair: what it is compared by, and what is given.
    most: int | None = None  # If it is set, the result is a list of so many, the best first.
    last_wins: bool = False  # Among equal items.
    # A loop compares its items with a first value, of this type. With no items it gives None.
    rival: type | None = None

    def shrunk(self, items: pa.Array) -> pa.Array:
        return columns.take_rows(items, self._rows(items, np.zeros(len(items), np.intp)))

    def _of_no_items(self, count: int) -> pa.Array:
        if self.most is None and self.rival is None:
            raise Unsure
        return columns.repeated(None if self.most is None else [], count)

    def _of_groups(self, items: pa.Array, groups: Numbers, count: int) -> pa.Array:
        rows = self._rows(items, groups)
        best = columns.take_rows(items.field(1) if self.is_ranked else items, rows)
        if self.most is None:
            return best
        starts = starts_from(np.bincount(groups.take(rows)))
        return columns.column_of(list(Grouped(best, starts).lists()))

    def _rows(self, items: pa.Array, groups: Numbers) -> Numbers:
        ranks = items.field(0) if self.is_ranked else items
        if not sorts_as_python(ranks) or not self._compares(ranks.type):
            raise Unsure
        fields = sort_fields(ranks)
        return best_rows(fields, groups, self.most or 1, self.is_largest, self.last_wins)

    def _compares(self, kind: pa.DataType) -> bool:
        if self.rival in (int, float):
            return kind in _NUMBERS
        return self.rival is not str or bool(kind == pa.string())


def _numbers(column: pa.Array) -> Numbers:
    numbers = numbers_of(column.cast(pa.int64()) if column.type == pa.bool_() else column)
    if numbers is None:
        raise Unsure
    return numbers
