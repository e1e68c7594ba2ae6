"""The builtins `sum`, `min` and `max` as reducers and combiners, with Python's own results.

Columns of plain numbers are folded by NumPy. Python folds the rest, and whatever NumPy would get
wrong: a sum that may pass 64 bits, and the least or greatest among NaNs or signed zeros.

Among values with no order between them, as with a NaN, what `min` and `max` give depends on the
values before. So a fold that is not the last keeps each value that could still be the result.

To fold unsorted pairs, each key gets a number, and its values are folded into the slot of that
number. Here the numbers are 0, 1, 0:

>>> pairs = PairBatch(Keys.of(["b", "a", "b"]), columns.column_of([1, 2, 3]))
>>> folded = fold_unsorted(sum, pairs, batch_cost=1000)
>>> folded.keys.column.to_pylist(), folded.values.to_pylist()
(['b', 'a'], [4, 2])
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from operator import gt, lt
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels.arrays import Numbers, starts_from, to_arrow
from howdah_engine.kernels.sort_rows import distinct, hashed
from howdah_engine.protocol.errors import JobMistake, show
from howdah_engine.shuffle.sorted_batch import SortedBatch

Fold = Callable[[Iterable[Any]], Any]


def fold_unsorted(fold: Fold, batch: PairBatch, batch_cost: int) -> PairBatch:
    """Fold a batch that has no `starts` as far as it can be. The keys come out in any order."""
    numbers = _foldable(fold, batch.values)
    if numbers is None:
        folded = PairBatch.concat(list(fold_sorted(fold, SortedBatch(batch).batches(batch_cost))))
        return (
            folded
            if folded.starts is None
            else PairBatch(Keys(folded.key_per_pair()), folded.values)
        )
    keys, groups = _group(batch.keys)
    return PairBatch(keys, _fold_numbers(fold, numbers, groups, len(keys)))


def _group(keys: Keys) -> tuple[Keys, Numbers]:
    """The distinct keys in any order, and each row's position among them."""
    if (text := keys.text()) is not None:  # Equal keys are alike, so no first row need be found.
        found, groups = hashed(text)
        return Keys(found.view(keys.column.type)), groups
    keys = keys.sortable()
    firsts, groups = distinct(keys.fields())
    return keys.take(firsts), groups


def fold_sorted(
    fold: Fold, batches: Iterable[PairBatch], is_last: bool = False
) -> Iterator[PairBatch]:
    """Fold sorted batches. The last fold leaves one pair for each key, even if it spans batches."""
    held: PairBatch | None = None  # Its last key may go on in the next batch.
    for batch in batches:
        folded = _fold_batch(fold, batch, is_last=False)
        if held is not None:
            last = held.slice(len(held) - 1, len(held))
            if last.keys.bytes_at(0) == folded.keys.bytes_at(0):
                count = int(folded.counts()[0])
                both = columns.concat([last.values, folded.values[:count]])
                starts = np.array([0, len(both)])
                joined = _fold_batch(fold, PairBatch(last.keys, both, starts=starts), is_last)
                rest = [folded.slice(count, len(folded))] if len(folded) > count else []
                folded = PairBatch.concat([joined, *rest])
                held = held.slice(0, len(held) - 1) if len(held) > 1 else None
            if held is not None:
                yield held
        is_done = folded.starts is None or not is_last
        held = folded if is_done else _fold_batch(fold, folded, is_last)
    if held is not None:
        yield held


