"""Turns sorted batches into `(key, values)` for a reducer. One batch at a time becomes objects.

A key may span batches. From [a: 1 2, b: 3] and [b: 4, c: 5] the reducer gets a with 1, 2, then b
with 3, 4, then c with 5. The second batch is fetched only when b's iterator has passed the 3.
"""

import heapq
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from operator import length_hint
from typing import Any, NoReturn

from howdah_engine.columnar.columns import values_of
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake
from howdah_engine.protocol.messages import Culprit, Kind
from howdah_engine.protocol.position import NOWHERE
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import Call, culprit_for_key

Group = tuple[Any, ...]  # The arguments of one call: a key, and its values.


class OnePassValues(chain):  # type: ignore[type-arg]
    """A key's values. As a `chain` it steps without running any Python."""

    __slots__ = ("_parts",)
    _parts: Any  # This yields the values' iterator and then (), so it is empty once they are read.

    def __iter__(self) -> "OnePassValues":
        if self._parts.__length_hint__() or self._is_in_heapq():
            return self
        raise JobMistake(
            "A key's values can be read only once, since they may not fit in memory. To read them "
            "again, write first: values = list(values)"
        )

    def _is_in_heapq(self) -> bool:
        """`nlargest(3, values)` reads three, and then loops on even if there were fewer.

        By then it holds the values twice: as its argument, and as the iterator that it made.
        """
        caller = sys._getframe(2)
        is_held_twice = sum(each is self for each in caller.f_locals.values()) > 1
        return is_held_twice and caller.f_globals is vars(heapq)

    def __reduce__(self) -> NoReturn:
        raise JobMistake("A key's values are an iterator, not data. Write: list(values)")

    def __repr__(self) -> str:
        return "<a key's values: an iterator>"


class NoValues(OnePassValues):
    """What a join's last input has for a key that it lacks. It tests as an empty list does."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return other is self or other == []


def one_pass(values: Iterator[Any], kind: type[OnePassValues] = OnePassValues) -> OnePassValues:
    parts = iter((values, ()))
    result: Any = kind.from_iterable(parts)
    result._parts = parts
    return result  # type: ignore[no-any-return]


class KeyGroups:
    """Gives a reducer's keys a batch at a time. Use up each batch before asking for the next."""

    def __init__(
        self, context: Context, batches: Iterator[PairBatch], role: str, first: int = 0
    ) -> None:
        self._context = context
        self._batches = batches
        self._role = role
        self._is_careful = context.assignment.careful and context.assignment.kind is Kind.REDUCE
        self._next = next(batches, None)
        self._batch: PairBatch | None = None
        self._first = first  # The position of the batch's first key.
        self._keys: Iterator[Any] = iter(())
        self._values: Iterator[Any] = iter(())
        if role == "reducer":
            context.progress.share_taken = self._share_taken

    def __iter__(self) -> Iterator[Iterator[Group]]:
        """Give the keys that start in each batch. The last one's values may go on in others."""
        while (batch := self._next) is not None:
            self._batch, self._keys = batch, iter(values_of(batch.keys.column))
            groups = self._groups(batch)
            if self._is_careful:
                groups = noting_positions(self._context, groups, self._position, self.culprit)
            yield groups
            self._first += len(batch.keys)

    def probe(self) -> object:
        return self._first, length_hint(self._keys), length_hint(self._values)

    def _share_taken(self) -> float:
        batch, ahead, left = self._batch, self._next, length_hint(self._values)
        if batch is not None:
            index = max(0, len(batch.keys) - length_hint(self._keys))
            left += len(batch) - (index if batch.starts is None else int(batch.starts[index]))
        if ahead is not None and ahead is not batch:
            left += len(ahead)
        handed = self._context.counters.count_of(Counter.REDUCE_INPUT_RECORDS)
        return max(0, 1 - left / (handed or 1))

    def culprit(self) -> Culprit:
        """The key that was handed out last, with those of its values that its batch holds."""
        assert self._batch is not None
        position = self._position()
        call = self._call(self._batch, position - self._first)
        return culprit_for_key(position if self._role == "reducer" else NOWHERE, call)

    def _position(self) -> int:
        """That of the key that was handed out last. In a join, one key may have many calls."""
        assert self._batch is not None
        return self._first + max(0, len(self._batch.keys) - length_hint(self._keys) - 1)

    def _call(self, batch: PairBatch, index: int) -> Call:
        return Call(self._role, batch.keys.key_at(index), values_at(batch, index))

    def _groups(self, batch: PairBatch) -> Iterator[Group]:
        values = values_of(batch.values)
        ends = range(1, len(batch)) if batch.starts is None else batch.starts[1:-1].tolist()
        start, new = 0, OnePassValues.from_iterable
        group: Any
        for end, key in zip(ends, self._keys, strict=False):
            # This is `one_pass`, without the cost of a call for each key.
            self._values = part = iter(values[start:end])
            group = new(parts := iter((part, ())))
            group._parts = parts
            yield key, group
            start = end

        values = values[start:]  # Free the others now, so that Python's gc need not scan them.
        later = self._later_values(batch.keys.bytes_at(len(batch.keys) - 1))
        for group in self._lazily(values, later):
            yield next(self._keys), group

    def _lazily(self, values: list[Any], later: Iterator[Any]) -> Iterator[OnePassValues]:
        """Yield one iterator over `values` and the `later` columns. Then pass what it has left."""
        was_cut = False

        def lists() -> Iterator[Iterator[Any]]:
            self._values = iter(values)
            yield self._values
            for column in later:
                self._values = iter(values_of(column))
                yield self._values
            if was_cut:
                raise JobMistake(
                    "A key's values were read after its call had ended, when they are gone. To "
                    "keep them, write: values = list(values)"
                )

        yield one_pass(chain.from_iterable(lists()))
        for _ in later:
            was_cut = True

    def _later_values(self, key: bytes) -> Iterator[Any]:
        """Yield `key`'s values in later batches, and leave `_next` at the following key."""
        while True:
            with self._context.timer.engine_code():
                self._next = batch = next(self._batches, None)
            if batch is None or batch.keys.bytes_at(0) != key:
                return
            count = 1 if batch.starts is None else int(batch.starts[1])
            if count < len(batch):
                self._next = batch.slice(count, len(batch))
                yield batch.values[:count]
                return
            self._next = None
            yield batch.values


def noting_positions(
    context: Context,
    groups: Iterator[Any],
    locate: Callable[[], int],
    culprit: Callable[[], Culprit],
) -> Iterator[Any]:
    """Note each key's position while it is reduced, as a careful attempt does."""
    note, suspects = context.position_note, context.skipping.suspects
    for group in groups:
        if (position := locate()) in suspects:
            note.describe(culprit())
        note.cell[0] = position
        yield group
        note.cell[0] = NOWHERE


def values_at(batch: PairBatch, index: int) -> list[Any]:
    """Those values of one key that the batch holds."""
    return values_of(column_at(batch, index))


def column_at(batch: PairBatch, index: int) -> Any:
    start, end = (index, index + 1) if batch.starts is None else batch.starts[index : index + 2]
    return batch.values[start:end]
