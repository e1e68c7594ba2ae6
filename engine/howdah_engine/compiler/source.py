"""A function's syntax tree, from source that compiles to the very bytecode that the job shipped."""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

Tree = ast.FunctionDef | ast.Lambda
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Refused(Exception):
    """A function stays in Python. The message names the line that keeps it there, and why."""

    @classmethod
    def at(cls, code: CodeType, line: int, why: str) -> "Refused":
        text = linecache.getline(code.co_filename, line).strip()
        return cls(f"{PurePath(code.co_filename).name}, line {line}: {why}{text and ': '}{text}")


def tree_of(function: FunctionType) -> Tree:
    """Raises `Refused`."""
    code = function.__code__
    flags = code.co_flags & __future__.annotations.compiler_flag
    if module := module_of(code):
        for statement in module.body:
            if (statement.end_lineno or 0) < code.co_firstlineno:
                continue
            if trees := [node for node in ast.walk(statement) if _may_be(node, code)]:
                # A notebook compiles each statement alone, which can give other bytecode.
                units = module, ast.Module([statement], [])
                if any(code in _compiled(unit, flags) for unit in units):
                    return trees[-1]  # type: ignore[return-value]
    raise Refused.at(code, code.co_firstlineno, "its source is missing, or has changed")


def module_of(code: CodeType) -> ast.Module | None:
    return _parsed("".join(linecache.getlines(code.co_filename)))


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """A code object, and all those that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def body_of(tree: Tree) -> list[ast.stmt]:
    if isinstance(tree, ast.Lambda):
        return [ast.copy_location(ast.Return(tree.body), tree.body)]
    return tree.body


def stored_names(*nodes: ast.AST) -> frozenset[str]:
    """The variables that these nodes assign. Those of a comprehension are its own."""
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.ExceptHandler) and node.name:
            names.add(node.name)
        if not isinstance(node, COMPREHENSIONS):
            names |= stored_names(*ast.iter_child_nodes(node))
    return frozenset(names)


def bound_by(node: ast.AST) -> list[str]:
    """The names that this very node binds."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return [name]
        case ast.alias(name, other):
            return [other or name.partition(".")[0]]
    return list(filter(None, (getattr(node, field, None) for field in ("name", "rest"))))


def names_in(node: ast.AST, ignored: frozenset[str] = frozenset()) -> Iterator[ast.Name]:
    """Where a node uses a name, unless that is a comprehension's own."""
    if isinstance(node, ast.Name) and node.id not in ignored:
        yield node
    if isinstance(node, COMPREHENSIONS):
        yield from names_in(node.generators[0].iter, ignored)
        ignored |= stored_names(*(loop.target for loop in node.generators))
    for child in ast.iter_child_nodes(node):
        yield from names_in(child, ignored)


@lru_cache(8)
def _parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # The import has shown them.
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


@lru_cache(8)
def _compiled(module: ast.Module, flags: int) -> list[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(codes_in(compile(module, "", "exec", flags, dont_inherit=True)))
    except (SyntaxError, RecursionError):
        return []


def _may_be(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = node.decorator_list[0] if node.decorator_list else node
        return (node.name, first.lineno) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or node.lineno != code.co_firstlineno:
        return False
    # One line may hold several lambdas. The right one's body holds some of the instructions.
    body = node.body
    if code.co_name != "<lambda>" or any(isinstance(part, ast.Lambda) for part in ast.walk(body)):
        return False
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans: Any = (span for span in code.co_positions() if None not in span)
    return any(start <= (first, left) < (last, right) <= end for first, last, left, right in spans)
