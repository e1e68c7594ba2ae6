"""Compiles a whole function, statement by statement.

    compiled = compile_function(mapper)      # This raises `Refused`.
    run = Run(size)
    result = compiled(run.lanes(), {"line": lines})

The result has what the function returns in each lane, or for a generator a `Lists` of what it
yields. `run.marked` then has the rows for the interpreter, and `run.counts` the counts to make.
"""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from howdah_engine.compiler.appending import Gather, without_appends
from howdah_engine.compiler.calls import Calls
from howdah_engine.compiler.constants import IMMUTABLE
from howdah_engine.compiler.expressions import (
    Assignment,
    Expression,
    Shared,
    Test,
    apply,
    as_lists,
)
from howdah_engine.compiler.lanes import Lanes
from howdah_engine.compiler.operations import OPERATIONS
from howdah_engine.compiler.room import BYTES_PER_LANE, require_room
from howdah_engine.compiler.source import (
    Refused,
    Tree,
    body_of,
    bound_by,
    names_in,
    stored_names,
    tree_of,
)
from howdah_engine.compiler.values import CHANGEABLE, Constant, Lists, Tuples, Value

# It gives the lanes that go on to the next statement, and is never called with none.
Statement: TypeAlias = Callable[[Lanes], Lanes]

_MAX_STEPS = 256  # A loop that runs step by step marks the lanes that need more.
_MAX_UNROLLED = 32


@dataclass(frozen=True)
class Compiled:
    parameters: list[str]  # Those without `self`.
    defaults: dict[str, Expression]
    body: Statement
    is_generator: bool
    shared: Shared

    def __call__(self, lanes: Lanes, arguments: dict[str, Value]) -> Value:
        inner = lanes.enter()
        for name in self.parameters:
            inner.write(name, arguments[name] if name in arguments else self.defaults[name](inner))
        rest = self.body(inner)
        if self.is_generator:
            return _all_yielded(inner)
        return inner.merge([*inner.scope.returned, (rest.indexes, Constant(None, len(rest)))])

    def is_current(self) -> bool:
        """Whether its names from outside still mean the same. Other code of the job's may run."""
        return all(_is_same(look_up(), found) for look_up, found in self.shared.bindings)


def compile_function(function: Any, tree: Tree | None = None) -> Compiled:
    """Compile a function or a bound method, while its task runs. Raises `Refused`.

    A `tree` takes the place of the function's own, and has the same names from outside.
    """
    shared = Shared()
    try:
        compiled = Translator.compile(function, shared, tree)
    except RecursionError:
        raise Refused("it is nested too deeply") from None
    kinds = set().union(*filter(None, shared.types.values()))
    if shared.in_place and any(issubclass(kind, CHANGEABLE) for kind in kinds):
        raise shared.in_place[0]
    return compiled


