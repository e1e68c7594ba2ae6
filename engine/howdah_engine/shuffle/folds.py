"""Folds batches of pairs: in a map's buffer, in its merge, and at last in a reduce.

To fold unsorted pairs, each key gets a number, and its values are folded into the slot of that
number. Here the numbers are 0, 1, 0:

>>> pairs = PairBatch(Keys.of(["b", "a", "b"]), columns.column_of([1, 2, 3]))
>>> folded = folder_of(sum).fold_unsorted(pairs, batch_cost=1000)
>>> folded.keys.column.to_pylist(), folded.values.to_pylist()
(['b', 'a'], [4, 2])
"""

import builtins
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine import folds
from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import is_regular, plain_key
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels.arrays import Numbers, starts_from, to_arrow
from howdah_engine.kernels.groups import distinct_rows
from howdah_engine.kernels.sort_rows import distinct, hashed
from howdah_engine.protocol.errors import BadKey, JobMistake, show
from howdah_engine.protocol.messages import FieldFold
from howdah_engine.shuffle.fold_states import (
    BadValues,
    Count,
    Extreme,
    Fields,
    Fold,
    Grouped,
    Mean,
    Sum,
    Top,
)
from howdah_engine.shuffle.sorted_batch import SortedBatch


class Folder:
    """Applies a fold. What `start` gives, each of the other methods takes."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold

    @property
    def is_sum(self) -> bool:
        """Whether a state is a number to add, so that a folded batch has each key once."""
        return isinstance(self.fold, Sum)

    def start(self, batch: PairBatch) -> PairBatch:
        """Turn the values of a mapper's batch into states."""
        with _naming(batch.keys):
            return replace(batch, values=self.fold.start(batch.values))

    def fold_unsorted(self, batch: PairBatch, batch_cost: int) -> PairBatch:
        """Fold a batch that has no `starts` as far as it can be. Keys come out in any order."""
        if merge := self.fold.merge_numbers(batch.values):
            keys, groups = _group(batch.keys)
            return PairBatch(keys, merge(groups, len(keys)))
        folded = PairBatch.concat(list(self._merged(SortedBatch(batch).batches(batch_cost), False)))
        if folded.starts is None:
            return folded
        return PairBatch(Keys(folded.key_per_pair()), folded.values)

    def fold_sorted(self, batches: Iterable[PairBatch]) -> Iterable[PairBatch]:
        return self._merged(batches, is_last=False)

    def results(self, batches: Iterable[PairBatch]) -> Iterator[PairBatch]:
        """One pair for each key of the sorted batches, even if it spans them."""
        for batch in self._merged(batches, is_last=True):
            with _naming(batch.keys):
                values = self.fold.finish(Grouped(batch.values, batch.starts))
            yield PairBatch(batch.keys, values)

    def _merged(self, batches: Iterable[PairBatch], is_last: bool) -> Iterator[PairBatch]:
        held: PairBatch | None = None  # Its last key may go on in the next batch.
        for batch in batches:
            folded = self._merge(batch, is_last=False)
            if held is not None:
                cut = len(held) - (int(held.counts()[-1]) if is_last else 1)
                last = held.slice(cut, len(held))
                if last.keys.bytes_at(0) == folded.keys.bytes_at(0):
                    count = int(folded.counts()[0])
                    both = columns.concat([last.values, folded.values[:count]])
                    starts = np.array([0, len(both)])
                    joined = self._merge(PairBatch(last.keys, both, starts=starts), is_last)
                    rest = [folded.slice(count, len(folded))] if len(folded) > count else []
                    folded = PairBatch.concat([joined, *rest])
                    held = held.slice(0, cut) if cut else None
                if held is not None:
                    yield held
            held = folded if folded.starts is None or not is_last else self._merge(folded, is_last)
        if held is not None:
            yield held

    def _merge(self, batch: PairBatch, is_last: bool) -> PairBatch:
        with _naming(batch.keys):
            states, starts = self.fold.merge(Grouped(batch.values, batch.starts), is_last)
        return PairBatch(batch.keys, states, starts=starts)


