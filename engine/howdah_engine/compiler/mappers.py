"""A record mapper as a batch function: a batch's columns in, and columns of pairs out."""

import ast
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.compiler.applying import Operation, Result, distinct
from howdah_engine.compiler.arrow import from_arrow, size_bytes
from howdah_engine.compiler.calls import json_parser
from howdah_engine.compiler.constants import types_in
from howdah_engine.compiler.expressions import as_lists
from howdah_engine.compiler.functions import compile_function
from howdah_engine.compiler.lanes import Run
from howdah_engine.compiler.operations import OPERATIONS
from howdah_engine.compiler.room import require_room, room_for
from howdah_engine.compiler.source import Tree
from howdah_engine.compiler.values import (
    Constant,
    Dicts,
    Lists,
    Text,
    Tuples,
    Value,
    concat,
    from_objects,
)
from howdah_engine.formats.base import BadRecord, Batch, Column, Lines
from howdah_engine.kernels.arrays import Numbers

# What things cost, in steps of the interpreter, which take some 40 ns.
_OPERATION_STEPS = 500
_LANE_STEPS = 0.3
_VALUE_STEPS = 2
_PAIR_STEPS = 3
_MARKED_ROW_STEPS = 40


@dataclass(frozen=True)
class Records:
    value: Value
    parse_json: Callable[[str], Any] | None = None  # If it is given, the value has their lines.

    def __len__(self) -> int:
        return len(self.value)

    def take(self, rows: Numbers) -> "Records":
        return Records(self.value.take(rows), self.parse_json)

    def at(self, rows: Numbers) -> list[Any]:
        """Some records, as the interpreter takes them."""
        with room_for(None):
            objects = self.value.take(rows).objects() if len(rows) else []
        return list(map(self.parse_json, objects)) if self.parse_json else objects


@dataclass(frozen=True)
class Mapped:
    """The pairs and counts of the rows that are not marked, in the interpreter's order."""

    run: Run
    rows: Numbers  # The row that each pair came from.
    keys: Value
    values: Value

    def counts(self, end: int) -> dict[str, int]:
        """What the rows before `end` add to each counter."""
        totals: Counter[str] = Counter()
        for rows, names, amounts in self.run.counts:
            if len(kept := np.flatnonzero((rows < end) & ~self.run.marked.take(rows))):
                names, amounts = names.take(kept), amounts.take(kept)
                firsts, codes = distinct([names, amounts], len(kept))
                found = names.take(firsts).objects(), amounts.take(firsts).objects()
                for name, amount, times in zip(*found, np.bincount(codes).tolist(), strict=True):
                    totals[name] += amount * times
        return totals

    def saved(self) -> float:
        """How many steps the interpreter would have taken for the rows that are not marked."""
        share = 1 - int(np.count_nonzero(self.run.marked)) / len(self.run.marked)
        return share * self.run.lane_operations + _PAIR_STEPS * len(self.rows)

    def gain(self, scale: float = 1) -> float:
        """The steps that were saved, less those spent, had there been `scale` times the rows."""
        run, marked = self.run, int(np.count_nonzero(self.run.marked))
        spent: float = _VALUE_STEPS * run.python_values + _MARKED_ROW_STEPS * marked
        spent += _LANE_STEPS * run.lane_operations
        return scale * (self.saved() - spent) - _OPERATION_STEPS * run.operations

    def with_pairs(self, end: int, rows: list[int], keys: list[Any], values: list[Any]) -> "Mapped":
        """The pairs of the rows before `end`, with those that marked `rows` gave."""
        if not rows and end == len(self.run.marked):
            return self
        every = np.concatenate([self.rows, np.array(rows, np.intp)])
        order = every.argsort(kind="stable")[: np.count_nonzero(every < end)]
        sides = (self.keys, keys), (self.values, values)
        both = [concat([own, from_objects(more)]).take(order) for own, more in sides]
        return Mapped(self.run, every.take(order), *both)


class MapperProgram:
    def __init__(self, mapper: Any, tree: Tree | None = None) -> None:
        """Raises `Refused`."""
        self.compiled = compile_function(mapper, tree)
        names = self.compiled.shared.names
        self._parser = cache(lambda parse: json_parser(partial(_good_record, parse), names))

    def map(self, records: Records) -> Mapped:
        """Raises `TooLarge`."""
        compiled, run, value = self.compiled, Run(len(records)), records.value
        lanes = run.lanes()
        if records.parse_json:
            value = self._parser(records.parse_json)(lanes, value)
        run.lane_operations += records.value.weight()  # The interpreter's records must be made.
        result = compiled(lanes, {compiled.parameters[0]: value})
        lists = as_lists(lanes, result if compiled.is_generator else _RETURNED(lanes, result))
        pairs, rows = lists.flat, lists.owners
        keys = values = pairs
        if len(pairs):
            each = lanes.enter(rows)
            pairs = _PAIR(each, pairs)
            keys, values = (
                OPERATIONS[ast.Subscript](each, pairs, Constant(n, len(each))) for n in (0, 1)
            )
        if run.marks and len(kept := np.flatnonzero(~run.marked.take(rows))) < len(rows):
            rows, keys, values = rows.take(kept), keys.take(kept), values.take(kept)
        require_room(size_bytes(keys) + size_bytes(values))
        return Mapped(run, rows, keys, values)


def records_of(batch: Batch) -> Records | None:
    """A batch's records, if its format has them as columns."""
    records = cache(batch.records)

    def column(name: Any, data: Column) -> Value:
        try:
            return from_objects(data) if isinstance(data, list) else from_arrow(data)
        except (ValueError, pa.ArrowException):
            return from_objects([record[name] for record in records()])

    with room_for(None):  # They are in memory already.
        match batch.columns():
            case Lines(data, starts, ends, parse_json):
                return Records(Text(np.frombuffer(data, np.uint8), starts, ends), parse_json)
            case tuple(pair):
                return Records(Tuples([column(number, data) for number, data in enumerate(pair)]))
            case Mapping() as table if table:
                # A function in a format's `types` may give objects of the job's own classes.
                if not all(types_in(data) for data in table.values() if isinstance(data, list)):
                    return None
                fields = {name: column(name, data) for name, data in table.items()}
                return Records(Dicts(tuple(fields), fields.__getitem__, len(batch)))
    return None


def _good_record(parse: Callable[[str], Any], line: str) -> Any:
    if type(record := parse(line)) is BadRecord:
        raise ValueError(record.message)
    return record


def _returned_pairs(result: Any) -> list[Any]:
    if type(result) not in (tuple, list, type(None)):
        raise TypeError
    return [result] if type(result) is tuple else result or []


def _returned_lists(result: Value) -> Result:
    if isinstance(result, Tuples):
        return Lists.of(result, np.ones(len(result), np.intp))
    return result if isinstance(result, Lists) else None


def _pair(item: Any) -> Any:
    if type(item) is not tuple or len(item) != 2:
        raise TypeError
    return item


_RETURNED = Operation(_returned_pairs, _returned_lists)
_PAIR = Operation(_pair, lambda v: v if isinstance(v, Tuples) and len(v.fields) == 2 else None)