class Translator(Calls):
    tree: Tree

    @classmethod
    def compile(cls, callee: Any, shared: Shared, part: Tree | None = None) -> Compiled:
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType:
            raise Refused(f"it is a {type(function).__name__}, and not a plain function")
        tree = part or tree_of(function)
        body, given = body_of(tree), tree.args
        names = [each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
        stored = stored_names(*body)
        has_self = function is not callee
        self = cls(function, shared, stored.union(names[has_self:]))
        self.tree = tree
        if given.vararg or given.kwarg or (has_self and (not names or names[0] in stored)):
            raise self.refuse(tree, "its parameters are not plain")
        if has_self:
            self.fixed[names[0]] = callee.__self__
        places = reversed(names[: function.__code__.co_argcount])
        defaults = dict(zip(places, reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        is_generator = _yields(part) if part else inspect.isgeneratorfunction(function)
        shared.callers.append(function)
        for name, value in defaults.items():
            defaults[name] = self.constant(ast.copy_location(ast.Name(name), tree), value)
        block = self.block(body if is_generator else without_appends(body))
        shared.callers.pop()
        return Compiled(names[has_self:], defaults, block, is_generator, shared)

    def helper(self, function: FunctionType | MethodType) -> Compiled:
        return self.compile(function, self.shared)

    def block(self, nodes: list[ast.stmt]) -> Statement:
        statements = [((self.function.__code__, n.lineno), self.statement(n)) for n in nodes]

        def run(lanes: Lanes) -> Lanes:
            for line, statement in statements:
                if len(lanes := lanes.unmarked()):
                    lanes.run.line = line
                    lanes = statement(lanes)
            return lanes

        return run

    def statement(self, node: ast.stmt) -> Statement:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return lambda lanes: lanes
            case ast.Expr(ast.Yield(item)):
                return _then(self.expression(item or ast.Constant(None)), _yield)
            case ast.Expr(ast.YieldFrom(items)):
                return _then(self.iterable(items), _yield_from)
            case ast.Expr(value):
                return _then(self.expression(value))
            case ast.Assign([ast.Tuple() | ast.List() as target], value):
                return _then(self.iterable(value), self.target(target))
            case ast.Assign(targets, value):
                return _then(self.expression(value), *map(self.target, targets))
            case ast.AnnAssign(target, _, value) if value:
                return _then(self.expression(value), self.target(target))
            case ast.AugAssign(ast.Name(name), operator, value) if type(operator) in OPERATIONS:
                if not self._is_fresh(name):
                    self.shared.in_place.append(self.refuse(node, "it may change a constant"))
                result = apply(type(operator), _unchangeable(name), self.expression(value))
                return _then(result, self.target(node.target))
            case ast.AugAssign(target):
                self.target(target)
            case ast.Return(value):
                return _ending(_then(self.expression(value or ast.Constant(None)), _return))
            case ast.Continue():
                return _ending(lambda lanes: lanes.scope.continued.append(lanes))
            case ast.Break():
                return _ending(lambda lanes: lanes.scope.broken.append(lanes))
            case ast.If(test, body, other):
                return _branch(self.test(test), self.block(body), self.block(other))
            case ast.Assert(test, message) if __debug__:
                self.expression(message or ast.Constant(None))
                return _branch(self.test(test), self.block([]), _ending(Lanes.mark))
            case ast.Raise(error, cause):
                for each in filter(None, (error, cause)):
                    self._check_errors(each)
                return _ending(Lanes.mark)
            case ast.Try(body, handlers, other, []):
                # A row that raises is marked, so only the interpreter ever runs a handler.
                for handler in handlers:
                    self._check_errors(handler.type or ast.Constant(None))
                    self.block(handler.body)
                return self.block(body + other)
            case Gather(name=name):
                return _then(_all_yielded, lambda lanes, value: lanes.write(name, value))
            case ast.For():
                return self._for(node)
            case ast.While(test, body, other):
                return self._while(self.test(test), self.block(body), self.block(other))
        raise self.refuse(node)

    def _check_errors(self, node: ast.expr) -> None:
        for each in node.elts if isinstance(node, ast.Tuple) else [node]:
            if type(self.resolve(each)) is not type:
                self.expression(each)

    def _is_fresh(self, name: str) -> bool:
        """Whether a variable never holds a list, set or dict that is also a constant."""
        stores = [node for node in ast.walk(self.tree) if name in bound_by(node)]
        for node in ast.walk(self.tree):
            match node:
                case ast.AugAssign(target):
                    stores = [each for each in stores if each is not target]
                case ast.Assign(targets, value) if self._is_new(value):
                    stores = [each for each in stores if each not in targets]
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    if all(map(self._is_new, values)):
                        stores = [each for each in stores if each not in targets]
        return not stores

    def _is_new(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return any(self.resolve(node.func) is kind for kind in (int, float, str, len))
        return isinstance(node, ast.Constant | ast.BinOp | ast.UnaryOp | ast.JoinedStr)

    def _for(self, node: ast.For) -> Statement:
        source, assign = self.iterable(node.iter), self.target(node.target)
        body, other = self.block(node.body), self.block(node.orelse)
        targets, stored = stored_names(node.target), stored_names(*node.body)
        for inner in ast.walk(node.iter):
            if isinstance(inner, ast.GeneratorExp):
                # Only a generator's first source is worked out before the loop starts.
                early = set(ast.walk(inner.generators[0].iter))
                if {each.id for each in names_in(inner) if each not in early} & (stored | targets):
                    raise self.refuse(node, "the loop changes what its generator reads")
        leaves = any(isinstance(n, ast.Break | ast.Return) for s in node.body for n in ast.walk(s))

        def run(lanes: Lanes) -> Lanes:
            value = source(lanes)
            match value:
                case Constant(tuple() | list() as fixed) if 0 < len(fixed) <= _MAX_UNROLLED:
                    value = Tuples([Constant(each, len(lanes)) for each in fixed])
            if isinstance(value, Tuples):
                return _loop(lanes, _over_fields(lanes, value, assign), body, other)
            lists = as_lists(lanes, value)
            if leaves or any(map(lanes.scope.has, stored - targets)):
                return _loop(lanes, _over_items(lanes, lists, assign), body, other)
            # No turn of the loop depends on another, so each is a lane of its own.
            items, owners = lists.flat, lists.owners
            if len(turns := lanes.enter(owners, stored | targets)):
                assign(turns, items)
                body(turns)
                inner, items = turns.scope.all_yielded()
                owners = owners if inner is turns.indexes else owners.take(inner)
                owners = owners if len(lanes) == lanes.scope.size else lanes.indexes.take(owners)
                lanes.scope.yielded.append((owners, items))
            for name in stored | targets:
                lanes.scope.variables.pop(name, None)  # To read one now marks the lane.
            return other(lanes)

        return run

    def _while(self, test: Test, body: Statement, other: Statement) -> Statement:
        return lambda lanes: _loop(lanes, lambda some, _: some.where(test(some)), body, other)


# Given the lanes that are still in a loop and the turn's number, it gives those that take the turn.
Turn: TypeAlias = Callable[[Lanes, int], Lanes]


def _loop(lanes: Lanes, turn: Turn, body: Statement, other: Statement) -> Lanes:
    """Run a loop step by step: the first turn of every lane, then the second, and so on."""
    scope, active = lanes.scope, lanes
    outer, scope.broken = (scope.continued, scope.broken), []
    is_done = np.zeros(scope.size, bool)
    for number in range(_MAX_STEPS):
        if not len(active := active.unmarked()):
            break
        scope.continued = []
        is_done[active.indexes] = True
        taking = turn(active, number)
        is_done[taking.indexes] = False
        active = taking.union([body(taking), *scope.continued])
        require_room(BYTES_PER_LANE * sum(len(at) for at, _ in scope.yielded))
    else:
        active.mark()
    broken, (scope.continued, scope.broken) = scope.broken, outer
    return lanes.union([other(lanes.where(lanes.pick(is_done))), *broken])


def _over_items(lanes: Lanes, lists: Lists, assign: Assignment) -> Turn:
    def turn(active: Lanes, number: int) -> Lanes:
        places = lanes.indexes.searchsorted(active.indexes)
        has_more = lists.sizes.take(places) > number
        if len(taking := active.where(has_more)):
            assign(taking, lists.items.take(lists.starts.take(places[has_more]) + number))
        return taking

    return turn


def _over_fields(lanes: Lanes, tuples: Tuples, assign: Assignment) -> Turn:
    def turn(active: Lanes, number: int) -> Lanes:
        if number == len(tuples.fields):
            return active.take(active.indexes[:0])
        assign(active, tuples.fields[number].take(lanes.indexes.searchsorted(active.indexes)))
        return active

    return turn


def _then(value: Expression, *uses: Assignment) -> Statement:
    def run(lanes: Lanes) -> Lanes:
        result = value(lanes)
        for use in uses:
            use(lanes, result)
        return lanes

    return run


def _ending(action: Callable[[Lanes], object]) -> Statement:
    def run(lanes: Lanes) -> Lanes:
        if len(lanes):
            action(lanes)
        return lanes.take(lanes.indexes[:0])

    return run


def _branch(test: Test, body: Statement, other: Statement) -> Statement:
    def run(lanes: Lanes) -> Lanes:
        mask = test(lanes)
        return lanes.union([body(lanes.where(mask)), other(lanes.where(~mask))])

    return run


def _yield(lanes: Lanes, value: Value) -> None:
    lanes.scope.yielded.append((lanes.indexes, value))


def _all_yielded(lanes: Lanes) -> Value:
    owners, items = lanes.scope.all_yielded()
    lists = Lists.owned(items, owners, lanes.scope.size)
    return lists if len(lanes) == len(lists) else lists.take(lanes.indexes)


def _yield_from(lanes: Lanes, value: Value) -> None:
    if len(items := (lists := as_lists(lanes, value)).flat):
        lanes.scope.yielded.append((lanes.indexes.take(lists.owners), items))


def _return(lanes: Lanes, value: Value) -> None:
    lanes.scope.returned.append((lanes.indexes, value))


def _unchangeable(name: str) -> Expression:
    """A variable that `+=` will replace. A list would change in place, as another name may see."""

    def read(lanes: Lanes) -> Value:
        value = lanes.read(name)
        for places, part in [] if value.kind in IMMUTABLE else value.parts():
            if part.kind is object:
                lanes.mark(places[[isinstance(each, CHANGEABLE) for each in part.objects()]])
            elif issubclass(part.kind, CHANGEABLE):
                lanes.mark(places)
        return value

    return read


def _yields(tree: Tree) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(tree))


def _is_same(now: Any, before: Any) -> bool:
    """A method is bound anew each time that it is looked up."""
    return now is before or (callable(before) and type(now) is type(before) and now == before)
