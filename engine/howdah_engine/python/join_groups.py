"""Turns a join's sorted batches into its reducer's arguments: a key, and each input's values.

Values come tagged with their input's number, in the inputs' order. From [a: (0, x) (1, y) (1, z)]
the reducer gets a, [x] and an iterator over y and z. The keys of a batch are cut up all at once.
Its last key may go on in later batches, and is gathered *run* by run: a run is what one batch
holds of one input. So is a missing key, whose rows are handed out one by one.
"""

import gc
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from operator import length_hint
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.joins import ByColumn
from howdah_engine.protocol.errors import JobMistake, show
from howdah_engine.python.key_groups import (
    Group,
    KeyGroups,
    NoValues,
    OnePassValues,
    column_at,
    one_pass,
)
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import Call

Run = tuple[int, pa.Array]  # An input's number, and some of its values.

_SAMPLE_SIZE = 16


class JoinGroups(KeyGroups):
    def __init__(self, context: Context, batches: Iterator[PairBatch]) -> None:
        super().__init__(context, batches, "reducer")
        definition = context.definition
        self._names, self._order = definition.joined, definition.argument_order()
        self._last = len(self._names) - 1
        self._keyed = {  # The inputs whose missing keys join nothing.
            self._names.index(each.name)
            for each in definition.inputs
            if isinstance(each.mapper, ByColumn)
        }
        self._shown: Callable[[], list[Run]] | None = None  # The runs of a gathered call.

    def _call(self, batch: PairBatch, index: int) -> Call:
        inputs: list[list[Any]] = [[] for _ in self._names]
        for tag, values in self._shown() if self._shown else _runs(column_at(batch, index)):
            inputs[tag] += columns.values_of(values[: 1 << 16])
        return Call(self._role, batch.keys.key_at(index), inputs)

    def _groups(self, batch: PairBatch) -> Iterator[Group]:
        count = len(batch.keys)
        parts = self._by_input(batch)
        groups = zip(self._keys, *(parts[number] for number in self._order), strict=False)
        del parts
        start = 0
        for index in self._missing(batch):
            yield from islice(groups, index - start)
            key = next(groups)[0]
            yield from self._gathered(key, _runs(column_at(batch, index)), iter(()))
            start = index + 1
        yield from islice(groups, count - 1 - start)
        del groups  # Free the others now, so that Python's gc need not scan them.
        later = self._later_values(batch.keys.bytes_at(count - 1))
        runs = _runs(column_at(batch, count - 1))
        yield from self._gathered(next(self._keys), runs, chain.from_iterable(map(_runs, later)))

    def _by_input(self, batch: PairBatch) -> list[Iterator[Any]]:
        """For each input, what each key but the batch's last gets of it."""
        ends = np.cumsum(batch.counts())[:-1]
        tags, values = columns.fields_of(batch.values[: ends[-1] if len(ends) else 0])
        parts: list[Iterator[Any]] = []
        for tag in range(len(self._names)):
            rows = np.flatnonzero(tags.to_numpy() == tag)
            own = columns.values_of(columns.take_rows(values, rows)) if len(rows) else []
            cuts = rows.searchsorted(ends).tolist()
            parts.append(map(own.__getitem__, map(slice, [0, *cuts], cuts)))
        return [*parts[:-1], self._iterators(parts[-1])]

    def _iterators(self, lists: Iterator[list[Any]]) -> Iterator[OnePassValues]:
        some, none = OnePassValues.from_iterable, NoValues.from_iterable
        group: Any
        for values in lists:
            # This is `one_pass`, without the cost of a call for each key.
            self._values = iter(values)
            group = (some if values else none)(parts := iter((self._values, ())))
            group._parts = parts
            yield group

    def _missing(self, batch: PairBatch) -> list[int]:
        """The places of the missing keys, before the batch's last."""
        keys = batch.keys.column
        leaves = {leaf for _, leaf in columns.leaves_of(keys.type)}
        if not (self._keyed and leaves & {pa.null(), columns.PICKLES}):
            return []
        return [n for n, key in enumerate(columns.values_of(keys)[:-1]) if _is_missing(key)]

    def _gathered(self, key: Any, first: Iterator[Run], later: Iterator[Run]) -> Iterator[Group]:
        """The calls for a key whose runs are `first`, in its batch, and then `later`."""
        held: list[Run] = []
        lists: list[Any] = [[] for _ in range(self._last)]
        lazy = iter([one_pass(iter(()), NoValues)])
        sizes, most_bytes = [0] * self._last, self._context.budget.buffer_cost // 2
        runs = chain(first, later)
        for tag, column in runs:
            if tag in self._keyed and _is_missing(key):
                yield from self._alone(key, tag, column)
                continue
            held.append((tag, column))
            if tag == self._last:
                rest = map(partial(_showing, held), runs)
                lazy = self._lazily(columns.values_of(column), rest)
                break
            lists[tag] += (values := columns.values_of(column))
            sizes[tag] += _size_of(values, column)
            # One run of each input is in memory in any case, however large its values are.
            if sum(sizes) > most_bytes and len(held) > self._last:
                largest = self._names[sizes.index(max(sizes))]
                raise JobMistake(
                    f"The values of the key {show(key)} in the input {largest!r} do not "
                    f"fit in {most_bytes / 2**20:.3g} MiB. A join holds each key's values in "
                    "memory, except those of its last input, so put the large input last. If two "
                    "are large, raise mapreduce.task.io.sort.mb."
                )
        self._shown = held.copy
        for last in lazy if held else ():
            yield key, *map([*lists, last].__getitem__, self._order)
        self._shown = None

    def _alone(self, key: Any, tag: int, column: pa.Array) -> Iterator[Group]:
        self._values = rows = iter(columns.values_of(column))
        self._shown = lambda: [(tag, column.slice(len(column) - length_hint(rows) - 1, 1))]
        for row in rows:
            inputs: list[Any] = [[row] if n == tag else [] for n in range(len(self._names))]
            inputs[-1] = one_pass(iter(inputs[-1]), OnePassValues if inputs[-1] else NoValues)
            yield key, *map(inputs.__getitem__, self._order)


def _is_missing(key: Any) -> bool:
    return key is None or (isinstance(key, tuple) and None in key)


def _runs(tagged: pa.Array) -> Iterator[Run]:
    tags, values = columns.fields_of(tagged)
    numbers = tags.to_numpy()
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1), len(numbers)]):
        yield int(numbers[start]), values[start:end]


def _showing(held: list[Run], run: Run) -> pa.Array:
    """Make `run` the part of the last input that a failure's report shows."""
    held[-1] = run
    return run[1]


def _size_of(values: list[Any], column: pa.Array) -> int:
    """Roughly the memory of a run, as objects and as a column. A sample shows how objects swell."""
    sizes = np.broadcast_to(columns.row_bytes(column), len(column)) + 8
    step = 1 + len(values) // _SAMPLE_SIZE
    seen: set[int] = set()
    pending: list[Any] = [values[::step]]
    size_bytes = 0
    while pending:
        item = pending.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            size_bytes += sys.getsizeof(item)
            pending += gc.get_referents(item)
            pending += item if type(item) is dict else ()  # Keys that are text are no referents.
    return int(sizes.sum() * (1 + max(1, size_bytes / sizes[::step].sum())))
