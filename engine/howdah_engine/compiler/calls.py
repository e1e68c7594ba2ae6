"""Translates calls: of the table's operations, of the job's own helpers, and of `task.count`."""

import ast
import builtins
import csv
import inspect
import json
import logging
import sys
from dataclasses import replace
from datetime import datetime
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from howdah_engine.compiler.applying import Operation
from howdah_engine.compiler.constants import MISSING, key_of
from howdah_engine.compiler.expressions import Expression, Expressions, apply, constant
from howdah_engine.compiler.kernels import documents
from howdah_engine.compiler.lanes import Lanes
from howdah_engine.compiler.operations import OPERATIONS
from howdah_engine.compiler.values import Constant, Value
from howdah_engine.task import Task

_MAX_CALL_DEPTH = 8
_LOG_LEVELS = ("debug", "info", "warning", "error", "exception")
# These change nothing that a function can read, so the rows that reach them are merely marked.
_EFFECTS = [print, Task.write, Task.status]
_EFFECTS += [getattr(holder, name) for holder in (logging, logging.Logger) for name in _LOG_LEVELS]
# Kernels take no keywords, so these become plain arguments where they can.
_KEYWORDS: dict[Any, list[str]] = {round: ["", "ndigits"], enumerate: ["", "start"]}
_KEYWORDS |= {datetime.fromtimestamp: ["", "tz"], ".rsplit()": ["", "sep", "maxsplit"]}


def json_parser(loads: Any, names: set[str]) -> Operation:
    kernel = partial(documents.parse, loads, documents.Fields(names))
    return Operation(loads, kernel, cost=documents.PARSE_WEIGHT)


def leave_to_interpreter(lanes: Lanes) -> Value:
    lanes.mark()
    return Constant(None, len(lanes))


