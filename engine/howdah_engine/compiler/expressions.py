"""Turns an expression's tree into a function of `Lanes`, or refuses it.

All of a function is translated, even what never runs here, such as an `except` clause. That proves
that the interpreter, which runs the marked rows, cannot change a constant either.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from howdah_engine.compiler.constants import MISSING, attribute, outer_variable, types_in
from howdah_engine.compiler.lanes import Lanes
from howdah_engine.compiler.operations import OPERATIONS
from howdah_engine.compiler.source import Refused, stored_names
from howdah_engine.compiler.values import Array, Constant, Dicts, Lists, Tuples, Value
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.task import task

Expression: TypeAlias = Callable[[Lanes], Value]  # It is never called with no lanes.
Test: TypeAlias = Callable[[Lanes], Numbers]
Assignment: TypeAlias = Callable[[Lanes, Value], None]

_NEGATIONS: dict[type, type] = {ast.IsNot: ast.Is, ast.NotIn: ast.In}
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


@dataclass
class Shared:
    """What is known of a function and all its helpers."""

    # Each of these looks up a name or an attribute, and must still give the same object.
    bindings: list[tuple[Callable[[], Any], Any]] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # These may name fields of JSON objects.
    types: dict[int, set[type] | None] = field(default_factory=dict)  # Each constant's, by its id.
    in_place: list[Refused] = field(default_factory=list)  # Each `+=` that could meet a constant.
    callers: list[FunctionType] = field(default_factory=list)
    lazy_depth: int = 0  # If it is not 0, the interpreter might skip what is being translated.


def constant(value: Any) -> Expression:
    return lambda lanes: Constant(value, len(lanes))


def apply(key: Any, *arguments: Expression) -> Expression:
    """The table's operation `key`."""
    operation = OPERATIONS[key]
    return lambda lanes: operation(lanes, *[argument(lanes) for argument in arguments])


def truth(lanes: Lanes, value: Value) -> Numbers:
    if not (isinstance(value, Array) and value.kind is bool):
        value = OPERATIONS[bool](lanes, value)
    return (
        value.data if isinstance(value, Array) else np.full(len(lanes), value.objects()[0] is True)
    )


def as_lists(lanes: Lanes, value: Value) -> Lists:
    """The items that iterating over `value` gives."""
    value = OPERATIONS[list](lanes, value)
    value = value.spread() if isinstance(value, Constant) else value
    if isinstance(value, Lists):
        return value
    lanes.mark()  # Every lane has raised.
    return Lists.of(Constant(None, 0), np.zeros(len(lanes), np.intp))


def tuple_of(lanes: Lanes, fields: list[Value]) -> Value:
    constants = [each.value for each in fields if isinstance(each, Constant)]
    return (
        Constant(tuple(constants), len(lanes)) if len(constants) == len(fields) else Tuples(fields)
    )


