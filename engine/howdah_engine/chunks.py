"""`Chunk`, the form in which pairs move through the engine, and how one is sorted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from howdah_engine import columns
from howdah_engine.arrays import Numbers, inverse_of, starts_from, take
from howdah_engine.budget import COST_PER_BYTE, COST_PER_PAIR
from howdah_engine.keys import Keys
from howdah_engine.ordering import distinct, rows_per_slice, stable_order

_COST_PER_ARRAY = 512

# Gives each of some distinct, ascending keys its partition.
Partitioner = Callable[[Keys], Numbers]


@dataclass(frozen=True, slots=True)
class Chunk:
    """One or more pairs. Key `i` has the values from `starts[i]` up to `starts[i + 1]`.

    With no `starts` each key has one value. `order` holds the bytes by which a key's values are to
    be sorted. A *block* is a chunk in sorted order, in which no key occurs twice. In a series of
    blocks, the last key of one may also be the first of the next.
    """

    keys: Keys
    values: pa.Array
    order: pa.Array | None = None
    starts: Numbers | None = None

    @staticmethod
    def concat(parts: Sequence["Chunk"]) -> "Chunk":
        if len(parts) == 1:
            return parts[0]
        grouped = any(part.starts is not None for part in parts)
        return Chunk(
            Keys.concat([part.keys for part in parts]),
            columns.concat([part.values for part in parts]),
            None if parts[0].order is None else columns.concat([part.order for part in parts]),
            starts_from(np.concatenate([part.counts() for part in parts])) if grouped else None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def counts(self) -> Numbers:
        """How many values each key has."""
        if self.starts is None:
            return np.ones(len(self), np.int64)
        return self.starts[1:] - self.starts[:-1]

    def key_per_pair(self) -> pa.Array:
        """The column of keys, with each key as often as it has values."""
        if self.starts is None:
            return self.keys.column()
        return take(self.keys.column(), np.repeat(np.arange(len(self.keys)), self.counts()))

    def rank_at(self, row: int) -> tuple[bytes, bytes]:
        """What one pair sorts by."""
        key = row if self.starts is None else _key_of(self.starts, row)
        return self.keys.bytes_at(key), b"" if self.order is None else self.order[row].as_py()

    def slice(self, start: int, end: int) -> "Chunk":
        first, last, starts = _keys_between(self.starts, start, end)
        order = None if self.order is None else self.order.slice(start, end - start)
        return Chunk(
            self.keys.slice(first, last), self.values.slice(start, end - start), order, starts
        )

    def value_arrays(self) -> list[pa.Array]:
        return [self.values] if self.order is None else [self.values, self.order]

    def size_bytes(self) -> int:
        """The memory that it keeps alive."""
        return sum(a.get_total_buffer_size() for a in self.keys.arrays() + self.value_arrays())

    def cost(self) -> int:
        arrays = len(self.keys.arrays()) + len(self.value_arrays())
        overhead = COST_PER_PAIR * len(self) + _COST_PER_ARRAY * arrays
        return COST_PER_BYTE * self.size_bytes() + overhead


class Sorted:
    """A chunk's pairs by partition, key and `order`, and otherwise as they came.

    Pairs are moved only as each block is asked for, so there is no second copy of them all.
    """

    def __init__(self, chunk: Chunk, partitioner: Partitioner | None = None) -> None:
        firsts, numbers = distinct(chunk.keys.sort)
        partitions = np.zeros(1, np.int32)
        if partitioner:
            step = rows_per_slice(chunk.keys.sort)
            slices = (firsts[start : start + step] for start in range(0, len(firsts), step))
            partitions = np.concatenate([partitioner(chunk.keys.take(rows)) for rows in slices])
        if (partitions[1:] < partitions[:-1]).any():
            moves = stable_order(partitions)
            firsts, partitions = firsts[moves], partitions[moves]
            numbers = inverse_of(moves)[numbers]
        cuts = np.flatnonzero(partitions[1:] != partitions[:-1]) + 1
        self._partitions: list[int] = partitions[np.append(0, cuts)].tolist()
        self._keys, self._values, self._order = chunk.keys, chunk.values, chunk.order
        self._starts: Numbers | None = None
        self._firsts = self._rows = firsts
        if len(firsts) < len(chunk):
            if chunk.starts is not None:
                numbers = np.repeat(numbers, chunk.counts())
            self._starts = starts_from(np.bincount(numbers))
            cuts = self._starts[cuts]
            if chunk.order is None:
                self._rows = stable_order(numbers)
            else:
                by_order = stable_order(distinct(chunk.order).numbers)
                self._rows = by_order[stable_order(numbers[by_order])]
        self._cuts = [0, *cuts.tolist(), len(chunk)]
        self._costs = self._running_costs(chunk)

    def partitions(self, block_cost: int) -> Iterator[tuple[int, Iterator[Chunk]]]:
        """Each partition that has pairs, with its blocks."""
        for partition, (start, end) in zip(self._partitions, pairwise(self._cuts), strict=True):
            yield partition, self._blocks(start, end, block_cost)

    def blocks(self, block_cost: int) -> Iterator[Chunk]:
        return self._blocks(0, len(self._rows), block_cost)

    def _running_costs(self, chunk: Chunk) -> Numbers:
        sizes = sum(map(columns.row_bytes, chunk.value_arrays()))
        costs = np.zeros(len(chunk) + 1, np.int64)
        costs[1:] = sizes if isinstance(sizes, int) else sizes[self._rows]
        first_rows = slice(1, None) if self._starts is None else self._starts[:-1] + 1
        sizes = sum(map(columns.row_bytes, self._keys.arrays()))
        costs[first_rows] += sizes if isinstance(sizes, int) else sizes[self._firsts]
        costs *= COST_PER_BYTE
        costs[1:] += COST_PER_PAIR
        return np.cumsum(costs, out=costs)

    def _blocks(self, start: int, stop: int, block_cost: int) -> Iterator[Chunk]:
        while start < stop:
            fits = int(self._costs.searchsorted(self._costs[start] + block_cost, "right")) - 1
            end = min(stop, max(fits, start + 1))
            first, last, starts = _keys_between(self._starts, start, end)
            rows = self._rows[start:end]
            order = None if self._order is None else take(self._order, rows)
            keys = self._keys.take(self._firsts[first:last])
            yield Chunk(keys, take(self._values, rows), order, starts)
            start = end


def _key_of(starts: Numbers, row: int) -> int:
    return int(starts.searchsorted(row, "right")) - 1


def _keys_between(starts: Numbers | None, start: int, end: int) -> tuple[int, int, Numbers | None]:
    """The range of keys that a range of pairs belongs to, and their starts within it."""
    if starts is None:
        return start, end, None
    first, last = _key_of(starts, start), _key_of(starts, end - 1) + 1
    if last - first == end - start:
        return first, last, None
    inner = starts[first : last + 1] - start
    inner[0], inner[-1] = 0, end - start
    return first, last, inner