class Distinct(Sum):
    """Its state is a count, which stays 0 until the reduce has met the key's members."""

    def start(self, values: pa.Array) -> pa.Array:
        return columns.repeated(0, len(values))

    def members(self, values: pa.Array) -> pa.Array:
        if is_regular(values.type):
            return values
        objects = columns.values_of(values)
        for row, value in enumerate(objects):
            try:
                objects[row] = plain_key(value)
            except BadKey as error:
                why = f"it compares values as keys. {error}"
                raise BadValues(self, row, f"value {show(value)}", why) from None
        return Keys.of(objects).column


class DistinctFolder(Folder):
    """For a fold with `distinct` in it, whose values may not fit in memory even for one key.

    So each is a pair of its own, a *member*, and the shuffle sorts those by (field, value). A
    tuple's state sorts after them. With (distinct, sum), the values (x, 1), (y, 2), (x, 3) become:

        order    (0, x)    (0, y)    (2,)
        value    None      None      (0, 6)

    A map drops the members that repeat, and a reduce counts those that differ from the one before.
    """

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._folds: Sequence[Fold] = fold.folds if isinstance(fold, Fields) else [fold]

    @property
    def is_sum(self) -> bool:
        return False

    def start(self, batch: PairBatch) -> PairBatch:
        is_tuple, count = isinstance(self.fold, Fields), len(batch)
        parts = [self._after_members(super().start(batch))] if is_tuple else []
        fields = self.fold.fields_in(batch.values) if isinstance(self.fold, Fields) else None
        for number, fold in enumerate(self._folds):
            if isinstance(fold, Distinct):
                with _naming(batch.keys):
                    members = fold.members(fields[number] if fields else batch.values)
                order = Keys(columns.struct_of([columns.repeated(number, count), members]))
                parts.append(PairBatch(batch.keys, pa.nulls(count), order.at_full_size()))
        return PairBatch.concat(parts)

    def fold_unsorted(self, batch: PairBatch, batch_cost: int) -> PairBatch:
        is_member, parts = _is_member(batch), []
        if len(rows := np.flatnonzero(~is_member)):
            states = PairBatch(batch.keys.take(rows), columns.take_rows(batch.values, rows))
            parts.append(self._after_members(super().fold_unsorted(states, batch_cost)))
            del states
            batch = _members(batch, np.flatnonzero(is_member))
        assert batch.order
        rows = distinct_rows(batch.order.sortable().fields(), _group(batch.keys)[1])
        return PairBatch.concat([*parts, _members(batch, rows)])

    def fold_sorted(self, batches: Iterable[PairBatch]) -> Iterable[PairBatch]:
        return batches

    def results(self, batches: Iterable[PairBatch]) -> Iterator[PairBatch]:
        return super().results(self._with_counts(batches))

    def _after_members(self, states: PairBatch) -> PairBatch:
        return replace(states, order=Keys(columns.repeated((len(self._folds),), len(states))))

    def _with_counts(self, batches: Iterable[PairBatch]) -> Iterator[PairBatch]:
        """Give the states alone, each with the count of the new members since the one before."""
        last, waiting = None, np.zeros(len(self._folds), np.int64)
        first_key: Keys | None = None  # As its members showed it, while its state is yet to come.
        for batch in batches:
            assert batch.order
            grouped, is_member = Grouped(batch.values, batch.starts), _is_member(batch)
            groups, numbers = grouped.groups(), np.full(len(batch), -1)
            if len(rows := np.flatnonzero(is_member)):
                order = batch.order.take(rows)
                new = distinct_rows(order.sortable().fields(), groups.take(rows))
                numbers[rows.take(new)] = order.column.field(0).to_numpy().take(new)
            if batch.sort_key_at(0) == last:
                numbers[0] = -1
            last = batch.sort_key_at(len(batch) - 1)
            if not isinstance(self.fold, Fields):
                counts = np.bincount(groups[numbers == 0], minlength=len(batch.keys))
                yield PairBatch(batch.keys, to_arrow(counts))
                continue
            keys = batch.keys
            if first_key:
                keys = Keys.concat([first_key, keys.slice(1, len(keys))][: len(keys)])
            first_key = keys.slice(len(keys) - 1, len(keys)) if is_member[-1] else None
            rows = np.flatnonzero(~is_member)
            fields = columns.fields_of(columns.take_rows(batch.values, rows)) if len(rows) else []
            for number, fold in enumerate(self._folds):
                if isinstance(fold, Distinct):
                    so_far = np.cumsum(numbers == number) + waiting[number]
                    counts = np.diff(so_far.take(rows), prepend=0)
                    waiting[number] = so_far[-1] - counts.sum()
                    if fields:
                        fields[number] = to_arrow(counts)
            if fields:
                starts = starts_from(np.bincount(groups.take(rows)))
                yield PairBatch(
                    keys.slice(0, len(starts) - 1), columns.struct_of(fields), None, starts
                )


