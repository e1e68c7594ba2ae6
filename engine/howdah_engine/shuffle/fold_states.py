"""What each fold keeps of a key's values, which is its *state*, and how states are merged.

    fold      the state of 3, 5, 4      its result
    sum       12                        12
    count     3                         3
    mean      (12, 3)                   4.0
    top(2)    5, 4, as two rows         [5, 4]

Columns of plain numbers are folded by NumPy. Python folds the rest, and whatever NumPy would get
wrong: a sum that may pass 64 bits, and the least or greatest among NaNs or signed zeros.

Among values with no order between them, as with a NaN, what `min` and `max` give depends on the
values before. So a merge that is not the last keeps each value that could still be the result.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, pairwise
from operator import gt, lt, truediv
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import is_regular, sort_fields
from howdah_engine.kernels.arrays import Numbers, starts_from, to_arrow
from howdah_engine.kernels.groups import best_rows, fold_numbers, may_overflow
from howdah_engine.protocol.errors import show

_USE_NUMBERS = "Have the mapper yield numbers, or write: def reducer(key, values):"


class Grouped(NamedTuple):
    """A column in which key `i` has the rows from `starts[i]`. With no `starts`, each has one."""

    column: pa.Array
    starts: Numbers | None = None

    @property
    def bounds(self) -> Numbers:
        return np.arange(len(self.column) + 1) if self.starts is None else self.starts

    def groups(self) -> Numbers:
        counts = np.diff(self.bounds)
        return np.repeat(np.arange(len(counts)), counts)

    def lists(self) -> Iterable[list[Any]]:
        values = columns.values_of(self.column)
        return (values[start:end] for start, end in pairwise(self.bounds.tolist()))


class BadValues(Exception):
    """A fold cannot take these values. Whoever knows the key at `index` words the error."""

    def __init__(self, fold: "Fold", index: int, values: str, why: str) -> None:
        self.what, self.index, self.why = f"{fold.name} cannot take the {values}", index, why


class Fold(ABC):
    name: str

    def start(self, values: pa.Array) -> pa.Array:
        """The state of each value by itself."""
        return values

    def merge_numbers(self, states: pa.Array) -> Callable[[Numbers, int], pa.Array] | None:
        """If NumPy can merge these, a function of each row's group and the count of groups.

        The rows may be in any order, and it leaves one for each group.
        """
        return None

    def merge(self, states: Grouped, is_last: bool) -> Grouped:
        if merge := self.merge_numbers(states.column):
            return Grouped(merge(states.groups(), len(states.bounds) - 1))
        return self._merge_others(states, is_last)

    def finish(self, states: Grouped) -> pa.Array:
        """Each key's result, after the last merge."""
        return states.column

    @abstractmethod
    def _merge_others(self, states: Grouped, is_last: bool) -> Grouped: ...

    def _each(self, step: Callable[[list[Any]], Any], lists: Iterable[list[Any]]) -> list[Any]:
        results: list[Any] = []
        for values in lists:
            try:
                results.append(step(values))
            except (TypeError, ValueError, ArithmeticError) as error:
                why = f"{error}. {_USE_NUMBERS}"
                raise BadValues(self, len(results), f"values {show(values)}", why) from None
        return results

    def _chosen(self, choose: Callable[[list[Any]], list[int]], states: Grouped) -> Grouped:
        """Keep of each key's values those at the positions that `choose` gives."""
        positions = self._each(choose, states.lists())
        counts = np.fromiter(map(len, positions), np.int64)
        rows = np.fromiter(chain.from_iterable(positions), np.int64)
        return _kept(states, rows + np.repeat(states.bounds[:-1], counts), counts)


