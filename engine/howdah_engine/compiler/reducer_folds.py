"""Proves that a job's maps can combine for a reducer that is written in Python.

A sum of floats depends on their order, so only integers are combined, and only the mapper's own
code can show that every value is one. The reduce no longer has the values, and a failure's report
would need them. So either they are all 1, or the reducer's tail cannot fail.
"""

import ast
import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

from howdah_engine.columnar.columns import MAX_FIELDS
from howdah_engine.compiler.reducer_aggregates import Aggregate, Best, Count, Total
from howdah_engine.compiler.reducer_programs import ReducerProgram
from howdah_engine.compiler.reducer_streams import (
    Names,
    Stream,
    assigned_by,
    bound_names,
    given_by,
    result_name,
    walk,
)
from howdah_engine.compiler.reducers import SCOPES, SplitReducer, split_reducer
from howdah_engine.compiler.source import Refused, body_of, bound_by, tree_of
from howdah_engine.job import Job
from howdah_engine.protocol.messages import Combining, FieldFold

_CLOSED = ast.Add | ast.Sub | ast.Mult | ast.FloorDiv | ast.Mod  # Of two integers, each gives one.


class Leaf(NamedTuple):
    """What is known of a value, or of the field at `path` within it."""

    path: tuple[int, ...] = ()
    is_integer: bool = False
    is_one: bool = False


Shape: TypeAlias = "Leaf | list[Shape]"  # A list stands for a tuple.


def infer_combining(job: Job, mappers: Sequence[Any]) -> Combining | None:
    if job.order_values_by is None:
        with suppress(Refused, RecursionError):
            shape = _common([each for mapper in mappers for each in _shapes_of(mapper)], ())
            return _for_reducer(job, shape) if job.combiner is None else _for_combiner(job, shape)
    return None


def _for_reducer(job: Job, shape: Shape) -> Combining | None:
    split = split_reducer(job.reducer)
    chosen = {stream: _chosen(stream, shape) for stream in split.streams}
    are_ones = isinstance(shape, Leaf) and shape.is_one
    if None in chosen.values() or not (are_ones or _cannot_fail(split)):
        return None
    folds: list[FieldFold] = []
    for aggregate, stream in split.aggregates:
        leaf = chosen[stream]
        is_sum = _is_plain_sum(aggregate)
        if type(aggregate) is Count or (is_sum and isinstance(leaf, Leaf) and leaf.is_one):
            folds.append(("count", []))
        elif not (isinstance(leaf, Leaf) and leaf.is_integer):
            return None
        elif is_sum:
            folds.append(("sum", list(leaf.path)))
        elif type(aggregate) is Best and aggregate.most is None and aggregate.rival is not str:
            folds.append(("max" if aggregate.is_largest else "min", list(leaf.path)))
        else:
            return None
    if len(folds) >= MAX_FIELDS:
        return None
    ReducerProgram(split, must_pay=True)  # Each reduce will need this, so it must not be refused.
    return Combining(folds=folds, are_ones=are_ones)


def _for_combiner(job: Job, shape: Shape) -> Combining | None:
    """The builtin `sum` combines at other times, which only a reducer that adds cannot tell."""

    def only_adds(split: SplitReducer) -> bool:
        return all(_chosen(each, shape) is shape for each in split.streams) and all(
            _is_plain_sum(aggregate) for aggregate, _ in split.aggregates
        )

    combiner = split_reducer(job.combiner)
    if not (isinstance(shape, Leaf) and shape.is_integer and only_adds(combiner)):
        return None
    is_sum = _only_gives_result(combiner)
    if is_sum and (job.reducer is sum or only_adds(split_reducer(job.reducer))):
        return Combining(is_combiner=True)
    return None


def _is_plain_sum(aggregate: Aggregate) -> bool:
    return type(aggregate) is Total and aggregate.start is not float


def _only_gives_result(split: SplitReducer) -> bool:
    *before, last = split.tail
    results = {result_name(0)}
    for statement in before:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Name(given)) if given in results:
                results.add(name)
            case ast.Assign([ast.Name(name)], ast.Constant()):
                results.discard(name)
            case ast.Expr(ast.Constant()):
                pass
            case _:
                return False
    match given_by(last):
        case ast.Tuple([ast.Name(key), ast.Name(value)]):
            return key == split.key not in bound_names(*before) and value in results
    return False


