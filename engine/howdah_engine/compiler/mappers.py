"""A record mapper as a batch function: a batch's columns in, and columns of pairs out."""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.compiler.applying import Operation, Result, distinct
from howdah_engine.compiler.arrow import from_arrow
from howdah_engine.compiler.calls import json_parser
from howdah_engine.compiler.expressions import as_lists
from howdah_engine.compiler.functions import compile_function
from howdah_engine.compiler.lanes import Run
from howdah_engine.compiler.operations import OPERATIONS
from howdah_engine.compiler.source import Tree
from howdah_engine.compiler.values import Constant, Dicts, Lists, Text, Tuples, Value, from_objects
from howdah_engine.formats.base import Batch, Column, Lines
from howdah_engine.kernels.arrays import Numbers

# What things cost, in steps of the interpreter, which take some 40 ns.
_OPERATION_STEPS = 500
_PAIR_STEPS = 3
_MARKED_ROW_STEPS = 40


@dataclass(frozen=True)
class Mapped:
    """The pairs and counts of the rows that are not marked, in the interpreter's order."""

    run: Run
    rows: Numbers  # The row that each pair came from.
    keys: Value
    values: Value
    gain: float  # How many steps of the interpreter's this has saved. It may be below 0.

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


class MapperProgram:
    def __init__(self, mapper: Any, tree: Tree | None = None) -> None:
        """Raises `Refused`."""
        self.compiled = compile_function(mapper, tree)

    def map(self, records: "Value | Parsed") -> Mapped:
        """Raises `TooLarge`."""
        compiled, run = self.compiled, Run(len(records))
        lanes = run.lanes()
        if isinstance(records, Parsed):
            records = json_parser(records.parse, compiled.shared.names)(lanes, records.lines)
        elif isinstance(records, Dicts):
            run.lane_operations += records.weight()
        result = compiled(lanes, {compiled.parameters[0]: records})
        lists = as_lists(lanes, result if compiled.is_generator else _RETURNED(lanes, result))
        pairs, rows = lists.flat, lists.owners()
        keys = values = pairs
        if len(pairs):
            each = lanes.enter(rows)
            pairs = _PAIR(each, pairs)
            keys, values = (
                OPERATIONS[ast.Subscript](each, pairs, Constant(n, len(each))) for n in (0, 1)
            )
        if run.marks and len(kept := np.flatnonzero(~run.marked.take(rows))) < len(rows):
            rows, keys, values = rows.take(kept), keys.take(kept), values.take(kept)
        marked = np.count_nonzero(run.marked)
        saved = (run.lane_operations + _PAIR_STEPS * len(rows)) * (1 - marked / len(lanes))
        spent = (
            _OPERATION_STEPS * run.operations + 2 * run.python_values + _MARKED_ROW_STEPS * marked
        )
        return Mapped(run, rows, keys, values, saved - spent)


@dataclass(frozen=True)
class Parsed:
    """Records that are yet to be parsed from JSON."""

    lines: Value
    parse: Any

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Numbers) -> "Parsed":
        return Parsed(self.lines.take(rows), self.parse)


def records_of(batch: Batch) -> "Value | Parsed | None":
    """A batch's records, if its format has them as columns."""
    records = cache(batch.records)

    def column(name: Any, data: Column) -> Value:
        try:
            return from_objects(data) if isinstance(data, list) else from_arrow(data)
        except (ValueError, pa.ArrowException):
            return from_objects([record[name] for record in records()])

    match batch.columns():
        case Lines(lines, None):
            return Text.of(lines)
        case Lines(lines, parse):
            return Parsed(Text.of(lines), parse)
        case tuple(pair):
            return Tuples([column(number, data) for number, data in enumerate(pair)])
        case Mapping() as table if table:
            fields = {name: column(name, data) for name, data in table.items()}
            return Dicts(tuple(fields), fields.__getitem__, len(batch))
    return None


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
