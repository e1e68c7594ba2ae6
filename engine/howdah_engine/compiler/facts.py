"""What a mapper's source proves of it, even if it does not compile. This needs no kernel."""

import ast
import inspect
from functools import lru_cache
from types import FunctionType, MethodType
from typing import Any

from howdah_engine.columnar.snapshots import SMALL, key_size
from howdah_engine.compiler.source import Refused, codes_in, module_of, tree_of

# Code that uses any of these names may reach a variable without naming it.
_PRYING = {"locals", "globals", "vars", "eval", "exec", "breakpoint", "set_trace"}
_PRYING |= {"f_locals", "f_back", "_getframe", "currentframe", "__globals__"}
_MAX_DEPTH = 4


def yielded_values(function: Any) -> tuple[Any, ...] | None:
    """None, unless a generator yields only pairs. Then it holds their value, if all have one."""
    if type(function) is not FunctionType or not inspect.isgeneratorfunction(function):
        return None
    values: dict[str, Any] = {}
    try:
        for node in ast.walk(tree_of(function)):
            match node:
                case ast.Yield(ast.Tuple([key, value])):
                    if isinstance(key, ast.Starred) or isinstance(value, ast.Starred):
                        return None
                    values[ast.dump(value)] = (
                        value.value if isinstance(value, ast.Constant) else ...
                    )
                case ast.Yield() | ast.YieldFrom():
                    return None
    except Refused:
        return None
    first, *others = *values.values(), ...
    is_small = type(first) in SMALL or (type(first) is int and key_size(first) <= 8)
    return (first,) if is_small and len(others) == 1 else ()


def columns_read(callee: Any, place: int = 0, depth: int = 0) -> frozenset[Any] | None:
    """The keys that a function looks up in the argument at `place`, if it does no more with it."""
    function, place = (
        (callee.__func__, place + 1) if type(callee) is MethodType else (callee, place)
    )
    if type(function) is not FunctionType or depth > _MAX_DEPTH:
        return None
    code = function.__code__
    if place >= code.co_argcount or any(_PRYING & set(c.co_names) for c in codes_in(code)):
        return None
    try:
        nodes = list(ast.walk(tree_of(function)))
    except Refused:
        return None

    def is_row(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == code.co_varnames[place]

    keys: set[Any] = set()
    unexplained = sum(map(is_row, nodes))
    for node in nodes:
        match node:
            case (
                ast.Subscript(row, key, ast.Load())
                | ast.Call(ast.Attribute(row, "get"), [key, *_])
                | ast.Compare(key, [ast.In() | ast.NotIn()], [row])
            ) if is_row(row):
                name = key.value if isinstance(key, ast.Constant) else _fixed_global(function, key)
                if type(name) not in (str, int):
                    return None
                keys.add(name)
                unexplained -= 1
            case ast.Call(helper, arguments) if ast.Starred not in map(type, arguments):
                for number in (n for n, each in enumerate(arguments) if is_row(each)):
                    more = columns_read(_fixed_global(function, helper), number, depth + 1)
                    keys |= more or set()
                    unexplained -= more is not None
    return None if unexplained else frozenset(keys)


def _fixed_global(function: FunctionType, node: ast.expr) -> Any:
    """What a name stands for, if it is a global that no code of its module can replace."""
    if not isinstance(node, ast.Name) or node.id.startswith("__"):
        return None
    for code in codes_in(function.__code__):
        if node.id in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            return None
    changed = _changed_names(module_of(function.__code__))
    return None if changed is None or node.id in changed else function.__globals__.get(node.id)


@lru_cache(8)
def _changed_names(module: ast.Module | None) -> set[str] | None:
    """The globals that a module's functions may replace, or None if they may replace any."""
    changed = set()
    for node in ast.walk(module) if module else ():
        match node:
            case ast.Name(name) | ast.Attribute(_, name) if name in _PRYING or name == "setattr":
                return None
            case ast.Global(names):
                changed.update(names)
            case ast.Attribute(_, name, ast.Store()):
                changed.add(name)
    return changed