class Calls(Expressions):
    def helper(self, function: FunctionType | MethodType) -> Any:
        """Translate another function. The result takes lanes, and its arguments by name."""
        raise NotImplementedError

    def call(self, node: ast.Call, may_be_lazy: bool) -> Expression:
        callee = self.resolve(node.func)
        function = callee.__func__ if type(callee) is MethodType else callee
        if any(keyword.arg is None for keyword in node.keywords):
            raise self.refuse(node)
        if (callee is map or callee is filter) and may_be_lazy:
            return self._mapped(node, callee is filter)
        match node:
            case ast.Call(_, [ast.Call(reader, [ast.List([line])], [])], []) if callee is next:
                if self.resolve(reader) is csv.reader:
                    return apply("next(csv.reader([line]))", self.expression(line))
        if function is Task.count:
            return self._count(node, callee)
        if self._has_only_effects(node, function):
            for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
                if (found := self.resolve(argument)) is not sys.stderr and found is not sys.stdout:
                    self.expression(argument)
            return leave_to_interpreter
        if (key := key_of(callee)) is not None:
            operation = OPERATIONS[key]
            if isinstance(key, str):  # As in `str.strip(x)`, which is an error unless x is a `str`.
                kernel = operation.kernel
                operation = Operation(callee, kernel and partial(_on_strings, kernel))
            elif callee is json.loads:
                operation = json_parser(json.loads, self.shared.names)
            if operation.is_lazy and not may_be_lazy:
                raise self.refuse(node, "an iterator is kept for later")
            return self._operation(node, key, operation, [])
        if type(function) is FunctionType and not _is_standard(function):
            return self._helper_call(node, callee, may_be_lazy)
        if isinstance(node.func, ast.Attribute) and (key := f".{node.func.attr}()") in OPERATIONS:
            return self._operation(node, key, OPERATIONS[key], [self.expression(node.func.value)])
        raise self.refuse(node, f"`{ast.unparse(node.func)[-40:]}()` does not compile")

    def _has_only_effects(self, node: ast.Call, function: Any) -> bool:
        match node.func:
            case ast.Attribute(holder, "write") if self.resolve(holder) is sys.stderr:
                return True
        is_error = type(function) is type and issubclass(function, Exception)
        if is_error and vars(builtins).get(function.__name__) is function:
            return True
        return any(function is effect for effect in _EFFECTS)

    def _operation(
        self, node: ast.Call, key: Any, operation: Operation, arguments: list[Expression]
    ) -> Expression:
        # `min` and `max` iterate only over a single argument, and `sum` only over its first.
        iterated = len(node.args) if key is zip else len(node.args) == 1 or key not in (min, max)
        for number, argument in enumerate(node.args):
            is_iterated = operation.consumes and number < iterated
            arguments.append((self.iterable if is_iterated else self.expression)(argument))
        names: list[Any] = []
        for keyword in node.keywords:
            if names or _KEYWORDS.get(key, [])[len(arguments) :][:1] != [keyword.arg]:
                names.append(keyword.arg)
            arguments.append(self.expression(keyword.value))
        if names:
            python = partial(_with_keywords, operation.python, names)
            operation = replace(operation, python=python, kernel=None)
        return lambda lanes: operation(lanes, *[argument(lanes) for argument in arguments])

    def _mapped(self, node: ast.Call, is_filter: bool) -> Expression:
        """`map(f, items)` is `(f(item) for item in items)`."""
        if len(node.args) != 2 or node.keywords:
            raise self.refuse(node)
        function, items = node.args
        item, target = ast.Name(".item", ast.Load()), ast.Name(".item", ast.Store())
        is_plain = is_filter and self.resolve(function) is None
        if self.resolve(function) is MISSING:
            raise self.refuse(function)
        result = item if is_plain else ast.copy_location(ast.Call(function, [item], []), node)
        loop = ast.comprehension(target, items, [result] * is_filter, 0)
        return self.comprehension(item if is_filter else result, [loop])

    def _bind(self, node: ast.Call, callee: Any) -> dict[str, Expression]:
        signature = inspect.signature(callee, follow_wrapped=False)
        keywords = {str(keyword.arg): keyword.value for keyword in node.keywords}
        try:
            given = signature.bind(*node.args, **keywords).arguments
        except TypeError:
            raise self.refuse(node, "the call has the wrong arguments") from None
        # They are worked out in the order in which they are written.
        order = [*node.args, *keywords.values()]
        if not all(isinstance(each, ast.AST) for each in given.values()):
            raise self.refuse(node)
        names = sorted(given, key=lambda name: order.index(given[name]))
        return {name: self.expression(given[name]) for name in names}

    def _count(self, node: ast.Call, callee: Any) -> Expression:
        if self.shared.lazy_depth:
            raise self.refuse(node, "it counts inside a comprehension or a helper that yields")
        arguments = self._bind(node, callee)
        arguments.setdefault("n", constant(1))

        def count(lanes: Lanes) -> Value:
            values = {name: argument(lanes) for name, argument in arguments.items()}
            for name, kinds in ("name", [str]), ("n", [int, bool]):
                for places, part in values[name].parts():
                    if part.kind not in kinds:
                        lanes.mark(places)
            lanes.run.counts.append((lanes.rows, values["name"], values["n"]))
            return Constant(None, len(lanes))

        return count

    def _helper_call(self, node: ast.Call, callee: Any, may_be_lazy: bool) -> Expression:
        callers, is_lazy = self.shared.callers, inspect.isgeneratorfunction(callee)
        if getattr(callee, "__func__", callee) in callers or len(callers) > _MAX_CALL_DEPTH:
            raise self.refuse(node, "its calls go too deep")
        if is_lazy and not may_be_lazy:
            raise self.refuse(node, "an iterator is kept for later")
        arguments = self._bind(node, callee)
        self.shared.lazy_depth += is_lazy
        helper = self.helper(callee)
        self.shared.lazy_depth -= is_lazy
        return lambda lanes: helper(lanes, {n: each(lanes) for n, each in arguments.items()})


def _with_keywords(function: Any, names: list[str], *arguments: Any) -> Any:
    count = len(arguments) - len(names)
    return function(*arguments[:count], **dict(zip(names, arguments[count:], strict=True)))


def _on_strings(kernel: Any, *arguments: Value) -> Any:
    return kernel(*arguments) if arguments[0].kind is str else None


def _is_standard(function: FunctionType) -> bool:
    """The call is a better reason for staying in Python than a line of the standard library."""
    return str(function.__module__).partition(".")[0] in sys.stdlib_module_names
