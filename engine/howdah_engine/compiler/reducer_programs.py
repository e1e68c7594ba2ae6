"""A split reducer as a batch function: sorted batches in, and each key's aggregates out.

A key may span batches. So the last key of each batch stays *open*, with a few items that stand for
all that it has had. From [a: 1 2, b: 3 4] and [b: 5, c: 6], a sum gives a 3 and keeps 7 for b. Then
it gives b 12, and keeps 6 for c.
"""

import ast
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.pair_batch import COST_PER_BYTE, COST_PER_PAIR, PairBatch
from howdah_engine.compiler.arrow import from_column, holds_objects, may_share, to_column
from howdah_engine.compiler.functions import Compiled, compile_function
from howdah_engine.compiler.lanes import Run
from howdah_engine.compiler.mappers import MapperProgram, Records
from howdah_engine.compiler.reducer_aggregates import Aggregate, Count, Unsure
from howdah_engine.compiler.reducer_streams import Stream, free_names
from howdah_engine.compiler.reducers import SplitReducer
from howdah_engine.compiler.room import TooLarge
from howdah_engine.compiler.source import Refused
from howdah_engine.compiler.values import Lists, Tuples
from howdah_engine.formats.base import Column
from howdah_engine.kernels.arrays import Numbers, to_arrow
from howdah_engine.shuffle.fold_states import Grouped

_FEW_ROWS = 400


class Items(NamedTuple):
    column: pa.Array
    groups: Numbers  # Each item's key, by its place in the batch.


class Folded(NamedTuple):
    keys: pa.Array
    results: list[pa.Array]  # Of each aggregate.


class ReducerProgram:
    def __init__(self, split: SplitReducer, must_pay: bool, is_combiner: bool = False) -> None:
        """Raises `Refused`."""
        self.split, self._must_pay = split, must_pay
        self.python_tail = split.python_tail()
        self._steps: dict[Stream, Compiled] = {
            stream: compile_function(split.function, split.tree_of_step(stream))
            for stream in split.streams[1:]
        }
        self._tail: MapperProgram | None = None
        # A combiner takes turns with the mapper, which may change a global.
        if not is_combiner or (split.keeps_key and not self._globals_in(split.tree_of_tail().body)):
            with suppress(Refused):
                self._tail = MapperProgram(split.function, split.tree_of_tail())
        if is_combiner or not self._tail:  # A tail that does not compile may change one too.
            constants = [ast.Expr(node) for node in split.constants]
            for body in constants, *(stream.body for stream in split.streams):
                for node in self._globals_in(body):
                    split.names.refuse(node, f"other code of the job's might change {node.id}")
        names = (name.id for stream in split.streams for name in free_names(stream.body))
        self._reads_key = split.key in names

    def _globals_in(self, body: Any) -> list[ast.Name]:
        names = self.split.names
        outer = (node for node in free_names(body) if node.id not in names.locals)
        return [node for node in outer if not _is_fixed(names.outer(node))]

    def is_small(self, rows: int) -> bool:
        """Whether Python is the quicker for so few."""
        return self._must_pay and rows < _FEW_ROWS

    def items(self, batch: PairBatch) -> list[Items]:
        """Each aggregate's items. Raises `Unsure`."""
        root = self.split.streams[0]
        found = {root: Items(batch.values, Grouped(batch.values, batch.starts).groups())}
        try:
            for stream in self._steps:
                found[stream] = self._stepped(stream, found[stream.source or root], batch)
        except TooLarge:
            raise Unsure from None
        return [
            _ones(found[stream].groups) if type(aggregate) is Count else found[stream]
            for aggregate, stream in self.split.aggregates
        ]

    def pairs(self, folded: Folded) -> tuple[Column, Column] | None:
        """What the tail gives for these keys, unless Python is to run it."""
        if self._tail is None or self.is_small(len(folded.keys)):
            return None
        try:
            results = Tuples(list(map(from_column, folded.results)))
            mapped = self._tail.map(Records(Tuples([from_column(folded.keys), results])))
            # Python's pairs are checked one by one, so that an object that is bad names its key.
            has_objects = holds_objects(mapped.keys) or holds_objects(mapped.values)
            if mapped.run.marks or mapped.run.counts or has_objects or may_share(mapped.values):
                self._tail = None if self._must_pay else self._tail
                return None
            if self._must_pay and mapped.gain() < 0:
                self._tail = None
            return (
                (to_column(mapped.keys), to_column(mapped.values)) if len(mapped.rows) else ([], [])
            )
        except TooLarge:
            return None

    def _stepped(self, stream: Stream, items: Items, batch: PairBatch) -> Items:
        column, groups = items
        if not len(groups):
            return items
        if (picked := stream.picked(_nested(column), 1)) is not None and type(picked) is not list:
            return Items(picked, groups) if isinstance(picked, pa.Array) else _ones(groups)
        if self._must_pay and columns.holds_pickles(column.type):
            raise Unsure
        run, step, values = Run(len(groups)), self._steps[stream], from_column(column)
        keys = from_column(batch.keys.column).take(groups) if self._reads_key else values
        lists = step(run.lanes(), dict(zip(step.parameters, (keys, values), strict=True)))
        is_slow = self._must_pay and run.python_values > run.lane_operations
        if run.marks or run.counts or is_slow:
            raise Unsure
        assert isinstance(lists, Lists)
        if not len(groups := np.repeat(groups, lists.sizes)):
            return _ones(groups)
        if isinstance(result := to_column(lists.flat), list):
            raise Unsure
        return Items(result, groups)


class OpenKey:
    """One aggregate's items of the open key."""

    def __init__(self, aggregate: Aggregate, fits: Callable[[int], bool]) -> None:
        self._aggregate, self._fits = aggregate, fits
        self._parts: list[pa.Array] = []
        self._shrunk_rows = 0

    def close(self, items: pa.Array, groups: Numbers, count: int) -> pa.Array:
        """The results of `count` keys, of which the open one is the first. Raises `Unsure`."""
        parts, self._parts, self._shrunk_rows = self._parts, [], 0
        groups = np.concatenate([np.zeros(sum(map(len, parts)), np.intp), groups])
        parts += [items] if len(items) else []
        return self._aggregate.results(columns.concat(parts) if parts else items, groups, count)

    def add(self, items: pa.Array) -> None:
        """Raises `Unsure`."""
        self._parts += [items] if len(items) else []
        # Items that hardly shrink are looked at again only once they have doubled.
        if len(self._parts) > 1 and sum(map(len, self._parts)) > 2 * self._shrunk_rows:
            self._parts = [self._aggregate.shrunk(columns.concat(self._parts))]
            self._shrunk_rows = len(self._parts[0])
        if len(self._parts) > 1 and not self._fits(self._cost()):
            raise Unsure

    def _cost(self) -> int:
        size_bytes = sum(part.get_total_buffer_size() for part in self._parts)
        return COST_PER_BYTE * size_bytes + COST_PER_PAIR * sum(map(len, self._parts))


def _is_fixed(found: Any) -> bool:
    if type(found) in (type, BuiltinFunctionType):
        return found.__module__ in ("builtins", "math")
    return found is math or found is sys


def _ones(groups: Numbers) -> Items:
    return Items(to_arrow(np.ones(len(groups), np.int64)), groups)


def _nested(column: pa.Array) -> Any:
    is_tuple = columns.holds_tuples(column.type)
    return list(map(_nested, columns.fields_of(column))) if is_tuple else column