class Sum(Fold):
    def __init__(self, name: str = "sum()") -> None:
        self.name = name

    def merge_numbers(self, states: pa.Array) -> Callable[[Numbers, int], pa.Array] | None:
        numbers = numbers_of(states.cast(pa.int64()) if states.type == pa.bool_() else states)
        if numbers is None or (numbers.dtype.kind == "i" and may_overflow(numbers)):
            return None
        return lambda groups, count: to_arrow(fold_numbers(np.add, numbers, groups, count))

    def _merge_others(self, states: Grouped, is_last: bool) -> Grouped:
        lists = list(states.lists())
        if any(issubclass(kind, np.generic) for kind in set(map(type, chain.from_iterable(lists)))):
            lists = [list(map(_unbounded, values)) for values in lists]
        return Grouped(columns.column_of(self._each(sum, lists)))


class Count(Sum):
    def start(self, values: pa.Array) -> pa.Array:
        return columns.repeated(1, len(values))


class Extreme(Fold):
    def __init__(self, builtin: Callable[..., Any]) -> None:
        self.name, self._builtin = f"{builtin.__name__}()", builtin

    def merge_numbers(self, states: pa.Array) -> Callable[[Numbers, int], pa.Array] | None:
        numbers, operation = numbers_of(states), np.minimum if self._builtin is min else np.maximum
        if numbers is None or (
            numbers.dtype.kind == "f"
            and (np.isnan(numbers).any() or np.signbit(numbers[numbers == 0]).any())
        ):
            return None
        return lambda groups, count: to_arrow(fold_numbers(operation, numbers, groups, count))

    def _merge_others(self, states: Grouped, is_last: bool) -> Grouped:
        if sorts_as_python(states.column):
            return _best(states, 1, self._builtin is max)
        if is_ordered(states.column):
            return Grouped(columns.column_of(self._each(self._builtin, states.lists())))
        return self._chosen(partial(self._candidates, is_last), states)

    def _candidates(self, is_last: bool, values: Iterable[Any]) -> list[int]:
        """The positions of those values that give the same result as all, whatever came before."""
        beats = lt if self._builtin is min else gt
        rest = enumerate(values)
        rows, (_, best) = [0], next(rest)
        for row, value in rest:
            if beats(value, best):
                rows[-1], best = row, value
            elif not (is_last or beats(best, value) or value == best or _is_nan(value)):
                rows.append(row)  # A NaN never beats a value before it, so it is no candidate.
                best = value
        return rows


class Top(Fold):
    def __init__(self, most: int) -> None:
        self.name, self._most = f"folds.top({most})", most

    def finish(self, states: Grouped) -> pa.Array:
        return columns.column_of(list(states.lists()))

    def _merge_others(self, states: Grouped, is_last: bool) -> Grouped:
        if sorts_as_python(states.column):
            return _best(states, self._most, are_largest=True)
        return self._chosen(self._largest, states)

    def _largest(self, values: list[Any]) -> list[int]:
        if any(map(_holds_nan, values)):
            raise ValueError("a NaN is neither larger nor smaller than a number")
        return heapq.nlargest(self._most, range(len(values)), key=values.__getitem__)


class Rows(list[Any]):
    """A state of several rows, as one field of a tuple."""


