"""Splits a reducer into *aggregates* of its values, and a *tail* that does the rest for each key.

    def reducer(key, values):                       0: the count of the values
        values = list(values)                       1: the sum of what `yield v[1]` gives for each
        if len(values) > 9:
            yield key, sum(v[1] for v in values)    def tail(key, results):
                                                        if results[0] > 9: yield key, results[1]

Aggregates are worked out on columns. The tail keeps the reducer's lines and columns, so it may run
as Python whatever it does, and an error in it has the reducer's own traceback.
"""

import ast
import heapq
from copy import deepcopy
from dataclasses import dataclass, replace
from operator import itemgetter
from types import CodeType, FunctionType
from typing import Any

from howdah_engine.compiler.constants import MISSING
from howdah_engine.compiler.reducer_aggregates import Aggregate, Best, Count, DistinctCount, Total
from howdah_engine.compiler.reducer_loops import Loop
from howdah_engine.compiler.reducer_streams import (
    ITEM,
    Names,
    Stream,
    assign,
    assigned_by,
    bound_names,
    free_names,
    function_of,
    load,
    result_name,
    tuple_of,
    walk,
    yielding,
)
from howdah_engine.compiler.source import Refused, Tree, body_of, stored_names, tree_of

_GIVERS = ast.Yield | ast.YieldFrom | ast.Return
# These see a function's variables, or change what its names mean.
_LOOKS_AROUND = {"locals", "vars", "dir", "eval", "exec", "globals", "breakpoint", "super"}
SCOPES = ast.Global | ast.Nonlocal | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True)
class SplitReducer:
    function: FunctionType
    tree: Tree
    names: Names
    key: str
    streams: list[Stream]  # Each comes after its source. Some may only be there to raise.
    aggregates: list[tuple[Aggregate, Stream]]
    constants: list[ast.expr]  # These were looked up once, to make the aggregates.
    tail: list[ast.stmt]

    @property
    def keeps_key(self) -> bool:
        """Whether each pair that the tail gives is sure to have the key that it was given."""
        given = [n.value for n in walk(self.tail) if isinstance(n, _GIVERS) and n.value]
        keys = [ast.dump(n.elts[0]) if isinstance(n, ast.Tuple) and n.elts else n for n in given]
        return set(keys) <= {ast.dump(load(self.key))} and self.key not in bound_names(*self.tail)

    def tree_of_step(self, stream: Stream) -> Tree:
        return function_of((self.key, ITEM), stream.body, self.tree)

    def tree_of_tail(self) -> Tree:
        """As a mapper, whose record is a key and a tuple of its results."""
        target = ast.Tuple([ast.Name(self.key, ast.Store()), self._results()], ast.Store())
        return function_of([ITEM], [assign(target, load(ITEM)), *self.tail], self.tree)

    def python_tail(self) -> FunctionType:
        """It takes a key, and a tuple of its results."""
        function, code = self.function, self.function.__code__
        body = [assign(self._results(), load(ITEM)), *self.tail]
        inner = function_of((self.key, ITEM), body, self.tree)
        inner.name = ".tail"  # Or the function around it would hide a global of its name.
        module = ast.Module([function_of(code.co_freevars, [inner], self.tree)], [])
        own = _inner(_inner(compile(module, code.co_filename, "exec", dont_inherit=True)))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        own = own.replace(co_name=code.co_name, co_qualname=code.co_qualname)
        closure = tuple(cells[name] for name in own.co_freevars)
        return FunctionType(own, function.__globals__, closure=closure)

    def _results(self) -> ast.expr:
        names = [
            ast.Name(result_name(number), ast.Store()) for number in range(len(self.aggregates))
        ]
        return ast.Tuple(list(names), ast.Store())


def split_reducer(function: object) -> SplitReducer:
    """Raises `Refused`."""
    if type(function) is not FunctionType:
        raise Refused("it is not a plain function")
    return _Splitter(function).split()


