"""Sorts a batch of pairs, and hands it out in small sorted batches.

Only row numbers are sorted. For the pairs (b, 1), (a, 2), (b, 3), `_rows` is [1, 0, 2]. Each key is
first in a row of `_firsts`, [1, 0], and its pairs start in `_rows` at one of `_starts`, [0, 1, 3].

>>> pairs = PairBatch(Keys.of(["b", "a", "b"]), columns.column_of([1, 2, 3]))
>>> [batch] = SortedBatch(pairs).batches(batch_cost=1000)
>>> batch.keys.column.to_pylist(), batch.values.to_pylist(), batch.starts.tolist()
(['a', 'b'], [2, 1, 3], [0, 1, 3])
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import COST_PER_BYTE, COST_PER_PAIR, PairBatch, keys_between
from howdah_engine.kernels.arrays import Numbers, ranges, starts_from
from howdah_engine.kernels.sort_ints import changes, stable_order
from howdah_engine.kernels.sort_rows import sort_rows

_UNEVEN = 4  # A pair that costs this many times the mean is not counted as an average one.

# A partitioner gives each of some distinct, ascending keys its partition.
Partitioner = Callable[[Keys], Numbers]
Reader = Callable[[], Iterator[PairBatch]]


class Stretch(NamedTuple):
    """Sorted batches end to end. Batch `i` starts at pair `cuts[i]`, and is of `partitions[i]`."""

    batch: PairBatch
    cuts: Numbers
    partitions: list[int]


class SortedBatch:
    """A batch's pairs by partition, key and `order`, and otherwise as they came.

    Pairs are moved only as each small batch is asked for, so there is no second copy of them all.
    """

    def __init__(
        self, batch: PairBatch, partitioner: Partitioner | None = None, are_distinct: bool = False
    ) -> None:
        self._keys, self._values = batch.keys.sortable(), batch.values
        self._order = None if batch.order is None else batch.order.sortable()
        self._rows, starts_group = sort_rows(self._keys.fields(), are_distinct)
        # The row of each distinct key, and where its pairs start in `_rows`, unless each has one.
        self._firsts = self._rows
        self._starts: Numbers | None = None
        if not starts_group.all():
            self._starts = np.flatnonzero(np.append(starts_group, True))
            self._firsts = self._rows.take(self._starts[:-1])
        if batch.starts is not None:
            counts = batch.counts().take(self._rows)
            self._rows = ranges(batch.starts.take(self._rows), counts)
            starts = starts_from(counts)
            self._starts = starts if self._starts is None else starts.take(self._starts)
        self._partitions, self._cuts = [0], [0, len(batch)]
        if partitioner:
            self._partition(partitioner)
        if self._order is not None and self._starts is not None:
            keys = np.repeat(np.arange(len(self._firsts), dtype=np.uint64), np.diff(self._starts))
            fields = [keys, *self._order.take(self._rows).fields()]
            self._rows = self._rows.take(sort_rows(fields).rows)
        self._costs = self._running_costs()

    def partitions(self, batch_cost: int) -> Iterator[tuple[int, Reader]]:
        """Each partition that has pairs, with what gives its batches."""
        for partition, (start, end) in zip(self._partitions, pairwise(self._cuts), strict=True):
            yield partition, partial(self._batches, start, end, batch_cost)

    def stretches(self, batch_cost: int, stretch_cost: int) -> Iterator[Stretch]:
        """The batches of `partitions`, with small ones moved together."""
        partitions, cuts, first = self._partitions, self._cuts, 0
        if self._largest_partition_cost() > batch_cost:
            partitions, cuts = [], [0]
            for partition, stop in zip(self._partitions, self._cuts[1:], strict=True):
                while cuts[-1] < stop:
                    partitions.append(partition)
                    cuts.append(self._end_of_batch(cuts[-1], stop, batch_cost))
        while first < len(partitions):
            limit = self._end_of_batch(cuts[first], cuts[-1], stretch_cost)
            last = max(first + 1, bisect_right(cuts, limit) - 1)
            own_cuts = np.array(cuts[first : last + 1]) - cuts[first]
            yield Stretch(self._take(cuts[first], cuts[last]), own_cuts, partitions[first:last])
            first = last

    def batches(self, batch_cost: int) -> Iterator[PairBatch]:
        return self._batches(0, len(self._rows), batch_cost)

    def _partition(self, partitioner: Partitioner) -> None:
        keys, firsts = self._keys, self._firsts
        step = keys.rows_per_slice()
        slices = (firsts[start : start + step] for start in range(0, len(firsts), step))
        partitions = np.concatenate([partitioner(keys.take(rows)) for rows in slices])
        if (partitions[1:] < partitions[:-1]).any():
            moves = stable_order(partitions)
            self._firsts, partitions = firsts.take(moves), partitions.take(moves)
            if self._starts is None:
                self._rows = self._firsts
            else:
                counts = np.diff(self._starts).take(moves)
                self._rows = self._rows.take(ranges(self._starts.take(moves), counts))
                self._starts = starts_from(counts)
        cuts = np.flatnonzero(changes(partitions))
        self._partitions = partitions[cuts].tolist()
        cuts = cuts if self._starts is None else self._starts[cuts]
        self._cuts = [*cuts.tolist(), len(self._rows)]

    def _running_costs(self) -> Numbers | int:
        """The running total of the pairs' costs, or the mean cost if they are alike in size."""
        count = len(self._rows)
        value_arrays = [self._values, *(self._order.arrays() if self._order else ())]
        value_sizes = sum(map(columns.row_bytes, value_arrays))
        key_sizes = sum(map(columns.row_bytes, self._keys.arrays()))
        mean_bytes = np.mean(value_sizes) + np.mean(key_sizes) * len(self._firsts) / count
        mean = COST_PER_PAIR + COST_PER_BYTE * int(mean_bytes)
        most = COST_PER_PAIR + COST_PER_BYTE * (np.max(value_sizes) + np.max(key_sizes))
        if most <= _UNEVEN * mean:
            return mean
        costs = np.zeros(count + 1, np.int64)
        costs[1:] = value_sizes if isinstance(value_sizes, int) else value_sizes.take(self._rows)
        first_rows = slice(1, None) if self._starts is None else self._starts[:-1] + 1
        costs[first_rows] += key_sizes if isinstance(key_sizes, int) else key_sizes[self._firsts]
        costs *= COST_PER_BYTE
        costs[1:] += COST_PER_PAIR
        return np.cumsum(costs, out=costs)

    def _largest_partition_cost(self) -> int:
        costs, cuts = self._costs, np.array(self._cuts)
        return int(np.diff(cuts * costs if isinstance(costs, int) else costs[cuts]).max())

    def _batches(self, start: int, stop: int, batch_cost: int) -> Iterator[PairBatch]:
        while start < stop:
            end = self._end_of_batch(start, stop, batch_cost)
            yield self._take(start, end)
            start = end

    def _end_of_batch(self, start: int, stop: int, batch_cost: int) -> int:
        costs = self._costs
        if isinstance(costs, int):
            fits = start + batch_cost // costs
        else:
            fits = int(costs.searchsorted(costs[start] + batch_cost, "right")) - 1
        return min(stop, max(fits, start + 1))

    def _take(self, start: int, end: int) -> PairBatch:
        first, last, starts = keys_between(self._starts, start, end)
        rows = self._rows[start:end]
        order = None if self._order is None else self._order.take(rows)
        keys = self._keys.take(self._firsts[first:last])
        return PairBatch(keys, columns.take_rows(self._values, rows), order, starts)
