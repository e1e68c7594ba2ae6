"""Takes pairs from the job's code: the only Python of ours that runs per pair.

Each call takes up to `count` pairs, and stops early once they hold more than `room` bytes. Whatever
could still change is copied before the next pair is asked for.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from howdah_engine import columns
from howdah_engine.calls import Pairs, check_pair, not_a_pair
from howdah_engine.keys import Keys
from howdah_engine.shapes import Same, Shape, Shapes, Taken, loop_for, shape_of
from howdah_engine.snapshots import SMALL, freeze, thaw
from howdah_engine.yields import Yields

_MAX_SHAPES = 4
_SAMPLE_SIZE = 32
_BATCHES_PER_LESSON = 8

# Gives an object that will stay as the given one is now, and roughly its size.
Keep = Callable[[Any], tuple[Any, int]]


class Gathered(NamedTuple):
    keys: list[Any]
    values: list[Any]
    has_more: bool


def gather_objects(
    pairs: Pairs, count: int, room: int, role: str, keep_key: Keep, keep_value: Keep
) -> Gathered:
    keys: list[Any] = []
    values: list[Any] = []
    for pair in islice(pairs, count):
        if type(pair) is not tuple:
            check_pair(pair, role)
        try:
            key, value = pair
        except ValueError:
            raise not_a_pair(pair, role) from None
        if type(key) is str:
            room -= len(key)
        elif type(key) not in SMALL:
            key, size = keep_key(key)
            room -= size
        if type(value) is str:
            room -= len(value)
        elif type(value) not in SMALL:
            value, size = keep_value(value)
            room -= size
        keys.append(key)
        values.append(value)
        if room < 0:
            return Gathered(keys, values, True)
    return Gathered(keys, values, len(keys) == count)


class ColumnGatherer:
    """Learns which shapes the pairs have. That changes where batches end, never what they hold."""

    def __init__(self, role: str, yields: Yields) -> None:
        self._role = role
        self._checks = not yields.are_pairs, not yields.values
        self._keys = _Side(lambda keys: Keys.of(keys).column, may_be_same=False)
        self._values = _Side(columns.column_of, may_be_same=True)
        if yields.values:
            self._values.shapes, [self._values.same] = (Same,), yields.values
        self._batches = 0
        self.count = 0  # How many pairs were taken last.

    def take(self, pairs: Pairs, count: int, room: int) -> bool:
        """Whether there may be more. Keys are checked later: what may be a key cannot change."""
        keys, values = self._keys, self._values
        loop = loop_for(keys.shapes, values.shapes, *self._checks)
        is_full, keys.taken, values.taken = loop(pairs, count, room, self._role, values.same)
        self.count = len(keys.taken.lists[0][0]) + len(keys.taken.rows)
        return is_full or self.count == count

    def columns(self) -> tuple[pa.Array, pa.Array]:
        """The one or more keys and values that were taken last. Raises `BadKey`."""
        learns = self._batches < 3 or not self._batches % _BATCHES_PER_LESSON
        self._batches += 1
        return self._keys.column(self.count, learns), self._values.column(self.count, learns)


class _Side:
    def __init__(self, column_of: Callable[[list[Any]], pa.Array], may_be_same: bool) -> None:
        self._column_of, self._may_be_same = column_of, may_be_same
        self.shapes: Shapes = ()
        self.same: Any = None
        self.taken = Taken([], [], [])

    def column(self, count: int, learns: bool) -> pa.Array:
        (lists, rows, codes), self.taken = self.taken, Taken([], [], [])
        counts = {0: count - len(rows), **Counter(codes)}
        [others] = lists[-1]
        parts = {
            code: self._shaped(self.shapes[code], iter(lists[code]), size)
            if code < len(self.shapes)
            else self._column_of(others)
            for code, size in counts.items()
            if size
        }
        if learns and (rows or others):
            self._learn(counts, others)
        if len(parts) == 1:
            return parts.popitem()[1]
        all_codes = np.zeros(count, np.uint8)
        all_codes[rows] = np.frombuffer(bytes(codes), np.uint8)
        return columns.spread(all_codes, parts)

    def _shaped(self, shape: Shape, fields: Iterator[list[Any]], count: int) -> pa.Array:
        if isinstance(shape, tuple):
            return columns.struct_of([self._shaped(field, fields, count) for field in shape])
        if shape is Same:
            return columns.repeated(self.same, count)
        return columns.column_of_kind(next(fields), shape)

    def _learn(self, counts: dict[int, int], others: list[Any]) -> None:
        """Keep the shapes that are common, the commonest first."""
        # Counting, listing and removing duplicates all give one value again and again.
        if self._may_be_same:
            self._may_be_same, self.same = False, others[0]
            if _is_singleton(self.same) and all(value is self.same for value in others):
                self.shapes = (Same,)
                return
        weights: dict[Shape | None, float] = defaultdict(float)
        for code, shape in enumerate(self.shapes):
            weights[shape_of(self.same) if shape is Same else shape] = counts.get(code, 0)
        sample = others[:: 1 + len(others) // _SAMPLE_SIZE]
        for value in sample:
            weights[shape_of(value)] += len(others) / len(sample)
        least = sum(counts.values()) / _SAMPLE_SIZE
        common = [shape for shape, weight in weights.items() if shape and weight >= least]
        self.shapes = tuple(sorted(common, key=weights.__getitem__, reverse=True)[:_MAX_SHAPES])


def _is_singleton(value: Any) -> bool:
    """Of others a careful attempt may see copies, learn other shapes, and so spill elsewhere."""
    return type(value) in SMALL and thaw([freeze(value)])[0] is value