class _Splitter(ast.NodeTransformer):
    def __init__(self, function: FunctionType) -> None:
        self._function, self._tree = function, deepcopy(tree_of(function))
        self._names = Names(function, self._tree)
        self._body = body_of(self._tree)
        if len(parameters := [n.arg for n in ast.walk(self._tree.args) if type(n) is ast.arg]) != 2:
            self._names.refuse(self._tree, "it has further parameters")
        if function.__code__.co_argcount != 2:
            self._names.refuse(self._tree, "its parameters are not a key and its values")
        self._key, values = parameters
        self._usable = {self._key} - bound_names(*self._body)  # By a stream.
        self._streams = [Stream()]
        self._aggregates: list[tuple[Aggregate, Stream]] = []
        # What each variable stands for: an iterator, a list or a set of a stream's items.
        self._held: dict[str, tuple[type, Stream]] = {values: (object, self._streams[0])}
        self._may_iterate = True  # The values themselves can be read only once.
        self._constants: list[ast.expr] = []
        self._starts: dict[str, Any] = {}  # The variables that hold a known constant.
        self._start_nodes: dict[str, ast.expr] = {}
        self._gone = {values}  # The tail has none of these variables.

    def split(self) -> SplitReducer:
        for node in walk(self._body):
            name = getattr(node, "id", None) or getattr(node, "attr", "")
            is_special = name.startswith("__") or (type(node) is ast.Name and name in _LOOKS_AROUND)
            if is_special or isinstance(node, SCOPES | ast.NamedExpr):
                self._names.refuse(node, "this may see or change the reducer's variables")
        body = [kept for statement in self._body for kept in self._at_top(statement)]
        for node in walk(body):
            if used := self._gone & {getattr(node, "id", ""), *bound_names(node)}:
                own = (n for n in ast.walk(node) if getattr(n, "id", "") in used)
                self._names.refuse(next(own, node), f"this does more with {min(used)} than to fold")
        if not self._aggregates:  # It ignores its values, as one that drops duplicates does.
            self._result(Count(), self._streams[0], self._tree)
        parts = self._streams, self._aggregates, self._constants, body
        return SplitReducer(self._function, self._tree, self._names, self._key, *parts)

    def _at_top(self, statement: ast.stmt) -> list[ast.stmt]:
        """Only here is a statement sure to run, and so may it give a stream a name."""
        kept = self._without_streams(statement)
        for name in bound_names(statement):
            self._starts.pop(name, None)
        pairs = assigned_by(statement)
        for name, value in pairs:
            start = self._names.constant(value)
            self._start_nodes[name] = value
            self._starts[name] = MISSING if type(start) in (list, set) else start
        match pairs:
            case [(name, value)] if (kind := self._empty(value)) and self._fills(name):
                self._starts[name] = kind()
                self._gone.add(name)
                self._held.pop(name, None)
                return []
        return kept

    def _empty(self, node: ast.expr) -> type | None:
        match node:
            case ast.List([]):
                return list
            case ast.Call(function, [], []) if self._names.outer(function) is set:
                return set
        return None

    def _fills(self, name: str) -> bool:
        """Whether a loop may fill the list or set of this name."""
        loops = [each for each in self._body if isinstance(each, ast.For)]
        return any(getattr(node, "id", "") == name for node in walk(loops))

    def _without_streams(self, statement: ast.stmt) -> list[ast.stmt]:
        match statement:
            case ast.Assign([ast.Name(name)], value) if found := self._collection(value):
                self._hold(name, *found)
                return []
            case ast.Assign([ast.Tuple(targets)], ast.Call(function, [ast.Starred(value)], [])):
                names = [each.id for each in targets if isinstance(each, ast.Name)]
                is_zip = self._names.outer(function) is zip and len(names) == len(targets)
                # Of no items, zip would make nothing to unpack.
                if is_zip and (source := self._stream(value)) is self._streams[0]:
                    for name in names:
                        own = [yielding(load(name))]
                        self._hold(name, list, self._step(source, statement.targets[0], own))
                    return []
            case ast.For(iter=value) if source := self._stream(value):
                return self._loop(statement, source)
        return [self.visit(statement)]

    def _hold(self, name: str, kind: type, stream: Stream) -> None:
        if kind is set:  # Making it raises for a list, even if it is never used.
            self._result(DistinctCount(), stream, self._tree)
        self._held[name] = kind, stream
        self._gone.add(name)

    def _loop(self, statement: ast.For, source: Stream) -> list[ast.stmt]:
        loop, kept = Loop(statement, self._names, self._starts), []
        self._gone |= (scratch := stored_names(*loop.scratch))
        for update, body in loop.parts():
            if scratch & {*update.variables}:
                self._names.refuse(statement, "this loop does not only accumulate")
            stream, name = self._step(source, statement.target, body), update.variables[0]
            if update.aggregate is None:
                self._hold(name, type(self._starts.pop(name)), stream)
            else:
                self._constants.append(self._start_nodes[name])
                result = self._result(update.aggregate, stream, statement)
                kept.append(ast.copy_location(update.catch_up(result), statement))
        for name in scratch:
            self._held.pop(name, None)
        return kept

    def _step(self, source: Stream, target: ast.expr, body: list[ast.stmt]) -> Stream:
        match target, body:
            case ast.Name(name), [ast.Expr(ast.Yield(ast.Name(given)))] if name == given:
                return source
        body = [assign(target, load(ITEM)), *body]
        for node in free_names(body):
            if node.id in self._names.locals - self._usable:
                self._names.refuse(node, f"an item's part depends on {node.id}")
        self._streams.append(Stream(source, body))
        return self._streams[-1]

    def _stream(self, node: ast.expr) -> Stream | None:
        """The items that iterating over `node` gives."""
        match node:
            case ast.Name(name) if name in self._held and self._held[name][0] is object:
                if not self._may_iterate:
                    self._names.refuse(node, "this may read the values a second time")
                self._may_iterate = False
                return self._held[name][1]
            case ast.GeneratorExp():
                return self._comprehension(node)
            case ast.Call(function, [each, items], []) if self._names.outer(function) is map:
                if self._names.outer(each) is not MISSING and (source := self._stream(items)):
                    target, given = self._applied(each)
                    return self._step(source, target, [yielding(given)])
        found = self._collection(node)
        return found[1] if found and found[0] is list else None

    def _collection(self, node: ast.expr) -> tuple[type, Stream] | None:
        """Whether `node` is a list or a set, and the items that went into it."""
        stream = None
        match node:
            case ast.Name(name) if name in self._held and self._held[name][0] is not object:
                return self._held[name]
            case ast.ListComp() | ast.SetComp():
                kind = list if type(node) is ast.ListComp else set
                stream = self._comprehension(node)
            case ast.Call(function, [items], []):
                called = self._names.outer(function)
                if called is list or called is tuple or called is set:
                    kind, stream = set if called is set else list, self._stream(items)
        return (kind, stream) if stream else None

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> Stream | None:
        first, *rest = node.generators
        if rest or first.is_async or not (source := self._stream(first.iter)):
            return None
        body = [yielding(node.elt)]
        for test in reversed(first.ifs):
            body = [ast.If(test, body, [])]
        return self._step(source, first.target, body)

    def _applied(self, function: ast.expr) -> tuple[ast.expr, ast.expr]:
        """A variable for an item, and what `function` makes of it."""
        match function:
            case ast.Lambda(ast.arguments([], [ast.arg(name)], None, [], _, None, []), body):
                return ast.Name(name, ast.Store()), body
            case ast.Call(maker, [ast.Constant(int(place))], []):
                if self._names.outer(maker) is itemgetter:
                    function = ast.Subscript(load(ITEM), ast.Constant(place), ast.Load())
                    return ast.Name(ITEM, ast.Store()), function
        return ast.Name(ITEM, ast.Store()), ast.Call(function, [load(ITEM)], [])

    def _result(self, aggregate: Aggregate, stream: Stream, node: ast.AST) -> ast.expr:
        match stream.body:
            case [ast.Assign([ast.Name()]), ast.Expr(ast.Yield(ast.Constant(one)))] if (
                type(aggregate) is Total and aggregate.start is not float
            ):
                if type(one) is int and one == 1 and stream.source:
                    aggregate, stream = Count(), stream.source
        if (aggregate, stream) not in self._aggregates:
            self._aggregates.append((aggregate, stream))
        return ast.copy_location(
            load(result_name(self._aggregates.index((aggregate, stream)))), node
        )

    def _best(self, node: ast.expr, items: ast.expr, key: ast.expr | None, best: Best) -> ast.expr:
        if not (stream := self._stream(items)):
            return node
        if key:
            target, rank = self._applied(key)
            stream = self._step(stream, target, [yielding(tuple_of(rank, load(ITEM)))])
        result = self._result(replace(best, is_ranked=key is not None), stream, node)
        # Each use makes a list of its own, which the tail may change.
        copy = ast.copy_location(ast.Subscript(result, ast.Slice(), ast.Load()), node)
        return result if best.most is None else copy

    def visit_Call(self, node: ast.Call) -> ast.AST:
        called, options = self._names.outer(node.func), {k.arg: k.value for k in node.keywords}
        key = options.pop("key", None)
        found: ast.expr = node
        match node.args:
            case [items] if (
                called is len and not node.keywords and (own := self._collection(items))
            ):
                found = self._result(Count() if own[0] is list else DistinctCount(), own[1], node)
            case [items] if called is sum and not node.keywords and (stream := self._stream(items)):
                found = self._result(Total(), stream, node)
            case [items] if (called is min or called is max) and not options:
                found = self._best(node, items, key, Best(called is max))
            case [count, items] if called is heapq.nlargest or called is heapq.nsmallest:
                if not options and (most := self._most(count)):
                    found = self._best(node, items, key, Best(called is heapq.nlargest, most=most))
        return self.generic_visit(node) if found is node else found

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        found: ast.expr = node
        match node:
            case ast.Subscript(
                ast.Call(function, [items], named), ast.Slice(None, end, None), ast.Load()
            ):
                options = {each.arg: each.value for each in named}
                key, flag = options.pop("key", None), options.pop("reverse", ast.Constant(False))
                is_plain = not options and type(falls := self._constant(flag)) is bool
                if self._names.outer(function) is sorted and is_plain and (most := self._most(end)):
                    found = self._best(node, items, key, Best(falls, most=most))
        return self.generic_visit(node) if found is node else found

    def _constant(self, node: ast.expr | None) -> Any:
        self._constants += [node] if node else []
        return self._names.constant(node)

    def _most(self, node: ast.expr | None) -> int:
        most = self._constant(node)
        return most if type(most) is int and most > 0 else 0

    def _truth(self, node: ast.expr) -> ast.expr:
        """A collection is true as its length is."""
        if isinstance(node, ast.Name) and (own := self._collection(node)):
            return self._result(Count(), own[1], node)
        return self.visit(node)  # type: ignore[no-any-return]

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        node.operand = (self._truth if isinstance(node.op, ast.Not) else self.visit)(node.operand)
        return node

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        """Each branch may read the values, since only one of them runs."""
        node.test, before, after = self._truth(node.test), self._may_iterate, True
        for name in "body", "orelse":
            self._may_iterate, part = before, getattr(node, name)
            setattr(
                node, name, list(map(self.visit, part)) if type(part) is list else self.visit(part)
            )
            after &= self._may_iterate
        self._may_iterate = after
        return node

    visit_IfExp = visit_If

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Lambda | ast.GeneratorExp):  # A name may mean another by then.
            return node
        if isinstance(node, ast.For | ast.comprehension):
            node.iter = self.visit(node.iter)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp):
            self.visit(node.generators[0])
        if isinstance(node, ast.For | ast.While | ast.comprehension):  # The rest may be repeated.
            self._may_iterate = False
        return super().generic_visit(node)


def _inner(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))
