"""The builtins `sum`, `min` and `max` as reducers and combiners, with Python's own results.

Columns of plain numbers are folded by NumPy. Python folds the rest, and whatever NumPy would get
wrong: a sum that may pass 64 bits, and the least or greatest among NaNs or signed zeros.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine import columns
from howdah_engine.arrays import Numbers, to_arrow
from howdah_engine.chunks import Chunk
from howdah_engine.keys import Keys
from howdah_engine.mistakes import JobMistake, show
from howdah_engine.ordering import distinct, hashed
from howdah_engine.sorting import Sorted

Fold = Callable[[Iterable[Any]], Any]


def fold_chunk(fold: Fold, chunk: Chunk, block_cost: int) -> Chunk:
    """One pair for each key of a chunk that has no `starts`, in any order."""
    numbers = _foldable(fold, chunk.values)
    if numbers is None:
        return Chunk.concat(list(fold_blocks(fold, Sorted(chunk).blocks(block_cost))))
    keys, groups = _group(chunk.keys)
    return Chunk(keys, _fold_numbers(fold, numbers, groups, len(keys)))


def _group(keys: Keys) -> tuple[Keys, Numbers]:
    """The distinct keys in any order, and each row's position among them."""
    if (text := keys.text()) is not None:  # Equal keys are alike, so no first row need be found.
        found, groups = hashed(text)
        return Keys(found.view(keys.column.type)), groups
    keys = keys.sortable()
    firsts, groups = distinct(keys.fields())
    return keys.take(firsts), groups


def fold_blocks(fold: Fold, blocks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Blocks with one pair for each key, however many blocks its values filled."""
    held: Chunk | None = None
    for block in blocks:
        folded = _fold_block(fold, block)
        if held is not None:
            last = len(held) - 1
            if held.keys.bytes_at(last) == folded.keys.bytes_at(0):
                both = columns.concat([held.values[last:], folded.values[:1]])
                key = held.keys.slice(last, last + 1)
                joined = _fold_block(fold, Chunk(key, both, starts=np.array([0, 2])))
                rest = [folded.slice(1, len(folded))] if len(folded) > 1 else []
                folded = Chunk.concat([joined, *rest])
                held = held.slice(0, last)
            if len(held):
                yield held
        held = folded
    if held is not None:
        yield held


def _fold_block(fold: Fold, block: Chunk) -> Chunk:
    starts = np.arange(len(block) + 1) if block.starts is None else block.starts
    numbers = _foldable(fold, block.values)
    if numbers is not None:
        groups = np.repeat(np.arange(len(block.keys)), block.counts())
        return Chunk(block.keys, _fold_numbers(fold, numbers, groups, len(block.keys)))
    values = columns.values_of(block.values)
    if fold is sum and any(issubclass(kind, np.generic) for kind in set(map(type, values))):
        values = list(map(_unbounded, values))
    results: list[Any] = []
    try:
        for start, end in pairwise(starts.tolist()):
            results.append(fold(values[start:end]))
    except (TypeError, ValueError, ArithmeticError) as error:
        raise JobMistake(
            f"{fold.__name__}() cannot take the values {show(values[start:end])} of the key "
            f"{show(block.keys.key_at(len(results)))}: {error}. Have the mapper yield numbers, "
            "or write: def reducer(key, values):"
        ) from None
    return Chunk(block.keys, columns.column_of(results))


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