class Fields(Fold):
    """Folds tuples field by field."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.name, self.folds = f"A tuple of {len(folds)} folds", folds

    def start(self, values: pa.Array) -> pa.Array:
        fields = zip(self.folds, self.fields_in(values), strict=True)
        return columns.struct_of([fold.start(field) for fold, field in fields])

    def fields_in(self, values: pa.Array) -> list[pa.Array]:
        """The column that each fold takes."""
        width = len(self.folds)
        if columns.holds_tuples(values.type) and values.type.num_fields == width:
            return columns.fields_of(values)
        tuples = columns.values_of(values)
        for row, value in enumerate(tuples):
            if not isinstance(value, tuple | list) or len(value) != width:
                why = f"each value must be a tuple of {width}, with a field for each fold."
                raise BadValues(self, row, f"value {show(value)}", why)
        return [columns.column_of(field) for field in zip(*tuples, strict=True)]

    def merge_numbers(self, states: pa.Array) -> Callable[[Numbers, int], pa.Array] | None:
        fields = zip(self.folds, columns.fields_of(states), strict=True)
        merges = [merge for fold, field in fields if (merge := fold.merge_numbers(field))]
        if len(merges) < len(self.folds):
            return None
        return lambda groups, count: columns.struct_of([merge(groups, count) for merge in merges])

    def finish(self, states: Grouped) -> pa.Array:
        results = []
        for fold, field in zip(self.folds, columns.fields_of(states.column), strict=True):
            rows = _unpacked(Grouped(field))
            results.append(fold.finish(rows if rows.starts is None else fold.merge(rows, True)))
        return columns.struct_of(results)

    def _merge_others(self, states: Grouped, is_last: bool) -> Grouped:
        fields = zip(self.folds, columns.fields_of(states.column), strict=True)
        merged = [fold.merge(_unpacked(Grouped(f, states.starts)), is_last) for fold, f in fields]
        return Grouped(columns.struct_of(list(map(_packed, merged))))


class Mean(Fields):
    def __init__(self) -> None:
        super().__init__([Sum("folds.mean"), Count()])
        self.name = "folds.mean"

    def fields_in(self, values: pa.Array) -> list[pa.Array]:
        return [values, values]

    def finish(self, states: Grouped) -> pa.Array:
        totals, counts = columns.fields_of(states.column)
        numbers = numbers_of(totals)
        if numbers is not None and (numbers.dtype.kind == "f" or abs(numbers / 2**53).max() < 1):
            return to_arrow(numbers / counts.to_numpy())
        pairs = map(list, columns.values_of(states.column))
        return columns.column_of(self._each(lambda pair: truediv(*pair), pairs))


def numbers_of(column: pa.Array) -> Numbers | None:
    return column.to_numpy() if column.type in (pa.int64(), pa.float64()) else None


def sorts_as_python(column: pa.Array) -> bool:
    """Whether `sort_fields` takes the column, and compares any two rows as Python does."""
    return is_regular(column.type) and column.type != pa.null() and is_ordered(column)


def _best(states: Grouped, most: int, are_largest: bool) -> Grouped:
    rows = best_rows(sort_fields(states.column), states.groups(), most, are_largest)
    return _kept(states, rows, np.minimum(np.diff(states.bounds), min(most, len(rows))))


def _kept(states: Grouped, rows: Numbers, counts: Numbers) -> Grouped:
    starts = starts_from(counts) if len(rows) > len(counts) else None
    return Grouped(columns.take_rows(states.column, rows), starts)


def _packed(states: Grouped) -> pa.Array:
    if states.starts is None:
        return states.column
    return columns.column_of([Rows(rows) if len(rows) > 1 else rows[0] for rows in states.lists()])


def _unpacked(states: Grouped) -> Grouped:
    if not columns.holds_pickles(states.column.type):
        return states
    lists = [each if type(each) is Rows else [each] for each in columns.values_of(states.column)]
    starts = starts_from(np.fromiter(map(len, lists), np.int64))
    if starts[-1] == len(lists):
        return states
    return Grouped(columns.column_of(list(chain.from_iterable(lists))), starts.take(states.bounds))


def is_ordered(column: pa.Array) -> bool:
    """Whether the column holds no NaN, and no object whose comparisons are its own."""
    kind = column.type
    if pa.types.is_union(kind):
        return all(map(is_ordered, columns.variants_of(column)[1].values()))
    if columns.holds_makers(kind):
        return is_ordered(column.field(1))
    if pa.types.is_struct(kind):
        return all(map(is_ordered, columns.fields_of(column)))
    if pa.types.is_floating(kind):
        return not np.isnan(column.to_numpy()).any()
    return bool(kind != columns.PICKLES)


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(value != value)


def _holds_nan(value: Any) -> bool:
    return any(map(_holds_nan, value)) if isinstance(value, tuple | list) else _is_nan(value)


def _unbounded(value: Any) -> Any:
    """Make NumPy's integers into Python's, whose sums do not wrap."""
    return int(value) if isinstance(value, np.generic) and value.dtype.kind in "biu" else value
