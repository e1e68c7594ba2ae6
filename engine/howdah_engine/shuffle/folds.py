"""The builtins `sum`, `min` and `max` as reducers and combiners, with Python's own results.

Columns of plain numbers are folded by NumPy. Python folds the rest, and whatever NumPy would get
wrong: a sum that may pass 64 bits, and the least or greatest among NaNs or signed zeros.

Among values with no order between them, as with a NaN, what `min` and `max` give depends on the
values before. So a fold that is not the last keeps each value that could still be the result.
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


def fold_chunk(fold: Fold, chunk: PairBatch, block_cost: int) -> PairBatch:
    """A chunk that has no `starts`, folded as far as it can be, with its keys in any order."""
    numbers = _foldable(fold, chunk.values)
    if numbers is None:
        folded = PairBatch.concat(list(fold_blocks(fold, SortedBatch(chunk).blocks(block_cost))))
        return (
            folded
            if folded.starts is None
            else PairBatch(Keys(folded.key_per_pair()), folded.values)
        )
    keys, groups = _group(chunk.keys)
    return PairBatch(keys, _fold_numbers(fold, numbers, groups, len(keys)))


def _group(keys: Keys) -> tuple[Keys, Numbers]:
    """The distinct keys in any order, and each row's position among them."""
    if (text := keys.text()) is not None:  # Equal keys are alike, so no first row need be found.
        found, groups = hashed(text)
        return Keys(found.view(keys.column.type)), groups
    keys = keys.sortable()
    firsts, groups = distinct(keys.fields())
    return keys.take(firsts), groups


def fold_blocks(
    fold: Fold, blocks: Iterable[PairBatch], is_last: bool = False
) -> Iterator[PairBatch]:
    """The last fold leaves one pair for each key, however many blocks its values filled."""
    held: PairBatch | None = None
    for block in blocks:
        folded = _fold_block(fold, block, is_last=False)
        if held is not None:
            last = held.slice(len(held) - 1, len(held))
            if last.keys.bytes_at(0) == folded.keys.bytes_at(0):
                count = int(folded.counts()[0])
                both = columns.concat([last.values, folded.values[:count]])
                starts = np.array([0, len(both)])
                joined = _fold_block(fold, PairBatch(last.keys, both, starts=starts), is_last)
                rest = [folded.slice(count, len(folded))] if len(folded) > count else []
                folded = PairBatch.concat([joined, *rest])
                held = held.slice(0, len(held) - 1) if len(held) > 1 else None
            if held is not None:
                yield held
        is_done = folded.starts is None or not is_last
        held = folded if is_done else _fold_block(fold, folded, is_last)
    if held is not None:
        yield held


def _fold_block(fold: Fold, block: PairBatch, is_last: bool) -> PairBatch:
    starts = np.arange(len(block) + 1) if block.starts is None else block.starts
    numbers = _foldable(fold, block.values)
    if numbers is not None:
        groups = np.repeat(np.arange(len(block.keys)), block.counts())
        return PairBatch(block.keys, _fold_numbers(fold, numbers, groups, len(block.keys)))
    values = columns.values_of(block.values)
    if fold is sum and any(issubclass(kind, np.generic) for kind in set(map(type, values))):
        values = list(map(_unbounded, values))
    is_plain = fold is sum or _is_ordered(block.values)
    step = fold if is_plain else partial(_candidates, fold, is_last)
    results: list[Any] = []
    try:
        for start, end in pairwise(starts.tolist()):
            results.append(step(values[start:end]))
    except (TypeError, ValueError, ArithmeticError) as error:
        raise JobMistake(
            f"{fold.__name__}() cannot take the values {show(values[start:end])} of the key "
            f"{show(block.keys.key_at(len(results)))}: {error}. Have the mapper yield numbers, "
            "or write: def reducer(key, values):"
        ) from None
    if is_plain:
        return PairBatch(block.keys, columns.column_of(results))
    counts = np.fromiter(map(len, results), np.int64)
    rows = np.fromiter(chain.from_iterable(results), np.int64) + np.repeat(starts[:-1], counts)
    kept = starts_from(counts) if len(rows) > len(counts) else None
    return PairBatch(block.keys, columns.take_rows(block.values, rows), starts=kept)


def _is_ordered(column: pa.Array) -> bool:
    """Whether it holds no NaN, and no object whose comparisons are its own."""
    kind = column.type
    if pa.types.is_union(kind):
        return all(map(_is_ordered, columns.variants_of(column)[1].values()))
    if columns.holds_recipes(kind):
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
    """One never beats a value before it."""
    return isinstance(value, float | np.floating) and bool(value != value)


def _unbounded(value: Any) -> Any:
    """NumPy's integers would wrap."""
    return int(value) if isinstance(value, np.generic) and value.dtype.kind in "biu" else value


def _foldable(fold: Fold, values: pa.Array) -> Numbers | None:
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