class InferredFolder(Folder):
    """For the aggregates of a Python reducer. A state also counts its values, for the counters."""

    def __init__(self, aggregates: Sequence[FieldFold]) -> None:
        self._aggregates = aggregates
        self._others = [each for each in aggregates if each[0] != "count"]
        others = [_fold_of(getattr(builtins, name)) for name, _ in self._others]
        super().__init__(Fields([Count(), *others]) if others else Count())

    def start(self, batch: PairBatch) -> PairBatch:
        if self._others:
            fields = [_field_at(batch.values, path) for _, path in self._others]
            batch = replace(batch, values=columns.struct_of([pa.nulls(len(batch)), *fields]))
        return super().start(batch)

    def counts(self, states: pa.Array) -> Numbers:
        return (states.field(0) if self._others else states).to_numpy()  # type: ignore[no-any-return]

    def aggregates(self, results: pa.Array) -> list[pa.Array]:
        counts, *others = columns.fields_of(results) if self._others else [results]
        return [counts if name == "count" else others.pop(0) for name, _ in self._aggregates]


def _field_at(values: pa.Array, path: list[int]) -> pa.Array:
    for place in path:
        if columns.holds_tuples(values.type):
            values = values.field(place)
        else:
            values = columns.column_of([value[place] for value in columns.values_of(values)])
    return values


def folder_of(declared: Any) -> Folder:
    """For what `is_fold` accepts."""
    is_tuple = isinstance(declared, tuple)
    parts = list(map(_fold_of, declared if is_tuple else [declared]))
    kind = DistinctFolder if any(isinstance(part, Distinct) for part in parts) else Folder
    return kind(Fields(parts) if is_tuple else parts[0])


def _fold_of(declared: Any) -> Fold:
    if isinstance(declared, folds.top):
        return Top(declared.k)
    if declared is folds.distinct:
        return Distinct("folds.distinct")
    if declared is min or declared is max:
        return Extreme(declared)
    return Mean() if declared is folds.mean else Count() if declared is folds.count else Sum()


def _group(keys: Keys) -> tuple[Keys, Numbers]:
    """The distinct keys in any order, and each row's position among them."""
    if (text := keys.text()) is not None:  # Equal keys are alike, so no first row need be found.
        found, groups = hashed(text)
        return Keys(found.view(keys.column.type)), groups
    keys = keys.sortable()
    firsts, groups = distinct(keys.fields())
    return keys.take(firsts), groups


def _is_member(batch: PairBatch) -> Numbers:
    codes, variants = columns.variants_of(batch.values)
    return np.isin(codes, [code for code, part in variants.items() if part.type == pa.null()])


def _members(batch: PairBatch, rows: Numbers) -> PairBatch:
    assert batch.order
    return PairBatch(batch.keys.take(rows), pa.nulls(len(rows)), batch.order.take(rows))


@contextmanager
def _naming(keys: Keys) -> Iterator[None]:
    try:
        yield
    except BadValues as bad:
        raise JobMistake(
            f"{bad.what} of the key {show(keys.key_at(bad.index))}: {bad.why}"
        ) from None