def _cannot_fail(split: SplitReducer) -> bool:
    """Whether the tail only compares numbers, and puts what it has into pairs."""
    names = split.names

    def is_number(node: ast.expr, numbers: set[str]) -> bool:
        return getattr(node, "id", None) in numbers or type(names.constant(node)) in (int, float)

    def is_safe(node: ast.expr | None, numbers: set[str]) -> bool:
        match node:
            case ast.Tuple(parts) | ast.List(parts):
                return all(is_safe(part, numbers) for part in parts)
            case ast.Dict(keys, parts) if all(isinstance(key, ast.Constant) for key in keys):
                return all(is_safe(part, numbers) for part in parts)
            case ast.Compare(left, [ast.IsNot()], [ast.Constant(None)]):
                return is_number(left, numbers)
            case ast.Compare(left, ops, rest):
                are_plain = not any(isinstance(op, ast.In | ast.NotIn) for op in ops)
                return are_plain and all(is_number(each, numbers) for each in (left, *rest))
            case ast.Constant():
                return True
        return node is not None and (
            getattr(node, "id", "") == split.key or is_number(node, numbers)
        )

    def all_safe(body: Sequence[ast.stmt], numbers: set[str]) -> bool:
        for statement in body:
            match statement, given_by(statement):
                case ast.Assign(), _ if pairs := assigned_by(statement):
                    if not all(is_number(value, numbers) for _, value in pairs):
                        return False
                    numbers = numbers | {name for name, _ in pairs}
                case ast.If(test, first, other), _ if is_safe(test, numbers):
                    if not (all_safe(first, numbers) and all_safe(other, numbers)):
                        return False
                case _, ast.Tuple([_, _]) as pair if is_safe(pair, numbers):
                    pass
                case ast.Expr(ast.Constant()) | ast.Return(None), _:
                    pass
                case _:
                    return False
        return True

    return all_safe(split.tail, set(map(result_name, range(len(split.aggregates)))))


def _chosen(stream: Stream, shape: Shape) -> "Shape | None":
    """The part of each value that is the stream's item, if the stream does no more than pick it."""
    if stream.source is None:
        return shape
    return stream.picked(_chosen(stream.source, shape), Leaf(is_one=True))  # type: ignore[no-any-return]


def _shapes_of(mapper: Any) -> Iterator[Shape]:
    """The shape of the value at each place where the mapper gives a pair."""
    tree = None
    with suppress(Refused):
        tree = tree_of(mapper) if type(mapper) is FunctionType else None
    nodes = list(walk(body_of(tree))) if tree else []
    if not tree or any(isinstance(node, ast.YieldFrom | SCOPES) for node in nodes):
        yield Leaf()
        return
    names = Names(mapper, tree)

    def is_integer(node: ast.expr, seen: frozenset[str]) -> bool:
        match node:
            case ast.Constant(value):
                return type(value) is int
            case ast.Call(function):
                return any(names.outer(function) is builtin for builtin in (int, len))
            case ast.BinOp(left, operator, right) if isinstance(operator, _CLOSED):
                return is_integer(left, seen) and is_integer(right, seen)
            case ast.UnaryOp(ast.USub(), operand):
                return is_integer(operand, seen)
            case ast.IfExp(_, left, right):
                return is_integer(left, seen) and is_integer(right, seen)
            case ast.Name(name) if name not in seen and name not in bound_names(tree.args):
                own = [n for n in nodes if isinstance(n, ast.Assign) and len(n.targets) == 1]
                own = [n for n in own if getattr(n.targets[0], "id", "") == name]
                binding = [n for n in nodes if name in bound_by(n)]
                is_plain = 0 < len(own) == len(binding)
                return is_plain and all(is_integer(each.value, seen | {name}) for each in own)
        return False

    def shape(node: ast.expr) -> Shape:
        if isinstance(node, ast.Tuple) and not any(isinstance(n, ast.Starred) for n in node.elts):
            return list(map(shape, node.elts))
        is_whole = is_integer(node, frozenset())
        return Leaf((), is_whole, is_whole and isinstance(node, ast.Constant) and node.value == 1)

    giver = ast.Yield if inspect.isgeneratorfunction(mapper) else ast.Return
    for pair in (node.value for node in nodes if isinstance(node, giver)):
        if giver is ast.Return and isinstance(pair, ast.ListComp | ast.GeneratorExp):
            pair = pair.elt
        if isinstance(pair, ast.Tuple) and len(own := shape(pair)) == 2 and isinstance(own, list):
            yield own[1]
        elif pair is not None and not (isinstance(pair, ast.Constant) and pair.value is None):
            yield Leaf()


def _common(shapes: list[Shape], path: tuple[int, ...]) -> Shape:
    """What holds of all these shapes."""
    tuples = [shape for shape in shapes if isinstance(shape, list)]
    if len(tuples) == len(shapes) and len(set(map(len, tuples))) == 1:
        fields = enumerate(zip(*tuples, strict=True))
        return [_common(list(own), (*path, place)) for place, own in fields]
    leaves = [shape if isinstance(shape, Leaf) else Leaf() for shape in shapes] or [Leaf()]
    return Leaf(path, all(n.is_integer for n in leaves), all(n.is_one for n in leaves))
