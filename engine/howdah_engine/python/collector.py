"""Takes pairs from the job's code: the only Python of ours that runs per pair.

Each call takes up to `count` pairs, and stops early once they hold more than `room` bytes. Whatever
could still change is copied before the next pair is asked for.

`ColumnCollector` learns as it goes. Say that a mapper yields `(word, (page, 0.5))`. The first batch
is kept as objects, and shows that keys have the shape `str` and values `(int, float)`. Later
batches are taken by a loop that is written for those shapes (see `shapes.py`), straight into one
list for each field. A value of another shape, such as None, is set aside and put back at its row.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import plain_key
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.snapshots import (
    SMALL,
    PickledValue,
    immutable_or_pickled,
    pickle_value,
    with_tuples_pickled,
)
from howdah_engine.formats.base import Column
from howdah_engine.python.calls import PairStream, check_pair
from howdah_engine.python.shapes import FieldLists, Shape, Shapes, loop_for, shape_of

_MAX_SHAPES = 4
_SAMPLE_SIZE = 32
_LEARNING_INTERVAL = 8  # After the first few batches, shapes are learnt only this often.
# Each array of a column costs time in every batch. Keys may have more, since a pickled key's bytes
# are slow to make.
MAX_VALUE_ARRAYS = 20
MAX_KEY_ARRAYS = 160

# A `Keep` returns a copy that later changes to its argument cannot reach, and roughly its size.
Keep = Callable[[Any], tuple[Any, int]]


class Collected(NamedTuple):
    keys: list[Any]
    values: list[Any]
    has_more: bool
    room: int  # So many bytes of it are left.


class Yields(NamedTuple):
    """What a function's source proves of its pairs, which then need no checks."""

    are_pairs: bool = False  # Whether everything that is yielded is a tuple of two.
    values: tuple[Any, ...] = ()  # This holds the value of every pair, if that is one constant.


def collect_objects(
    pairs: PairStream, count: int, room: int, role: str, keep_key: Keep, keep_value: Keep
) -> Collected:
    keys: list[Any] = []
    values: list[Any] = []
    for pair in islice(pairs, count):
        if type(pair) is not tuple:
            check_pair(pair, role)
        try:
            key, value = pair
        except ValueError:
            check_pair(pair, role)
            raise
        if type(key) is str:
            room -= len(key)
        elif type(key) is int:
            room -= key.bit_length() >> 3
        elif type(key) not in SMALL:
            key, size = keep_key(key)
            room -= size
        if type(value) is str:
            room -= len(value)
        elif type(value) is int:
            room -= value.bit_length() >> 3
        elif type(value) not in SMALL:
            value, size = keep_value(value)
            room -= size
        keys.append(key)
        values.append(value)
        if room < 0:
            return Collected(keys, values, True, room)
    return Collected(keys, values, len(keys) == count, room)


class ColumnCollector:
    """Learns which shapes the pairs have. That changes how they are held, never what they are."""

    def __init__(self, role: str, yields: Yields) -> None:
        self._role, self._yields = role, yields
        self._keys = _ColumnBuilder(are_keys=True)
        self._values = _ColumnBuilder(are_keys=False)
        self._batches = 0
        self.count = 0  # How many pairs were taken last.

    def take(self, pairs: PairStream, count: int, room: int) -> bool:
        """Return whether there may be more. Keys are checked later: a valid one cannot change."""
        keys, values, yields = self._keys, self._values, self._yields
        loop = loop_for(keys.shapes, values.shapes, not yields.are_pairs, not yields.values)
        keep = with_tuples_pickled if values.pickles_tuples else immutable_or_pickled
        is_full, keys.taken, values.taken = loop(pairs, count, room, self._role, keep)
        self.count = len(keys.taken.lists[0][0]) + len(keys.taken.rows)
        return is_full or self.count == count

    def forget(self, count: int) -> None:
        """Forget the last `count` pairs that were taken."""
        sides = [self._keys] if self._yields.values else [self._keys, self._values]
        for _ in range(count):
            self.count -= 1
            for lists, rows, codes in (side.taken for side in sides):
                code = 0
                if rows and rows[-1] == self.count:
                    code, _ = codes.pop(), rows.pop()
                for field in lists[code]:
                    field.pop()

    def columns(self) -> tuple[pa.Array, pa.Array]:
        """Make columns of the one or more pairs that were taken last, or raise `BadKey`."""
        learns = self._batches < 3 or not self._batches % _LEARNING_INTERVAL
        self._batches += 1
        keys = self._keys.column(self.count, learns)
        if self._yields.values:
            return keys, columns.repeated(self._yields.values[0], self.count)
        return keys, self._values.column(self.count, learns)

    def columns_of(self, keys: Column, values: Column) -> tuple[pa.Array, pa.Array]:
        """Make columns of pairs that come as two lists or columns, or raise `BadKey`."""
        return (
            self._keys.column_of(keys) if isinstance(keys, list) else keys,
            self._values.column_of(values) if isinstance(values, list) else values,
        )


