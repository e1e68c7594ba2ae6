"""Sorts a chunk, and hands it out in blocks."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import COST_PER_BYTE, COST_PER_PAIR, PairBatch, keys_between
from howdah_engine.kernels.arrays import Numbers, ranges, starts_from
from howdah_engine.kernels.sort_ints import changes, stable_order
from howdah_engine.kernels.sort_rows import sort_rows

_UNEVEN = 4  # A pair that costs this many times the mean is not counted as an average one.

# Gives each of some distinct, ascending keys its partition.
Partitioner = Callable[[Keys], Numbers]


class SortedBatch:
    """A chunk's pairs by partition, key and `order`, and otherwise as they came.

    Pairs are moved only as each block is asked for, so there is no second copy of them all.
    """

    def __init__(
        self, chunk: PairBatch, partitioner: Partitioner | None = None, are_distinct: bool = False
    ) -> None:
        self._keys, self._values = chunk.keys.sortable(), chunk.values
        self._order = None if chunk.order is None else chunk.order.sortable()
        self._rows, is_new = sort_rows(self._keys.fields(), are_distinct)
        # The row of each distinct key, and where its pairs start in `_rows`, unless each has one.
        self._firsts = self._rows
        self._starts: Numbers | None = None
        if not is_new.all():
            self._starts = np.flatnonzero(np.append(is_new, True))
            self._firsts = self._rows.take(self._starts[:-1])
        if chunk.starts is not None:
            counts = chunk.counts().take(self._rows)
            self._rows = ranges(chunk.starts.take(self._rows), counts)
            starts = starts_from(counts)
            self._starts = starts if self._starts is None else starts.take(self._starts)
        self._partitions, self._cuts = [0], [0, len(chunk)]
        if partitioner:
            self._partition(partitioner)
        if self._order is not None and self._starts is not None:
            keys = np.repeat(np.arange(len(self._firsts), dtype=np.uint64), np.diff(self._starts))
            fields = [keys, *self._order.take(self._rows).fields()]
            self._rows = self._rows.take(sort_rows(fields).rows)
        self._costs = self._running_costs()

    def partitions(self, block_cost: int) -> Iterator[tuple[int, Iterator[PairBatch]]]:
        """Each partition that has pairs, with its blocks."""
        for partition, (start, end) in zip(self._partitions, pairwise(self._cuts), strict=True):
            yield partition, self._blocks(start, end, block_cost)

    def blocks(self, block_cost: int) -> Iterator[PairBatch]:
        return self._blocks(0, len(self._rows), block_cost)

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
        """The cost of the pairs before each place or, if they are even enough, that of one."""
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

    def _blocks(self, start: int, stop: int, block_cost: int) -> Iterator[PairBatch]:
        costs = self._costs
        while start < stop:
            if isinstance(costs, int):
                fits = start + block_cost // costs
            else:
                fits = int(costs.searchsorted(costs[start] + block_cost, "right")) - 1
            end = min(stop, max(fits, start + 1))
            first, last, starts = keys_between(self._starts, start, end)
            rows = self._rows[start:end]
            order = None if self._order is None else self._order.take(rows)
            keys = self._keys.take(self._firsts[first:last])
            yield PairBatch(keys, columns.take_rows(self._values, rows), order, starts)
            start = end
