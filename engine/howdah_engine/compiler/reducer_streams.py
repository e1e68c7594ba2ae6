"""The series of items that a reducer draws from its values, and the names that it gives them."""

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from howdah_engine.compiler.constants import MISSING, attribute, outer_variable
from howdah_engine.compiler.source import Refused, Tree, body_of, bound_by, names_in, stored_names

ITEM = ".value"  # No source can spell this name, nor that of a result.
NUMBERS = int, float


@dataclass(eq=False, frozen=True)
class Stream:
    """What `body` yields for each `ITEM` of `source`. With no source, the values themselves."""

    source: "Stream | None" = None
    body: Sequence[ast.stmt] = ()

    def picked(self, item: Any, one: Any) -> Any:
        """The part of `item` that the body yields, or `one` for a 1. If it does more, None.

        A list stands for a tuple here, and anything else for a value that cannot be taken apart.
        """
        known = {ITEM: item}

        def part(node: ast.expr | None) -> Any:
            match node:
                case ast.Name(name):
                    return known.get(name)
                case ast.Constant(1) if type(node.value) is int:
                    return one
                case ast.Subscript(whole, ast.Constant(int(place))):
                    fields = part(whole)
                    return fields[place] if type(fields) is list and place < len(fields) else None
            return None

        def binds(target: ast.expr, own: Any) -> bool:
            match target:
                case ast.Name(name):
                    known[name] = own
                    return own is not None
                case ast.Tuple(targets) if type(own) is list and len(own) == len(targets):
                    return all(map(binds, targets, own))
            return False

        for statement in self.body[:-1]:
            match statement:
                case ast.Assign([target], value) if binds(target, part(value)):
                    continue
            return None
        return part(given_by(self.body[-1]))


class Names:
    """Tells what a function's names mean."""

    def __init__(self, function: FunctionType, tree: Tree) -> None:
        self._function = function
        self.locals = bound_names(tree.args, *body_of(tree))

    def refuse(self, node: ast.AST, why: str) -> NoReturn:
        code = self._function.__code__
        raise Refused.at(code, getattr(node, "lineno", code.co_firstlineno), why)

    def outer(self, node: ast.AST) -> Any:
        """What a global, a builtin or a module's attribute holds, or else `MISSING`."""
        if isinstance(node, ast.Attribute) and type(home := self.outer(node.value)) is ModuleType:
            return attribute(home, node.attr)
        is_outer = isinstance(node, ast.Name) and node.id not in self.locals
        return outer_variable(self._function, node.id) if is_outer else MISSING  # type: ignore[attr-defined]

    def constant(self, node: ast.AST | None) -> Any:
        """The value of a literal such as `-1` or `float("inf")`, or of a global, or `MISSING`."""
        match node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(ast.USub(), operand) if type(n := self.constant(operand)) in NUMBERS:
                return -n
            case ast.Call(function, [ast.Constant(str(text))], []) if self.outer(function) is float:
                with suppress(ValueError):
                    return float(text)
        return MISSING if node is None else self.outer(node)


def bound_names(*nodes: ast.AST) -> set[str]:
    """Every name that anything within these nodes binds, in whatever scope."""
    return {name for node in walk(nodes) for name in bound_by(node)}


def assigned_by(statement: ast.stmt) -> list[tuple[str, ast.expr]]:
    """Each variable with its value, if this is as plain as `a = b = 0` or `a, b = 0, x`."""
    pairs: list[tuple[ast.expr, ast.expr]] = []
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            pairs = list(zip(targets, values, strict=True))
        case ast.Assign(targets, value):
            pairs = [(target, value) for target in targets]
        case ast.AnnAssign(target, _, value) if value:
            pairs = [(target, value)]
    named = [(n.id, v) for n, v in pairs if isinstance(n, ast.Name) and type(v) is not ast.Starred]
    return named if len(named) == len(pairs) else []


def given_by(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Expr(ast.Yield(given)) | ast.Return(given):
            return given
    return None


def free_names(body: Sequence[ast.stmt]) -> list[ast.Name]:
    """Where these statements read a name that they do not assign."""
    own = stored_names(*body) | {ITEM}
    return [name for statement in body for name in names_in(statement, own)]


def walk(nodes: Iterable[ast.AST]) -> Iterable[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))


def result_name(number: int) -> str:
    """The variable in which a tail finds an aggregate's result."""
    return f".result{number}"


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(target: str | ast.expr, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(target, ast.Store()) if isinstance(target, str) else target], value)


def tuple_of(*fields: ast.expr) -> ast.Tuple:
    return ast.Tuple(list(fields), ast.Load())


def yielding(value: ast.expr) -> ast.stmt:
    return ast.Expr(ast.Yield(value))


def function_of(
    parameters: Sequence[str], body: Sequence[ast.stmt], place: ast.AST
) -> ast.FunctionDef:
    """Its tree. What has no place in the source yet is put at `place`."""
    tree: Any = ast.parse("def part(): pass").body[0]
    tree.args.args, tree.body = list(map(ast.arg, parameters)), list(body)
    return ast.fix_missing_locations(ast.copy_location(tree, place))  # type: ignore[no-any-return]