class _ColumnBuilder:
    """Builds the keys' or the values' column. Tuples too varied for columns are pickled."""

    def __init__(self, are_keys: bool) -> None:
        self._are_keys = are_keys
        self._arrays: set[tuple[int, ...]] = set()  # Each array that it has made, by its path.
        self._is_ragged = False  # If the arrays are too many, every tuple is pickled.
        self.pickles_tuples = False  # If so, at least the tuples of no known shape are pickled.
        self.shapes: Shapes = ()
        self.taken = FieldLists([], [], [])

    def column(self, count: int, learns: bool) -> pa.Array:
        (lists, rows, codes), self.taken = self.taken, FieldLists([], [], [])
        counts = {0: count - len(rows), **Counter(codes)}
        [others] = lists[-1]
        parts = {
            code: _shaped(self.shapes[code], iter(lists[code]))
            if code < len(self.shapes)
            else self.column_of(others)
            for code, size in counts.items()
            if size
        }
        if self._is_ragged:
            self.shapes = tuple(shape for shape in self.shapes if not isinstance(shape, tuple))
        elif learns and (rows or others):
            self._learn(counts, others)
        if len(parts) == 1:
            return parts.popitem()[1]
        all_codes = np.zeros(count, np.uint8)
        all_codes[rows] = np.frombuffer(bytes(codes), np.uint8)
        return columns.spread(all_codes, parts)

    def column_of(self, items: list[Any]) -> pa.Array:
        # A sample may show, for much less work, that the tuples are too varied.
        samples = [_sample_of(items)] if len(items) > 8 * _SAMPLE_SIZE else []
        for some in (*samples, items):
            if self.pickles_tuples:
                break
            column = Keys.of(some).column if self._are_keys else columns.column_of(some)
            self._arrays.update(path for path, _ in columns.leaves_of(column.type))
            most = MAX_KEY_ARRAYS if self._are_keys else MAX_VALUE_ARRAYS
            self._is_ragged = self.pickles_tuples = len(self._arrays) > most
        if not self.pickles_tuples:
            return column
        items = list(map(plain_key, items)) if self._are_keys else items
        return columns.column_of([pickle_value(x) if isinstance(x, tuple) else x for x in items])

    def _learn(self, counts: dict[int, int], others: list[Any]) -> None:
        """Keep the shapes that are common, the commonest first."""
        weights: dict[Shape | None, float] = defaultdict(float)
        weights.update((shape, counts.get(code, 0)) for code, shape in enumerate(self.shapes))
        sample, count = _sample_of(others), sum(counts.values())
        for value in sample:
            if not (self.pickles_tuples and isinstance(value, tuple)):
                kind = PickledValue if type(value) is PickledValue else shape_of(value)
                weights[kind] += len(others) / len(sample)
        least = count / _SAMPLE_SIZE
        common = [
            s for s, weight in weights.items() if s not in (None, PickledValue) and weight >= least
        ]
        best: list[Any] = sorted(common, key=weights.__getitem__, reverse=True)[:_MAX_SHAPES]
        self.shapes = tuple(best)
        # Pickling a value at once is quicker than looking through it and finding no known shape.
        missed = sum(weight for s, weight in weights.items() if s and s not in self.shapes)
        if not self._are_keys and count > _SAMPLE_SIZE and missed > count / 4:
            self.pickles_tuples = True


def _shaped(shape: Shape, fields: Iterator[list[Any]]) -> pa.Array:
    if isinstance(shape, tuple):
        return columns.struct_of([_shaped(field, fields) for field in shape])
    return columns.column_of_kind(next(fields), shape)


def _sample_of(items: list[Any]) -> list[Any]:
    return items[:: 1 + len(items) // _SAMPLE_SIZE]