class Expressions:
    def __init__(self, function: FunctionType, shared: Shared, local_names: frozenset[str]) -> None:
        self.function, self.shared = function, shared
        self.locals = local_names
        self.fixed: dict[str, Any] = {}  # A method's `self`.

    def refuse(self, node: Any, why: str = "") -> Refused:
        what = ast.unparse(node).partition("\n")[0][:40]
        return Refused.at(self.function.__code__, node.lineno, why or f"`{what}` does not compile")

    def call(self, node: ast.Call, may_be_lazy: bool) -> Expression:
        raise NotImplementedError

    def expression(self, node: ast.expr) -> Expression:
        if (found := self.resolve(node)) is not MISSING:
            return self.constant(node, found)
        match node:
            case ast.Name(name) if name in self.locals:
                return lambda lanes: lanes.read(name)
            case ast.Attribute(holder, "params" | "input_path" as name) if (
                self.resolve(holder) is task
            ):
                self.constant(node, getattr(task, name))
                return lambda lanes: Constant(getattr(task, name), len(lanes))
            case ast.Attribute(holder, name) if f".{name}" in OPERATIONS:
                return apply(f".{name}", self.expression(holder))
            case ast.Call():
                return self.call(node, may_be_lazy=False)
            case ast.BinOp(left, operator, right) if type(operator) in OPERATIONS:
                return apply(type(operator), self.expression(left), self.expression(right))
            case ast.UnaryOp(ast.Not(), operand):
                test = self.test(operand)
                return lambda lanes: Array(~test(lanes))
            case ast.UnaryOp(operator, operand):
                return apply(type(operator), self.expression(operand))
            case ast.BoolOp(operator, operands):
                return self._either(isinstance(operator, ast.Or), operands)
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp(test_node, body, other):
                return self._choice(self.test(test_node), *map(self.expression, (body, other)))
            case ast.Subscript(holder, ast.Slice(lower, upper, step)):
                parts = [each or ast.Constant(None) for each in (holder, lower, upper, step)]
                return apply(ast.Slice, *map(self.expression, parts))
            case ast.Subscript(holder, key):
                return apply(ast.Subscript, self.expression(holder), self.expression(key))
            case ast.Tuple(items):
                return self._tuple(items)
            case ast.List(items):
                return apply(list, self._tuple(items))
            case ast.Dict(keys, values) if None not in keys:
                return self._dict(keys, values)
            case ast.JoinedStr(pieces):
                return apply(ast.JoinedStr, constant(""), *map(self.expression, pieces))
            case ast.FormattedValue(inner, conversion, form):
                value = self.expression(inner)
                value = apply(_CONVERSIONS[conversion], value) if conversion > 0 else value
                return apply(format, value, self.expression(form) if form else constant(""))
            case ast.NamedExpr(ast.Name(name), inner) if not self.shared.lazy_depth:
                return self._named(name, self.expression(inner))
            case ast.ListComp(item, loops):
                return self.comprehension(item, loops)
            case ast.SetComp(item, loops):
                return apply(set, self.comprehension(item, loops))
            case ast.DictComp(key, item, loops):
                return apply(dict, self.comprehension(ast.Tuple([key, item], ast.Load()), loops))
        raise self.refuse(node)

    def iterable(self, node: ast.expr) -> Expression:
        """An expression that is only iterated over, so that a list can stand for an iterator."""
        if isinstance(node, ast.GeneratorExp):
            return self.comprehension(node.elt, node.generators)
        return (
            self.call(node, may_be_lazy=True)
            if isinstance(node, ast.Call)
            else self.expression(node)
        )

    def test(self, node: ast.expr) -> Test:
        """An expression's truth in each lane."""
        if not isinstance(node, ast.BoolOp):
            value = self.expression(node)
            return lambda lanes: truth(lanes, value(lanes))
        first, *rest = map(self.test, node.values)
        is_or = isinstance(node.op, ast.Or)

        def test(lanes: Lanes) -> Numbers:
            result = first(lanes).copy()
            for other in rest:
                if len(places := np.flatnonzero(result != is_or)):
                    result[places] = other(lanes.take(places))
            return result

        return test

    def target(self, node: ast.expr) -> Assignment:
        """What assigns to the left side of `=`."""
        if isinstance(node, ast.Name):
            return lambda lanes, value: lanes.write(node.id, value)
        if not isinstance(node, ast.Tuple | ast.List):
            raise self.refuse(node, "it changes an object")
        count = len(node.elts)
        star = next((n for n, e in enumerate(node.elts) if isinstance(e, ast.Starred)), count)
        targets = [self.target(e.value if isinstance(e, ast.Starred) else e) for e in node.elts]

        def assign(lanes: Lanes, value: Value) -> None:
            def run(key: Any, items: Value, *numbers: Any) -> Value:
                return OPERATIONS[key](lanes, items, *(Constant(n, len(lanes)) for n in numbers))

            items = run(ast.Starred, value, count - (star < count), star < count)
            for number, target in enumerate(targets):
                if number == star:
                    target(lanes, run(ast.Slice, items, star, star + 1 - count or None, None))
                else:
                    target(lanes, run(ast.Subscript, items, number - count * (number > star)))

        return assign

    def resolve(self, node: ast.expr) -> Any:
        """The object that a literal, or a name from outside, stands for. Else it is `MISSING`."""
        look_up: Callable[[], Any]
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self.locals:
                return MISSING
            case ast.Name(name) if name in self.fixed:
                return self.fixed[name]
            case ast.Name(name) if not name.startswith("__"):  # A class would rename it.
                look_up = lambda: outer_variable(self.function, name)  # noqa: E731
            case ast.Attribute(inner, name) if (holder := self.resolve(inner)) is not MISSING:
                look_up = lambda: attribute(holder, name)  # noqa: E731
            case _:
                return MISSING
        self.shared.bindings.append((look_up, found := look_up()))
        return found

    def constant(self, node: ast.expr, value: Any) -> Expression:
        if id(value) not in self.shared.types:
            self.shared.types[id(value)] = types_in(value)
            self.shared.bindings.append((lambda: value, value))  # This keeps its id from reuse.
        if self.shared.types[id(value)] is None:
            why = f"`{ast.unparse(node)}` is not made of only plain values, lists, sets and dicts"
            raise self.refuse(node, why)
        if type(value) is str:
            self.shared.names.add(value)
        return constant(value)

    def comprehension(self, item: ast.expr, loops: list[ast.comprehension]) -> Expression:
        """The items as lists."""
        loop, names = loops[0], stored_names(loops[0].target)
        source = self.iterable(loop.iter)
        # A later loop's variable is the comprehension's own from the start.
        with self._inside(stored_names(*(each.target for each in loops))):
            assign, tests = self.target(loop.target), list(map(self.test, loop.ifs))
            inner = self.comprehension(item, loops[1:]) if loops[1:] else self.expression(item)
        later = stored_names(*(each.target for each in loops[1:]))
        if loop.is_async or names & later:
            raise self.refuse(loop.target)

        def evaluate(lanes: Lanes) -> Value:
            lists = as_lists(lanes, source(lanes))
            items, owners = lists.flat, lists.owners
            kept = lanes.enter(owners, names | later)
            if len(kept):
                assign(kept, items)
            for test in tests:
                kept = kept.where(test(kept)) if len(kept) else kept
            if not len(kept):
                return Constant([], len(lanes))
            items, owners = inner(kept), kept.pick(owners)
            if loops[1:]:
                lists = as_lists(kept, items)
                items, owners = lists.flat, owners.take(lists.owners)
            return Lists.owned(items, owners, len(lanes))

        return evaluate

    @contextmanager
    def _inside(self, names: frozenset[str]) -> Iterator[None]:
        outer, self.locals = self.locals, self.locals | names
        self.shared.lazy_depth += 1
        yield
        self.shared.lazy_depth -= 1
        self.locals = outer

    def _tuple(self, items: list[ast.expr]) -> Expression:
        fields = list(map(self.expression, items))
        return lambda lanes: tuple_of(lanes, [each(lanes) for each in fields])

    def _dict(self, keys: list[Any], values: list[ast.expr]) -> Expression:
        names = tuple(map(self.resolve, keys))
        if set(map(type, names)) != {str} or len(set(names)) < len(names):
            pairs = [ast.Tuple(list(pair), ast.Load()) for pair in zip(keys, values, strict=True)]
            return apply(dict, self._tuple(list(pairs)))
        fields = dict(zip(names, map(self.expression, values), strict=True))
        return lambda lanes: Dicts(
            names, {name: each(lanes) for name, each in fields.items()}.__getitem__, len(lanes)
        )

    def _named(self, name: str, value: Expression) -> Expression:
        def evaluate(lanes: Lanes) -> Value:
            lanes.write(name, result := value(lanes))
            return result

        return evaluate

    def _choice(self, test: Test, if_true: Expression, if_false: Expression) -> Expression:
        def evaluate(lanes: Lanes) -> Value:
            mask = test(lanes)
            sides = (np.flatnonzero(mask), if_true), (np.flatnonzero(~mask), if_false)
            return lanes.merge([(at, side(lanes.take(at))) for at, side in sides if len(at)])

        return evaluate

    def _either(self, is_or: bool, operands: list[ast.expr]) -> Expression:
        first = self.expression(operands[0])
        if len(operands) == 1:
            return first
        rest = self._either(is_or, operands[1:])

        def evaluate(lanes: Lanes) -> Value:
            value = first(lanes)
            is_done = truth(lanes, value) == is_or
            done, others = np.flatnonzero(is_done), np.flatnonzero(~is_done)
            if not len(others):
                return value
            return lanes.merge([(done, value.take(done)), (others, rest(lanes.take(others)))])

        return evaluate

    def _comparison(self, node: ast.Compare) -> Expression:
        first, steps = self.expression(node.left), []
        for operator, right in zip(map(type, node.ops), node.comparators, strict=True):
            key = _NEGATIONS.get(operator, operator)
            found = self.resolve(right)
            if key is ast.Is and type(found) not in (type(None), bool, type):
                raise self.refuse(node, "columns keep no identity for `is`")
            if key is ast.In and right is node.comparators[-1]:
                # Only here may a set be written out, since its order depends on how it was made.
                is_set = isinstance(right, ast.Set)
                value = apply(set, self._tuple(right.elts)) if is_set else self.iterable(right)  # type: ignore[attr-defined]
            else:
                value = self.expression(right)
            steps.append((OPERATIONS[key], value, key is not operator))

        def evaluate(lanes: Lanes) -> Value:
            result, places, left = np.zeros(len(lanes), bool), np.arange(len(lanes)), first(lanes)
            for step in steps:
                operation, value, is_negated = step
                some = lanes.take(places)
                holds = truth(some, operation(some, left, right := value(some))) != is_negated
                if len(steps) == 1:
                    return Array(holds)
                if not len(places := places[holds]):
                    break
                left = right.take(np.flatnonzero(holds))
            result[places] = True
            return Array(result)

        return evaluate
