"""Takes a loop over a key's values apart, into one loop for each variable that it accumulates.

for price, n in values:      total is the sum of      for price, n in values:
    if n > 0:                                             if n > 0: yield price * n
        total += price * n
    most = max(most, n)      most is the largest of   for price, n in values: yield n
"""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

from howdah_engine.compiler.reducer_aggregates import Aggregate, Best, Total
from howdah_engine.compiler.reducer_streams import (
    Names,
    assign,
    assigned_by,
    load,
    tuple_of,
    yielding,
)

_FLIPPED = {ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Lt: ast.Gt, ast.LtE: ast.GtE}


@dataclass
class Update:
    """A statement that folds one item into its variables."""

    variables: list[str]
    item: ast.expr
    aggregate: Aggregate | None = None  # With None, the variable is a list or a set of the items.
    # Given the aggregate of all items, a statement that leaves the variables as the loop would.
    catch_up: Callable[[ast.expr], ast.stmt] = field(default=lambda _: ast.Pass())


class Loop:
    def __init__(self, loop: ast.For, names: Names, starts: dict[str, Any]) -> None:
        """`starts` has the variables that hold a known constant, or an empty list or set."""
        self._loop, self._names, self._starts = loop, names, starts
        self._updates: dict[ast.stmt, Update] = {}
        self.scratch: list[ast.AST] = [loop.target]  # These assign the loop's other variables.
        self._read(loop.body)
        if loop.orelse or not self._updates:
            names.refuse(loop, "this loop does not only accumulate")

    def parts(self) -> Iterator[tuple[Update, list[ast.stmt]]]:
        """An update of each accumulator, and a body that yields all of its items."""
        done: dict[str, Update] = {}
        for statement, update in self._updates.items():
            for name in update.variables:
                first = done.setdefault(name, update)
                is_best = Best in (type(first.aggregate), type(update.aggregate))
                if first is not update and is_best:
                    self._names.refuse(statement, f"{name} is changed in several ways")
            if done[name := update.variables[0]] is update:
                yield update, self._only(name, self._loop.body)

    def _read(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            if update := self._update(statement):
                self._updates[statement] = update
            elif isinstance(statement, ast.If):
                self.scratch.append(statement.test)
                self._read([*statement.body, *statement.orelse])
            elif isinstance(statement, ast.Assign | ast.AugAssign | ast.Continue | ast.Pass):
                self.scratch.append(statement)
            else:
                self._names.refuse(statement, "this is more than a loop can do to accumulate")

    def _only(self, name: str, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        for statement in body:
            if update := self._updates.get(statement):
                if update.variables[0] == name:
                    kept.append(ast.copy_location(yielding(update.item), statement))
            elif isinstance(statement, ast.If):
                parts = self._only(name, statement.body), self._only(name, statement.orelse)
                own = ast.If(statement.test, parts[0] or [ast.Pass()], parts[1])
                kept.append(ast.copy_location(own, statement))
            else:
                kept.append(statement)
        return kept

    def _update(self, statement: ast.stmt) -> Update | None:
        match statement:
            case ast.AugAssign(ast.Name(name), ast.Add(), item):
                return self._total(name, item)
            case ast.Assign([ast.Name(name)], ast.BinOp(left, ast.Add(), right)):
                other = right if _is(left, name) else left if _is(right, name) else None
                return self._total(name, other) if other else None
            case ast.Assign([ast.Name(name)], ast.Call(function, [left, right], [])):
                builtin, other = self._names.outer(function), right if _is(left, name) else left
                if (builtin is min or builtin is max) and _is(left, name) != _is(right, name):
                    is_first = other is right  # Of two equal values, each gives the first.
                    more, less = (ast.Gt, ast.Lt) if is_first else (ast.GtE, ast.LtE)
                    beats = more if builtin is max else less
                    return self._best({name: other}, name, beats, may_be_none=False)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method), [item], [])):
                kind = type(self._starts.get(name))
                if (kind, method) in ((list, "append"), (set, "add")):
                    return Update([name], item)
            case ast.If(test, body, []):
                return self._conditional_best(test, body)
        return None

    def _total(self, name: str, item: ast.expr) -> Update | None:
        start = self._starts.get(name)
        if type(start) not in (int, float) or start or str(start) == "-0.0":
            return None
        return Update([name], item, Total(type(start)), lambda result: assign(name, result))

    def _conditional_best(self, test: ast.expr, body: list[ast.stmt]) -> Update | None:
        """As in `if best is None or price > best: best, shop = price, name`."""
        assigned = list(map(assigned_by, body))
        items = dict(pair for pairs in assigned for pair in pairs)
        if not all(assigned) or len(items) < sum(map(len, assigned)):
            return None
        guarded = None
        match test:
            case ast.BoolOp(ast.Or(), [ast.Compare(first, [ast.Is()], [ast.Constant(None)]), rest]):
                guarded, test = first, rest
        match test:
            case ast.Compare(left, [op], [right]) if (kind := type(op)) in _FLIPPED:
                for item, rival, beats in (left, right, kind), (right, left, _FLIPPED[kind]):
                    name = rival.id if isinstance(rival, ast.Name) else ""
                    is_kept = name in items and ast.dump(items[name]) == ast.dump(item)
                    if is_kept and (guarded is None or _is(guarded, name)):
                        return self._best(items, name, beats, may_be_none=guarded is not None)
        return None

    def _best(
        self, items: dict[str, ast.expr], name: str, beats: type[ast.cmpop], may_be_none: bool
    ) -> Update | None:
        """Each variable takes its item whenever that of `name` beats what `name` holds."""
        rival = type(self._starts.get(name, ...))
        is_nan = rival is float and math.isnan(self._starts[name])
        if is_nan or rival not in (int, float, str, *[NoneType] * may_be_none):
            return None
        items = {name: items[name]} | items
        variables, is_ranked = list(items), len(items) > 1
        item = tuple_of(items[name], tuple_of(*items.values())) if is_ranked else items[name]
        is_largest, last_wins = beats in (ast.Gt, ast.GtE), beats in (ast.GtE, ast.LtE)

        def catch_up(result: ast.expr) -> ast.stmt:
            own, target = result, None
            if is_ranked:
                own = ast.Subscript(result, ast.Constant(0), ast.Load())
                target = ast.Tuple([ast.Name(each, ast.Store()) for each in variables], ast.Store())
            taken: ast.stmt = assign(target or name, result)
            if rival is not NoneType:
                taken = ast.If(ast.Compare(own, [beats()], [load(name)]), [taken], [])
            return ast.If(ast.Compare(result, [ast.IsNot()], [ast.Constant(None)]), [taken], [])

        return Update(
            variables, item, Best(is_largest, is_ranked, None, last_wins, rival), catch_up
        )


def _is(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name