def _fold_batch(fold: Fold, batch: PairBatch, is_last: bool) -> PairBatch:
    starts = np.arange(len(batch) + 1) if batch.starts is None else batch.starts
    numbers = _foldable(fold, batch.values)
    if numbers is not None:
        groups = np.repeat(np.arange(len(batch.keys)), batch.counts())
        return PairBatch(batch.keys, _fold_numbers(fold, numbers, groups, len(batch.keys)))
    values = columns.values_of(batch.values)
    if fold is sum and any(issubclass(kind, np.generic) for kind in set(map(type, values))):
        values = list(map(_unbounded, values))
    is_plain = fold is sum or _is_ordered(batch.values)
    step = fold if is_plain else partial(_candidates, fold, is_last)
    results: list[Any] = []
    try:
        for start, end in pairwise(starts.tolist()):
            results.append(step(values[start:end]))
    except (TypeError, ValueError, ArithmeticError) as error:
        raise JobMistake(
            f"{fold.__name__}() cannot take the values {show(values[start:end])} of the key "
            f"{show(batch.keys.key_at(len(results)))}: {error}. Have the mapper yield numbers, "
            "or write: def reducer(key, values):"
        ) from None
    if is_plain:
        return PairBatch(batch.keys, columns.column_of(results))
    counts = np.fromiter(map(len, results), np.int64)
    rows = np.fromiter(chain.from_iterable(results), np.int64) + np.repeat(starts[:-1], counts)
    kept = starts_from(counts) if len(rows) > len(counts) else None
    return PairBatch(batch.keys, columns.take_rows(batch.values, rows), starts=kept)


def _is_ordered(column: pa.Array) -> bool:
    """Whether the column holds no NaN, and no object whose comparisons are its own."""
    kind = column.type
    if pa.types.is_union(kind):
        return all(map(_is_ordered, columns.variants_of(column)[1].values()))
    if columns.holds_makers(kind):
        return _is_ordered(column.field(1))
    if pa.types.is_struct(kind):
        return all(map(_is_ordered, columns.fields_of(column)))
    if pa.types.is_floating(kind):
        return not np.isnan(column.to_numpy()).any()
    return bool(kind != columns.PICKLES)


def _candidates(fold: Fold, is_last: bool, values: Iterable[Any]) -> list[int]:
    """The positions of those values that give the same result as all, whatever came before them."""
    beats = lt if fold is min else gt
    rest = enumerate(values)
    rows, (_, best) = [0], next(rest)
    for row, value in rest:
        if beats(value, best):
            rows[-1], best = row, value
        elif not (is_last or beats(best, value) or value == best or _is_nan(value)):
            rows.append(row)
            best = value
    return rows


def _is_nan(value: Any) -> bool:
    """A NaN never beats a value before it, so it is no candidate."""
    return isinstance(value, float | np.floating) and bool(value != value)


def _unbounded(value: Any) -> Any:
    """Make NumPy's integers into Python's, whose sums do not wrap."""
    return int(value) if isinstance(value, np.generic) and value.dtype.kind in "biu" else value


def _foldable(fold: Fold, values: pa.Array) -> Numbers | None:
    """The values as NumPy's numbers, if NumPy would fold them exactly as Python does."""
    if pa.types.is_boolean(values.type) and fold is sum:
        values = values.cast(pa.int64())
    if not (pa.types.is_int64(values.type) or pa.types.is_float64(values.type)):
        return None
    numbers: Numbers = values.to_numpy()
    if pa.types.is_int64(values.type):
        is_safe = fold is not sum or (
            max(int(numbers.max()), -int(numbers.min())) * len(numbers) < 2**63
        )
    else:
        is_safe = fold is sum or not (
            np.isnan(numbers).any() or np.signbit(numbers[numbers == 0]).any()
        )
    return numbers if is_safe else None


def _fold_numbers(fold: Fold, numbers: Numbers, groups: Numbers, count: int) -> pa.Array:
    results = np.zeros(count, numbers.dtype)
    if fold is not sum:
        results[groups] = numbers  # Any of a group's own values will do to start from.
    operation = np.add if fold is sum else np.minimum if fold is min else np.maximum
    with np.errstate(all="ignore"):  # Python's floats overflow in silence too.
        operation.at(results, groups, numbers)  # Row by row, so float sums keep their order.
    return to_arrow(results)
