"""Picks out the statements by which a job file sets up installed libraries.

import lib            # This is repeated, as a setting needs it.
DIGITS = 3            # So is this.
shutil.rmtree("old")  # This is not about a library.
lib.digits = DIGITS   # This is a setting, and is repeated.
lib.key = log_in()    # This setting cannot be repeated, so a task that uses lib fails.
lib.warm_up()         # This is unclear, so a task that uses lib warns.
"""

import ast
import builtins
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

from howdah_engine.jobcode.job_file import is_installed
from howdah_engine.jobcode.library_settings import LibrarySettings

# The settings of these travel by `process_settings`.
_OTHERS = {"numpy", "pandas", *sys.stdlib_module_names}
_SETTER = re.compile(
    r"(set|(un)?register|enable|disable|configure|use|(monkey_?)?patch)(?![a-z]).*"
)
_CONTAINER_METHODS = {"append", "extend", "insert", "update", "setdefault"}
_PURE_MODULES = {"collections", "datetime", "decimal", "fractions", "math", "posixpath", "re"}
_PURE_CALLS = re.compile(
    r"bool|bytes|dict|float|frozenset|[gs]etattr|hasattr|int|len|list|max|min|print|range|set|str"
    r"|tuple|(\w+\.)?(Path|dtype|environ\.get|getenv|partial)|.*\.(items|lower|split|upper)"
)
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_CONSTANTS = (str, bytes, int, float, tuple, PurePath, FunctionType, type, ModuleType, type(None))


class _Unrepeatable(Exception):
    pass


def library_settings(
    module: ModuleType, folders: list[Path], used: set[str], pickled: Callable[[str], bytes | None]
) -> dict[str, LibrarySettings]:
    """`folders` hold the job's own modules, and `used` are the modules that its functions name.

    `pickled` gives a global's pickle, if it has one.
    """
    file = _JobFile(module, folders)
    found = {name: file.settings(name, pickled) for name in sorted(set(file.libraries.values()))}
    for name, each in found.items():
        # A task may load this library only for howdah's sake, which is no ground to fail.
        if not any(f"{other}.".startswith(f"{name}.") for other in used):
            found[name] = each._replace(unrepeatable=[], unclear=each.unrepeatable + each.unclear)
    return {name: s for name, s in found.items() if s.source or s.unrepeatable or s.unclear}


class _JobFile:
    def __init__(self, module: ModuleType, folders: list[Path]) -> None:
        self._globals = vars(module)
        self._folders = folders
        body = ast.parse(Path(module.__file__ or "").read_bytes()).body
        self._body = [statement for statement in body if not _is_main_guard(statement)]
        self._bound = [_bound_in(_run_nodes([statement])) for statement in self._body]
        self.libraries: dict[str, str] = {}  # Each global name that leads into a library has one.
        for node in _run_nodes(self._body):
            for name, library in self._bindings(node):
                if library:
                    self.libraries[name] = library

    def settings(self, library: str, pickled: Callable[[str], bytes | None]) -> LibrarySettings:
        needed: set[int] = set()
        definitions: dict[str, bytes] = {}
        unrepeatable = []
        for index, statement in enumerate(self._body):
            if setting := next(self._settings_in([statement], library), None):
                try:
                    for name in self._gather(index, library, more := set(needed)):
                        if not (data := definitions.get(name) or pickled(name)):
                            raise _Unrepeatable
                        definitions[name] = data
                    needed = more
                except _Unrepeatable:
                    unrepeatable.append(_label(setting))
        source = "\n".join(ast.unparse(self._body[index]) for index in sorted(needed))
        return LibrarySettings(
            source,
            definitions,
            [name for name in os.environ if repr(name) in source],
            unrepeatable,
            list(map(_label, self._unclear(library))),
            is_python=str(sys.modules[library].__file__).endswith(".py"),
        )

    def _bindings(self, node: ast.AST) -> Iterator[tuple[str, str | None]]:
        match node:
            case ast.Import(names):
                yield from ((_bound_name(alias), self._library(alias.name)) for alias in names)
            case ast.ImportFrom(str(home), [ast.alias("*")]) if home in sys.modules:
                shared = vars(sys.modules[home]).keys() & self._globals.keys()
                functions = (n for n in shared if isinstance(self._globals[n], FunctionType | type))
                yield from ((n, self._library(self._globals[n].__module__)) for n in functions)
            case ast.ImportFrom(str(home), aliases):
                yield from ((_bound_name(a), self._library(f"{home}.{a.name}")) for a in aliases)
            case ast.Assign([ast.Name(name)], ast.Attribute() as value):
                if "(" not in ast.unparse(value):
                    yield name, self.libraries.get(_root(value))

    def _library(self, dotted: str) -> str | None:
        """The first module on this path that is no namespace package, if it is a library's."""
        if dotted.partition(".")[0] not in _OTHERS and not dotted.startswith("howdah"):
            for name in accumulate(dotted.split("."), "{}.{}".format):
                if file := getattr(sys.modules.get(name), "__file__", None):
                    is_beside = any(map(Path(file).is_relative_to, self._folders))
                    return name if is_installed(sys.modules[name]) or not is_beside else None
        return None

    def _is_in(self, node: ast.AST, library: str) -> bool:
        return self.libraries.get(_root(node)) == library

    def _is_setter(self, function: ast.expr, library: str) -> bool:
        name = ast.unparse(function).partition("(")[0].rpartition(".")[2]
        if isinstance(function, ast.Attribute):
            name = function.attr
            if name in _CONTAINER_METHODS and isinstance(self._value(function.value), dict | list):
                name = "set"
        return self._is_in(function, library) and bool(_SETTER.fullmatch(name))

    def _settings_in(self, body: Iterable[ast.AST], library: str) -> Iterator[ast.AST]:
        for node in _run_nodes(body):
            match node:
                case ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                    if self._is_in(node, library):
                        yield node
                case ast.Expr(ast.Call(ast.Name("setattr"), [target, *_])):
                    if self._is_in(target, library):
                        yield node
                case ast.Expr(ast.Call(function)) | ast.Assign(value=ast.Call(function)):
                    if self._is_setter(function, library):
                        yield node

    def _unclear(self, library: str) -> Iterator[ast.AST]:
        """Find other bare calls, decorators that register, and the settings of setup functions."""
        nodes = list(_run_nodes(self._body))
        called = {"main", *(_root(node) for node in nodes if isinstance(node, ast.Call))}
        for node in nodes:
            if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
                if self._is_in(call, library) and not self._is_setter(call.func, library):
                    yield node
            elif isinstance(node, _Definition):
                yield from (each for each in node.decorator_list if self._is_setter(each, library))
                if node.name in called and isinstance(node, ast.FunctionDef):
                    yield from self._settings_in(node.body, library)

    def _gather(self, index: int, library: str, needed: set[int]) -> Iterator[str]:
        """Add a statement and those it builds on to `needed`. Yield the definitions they name."""
        if index in needed:
            return
        needed.add(index)
        statement = self._body[index]
        for node in _run_nodes([statement]):
            if not self._is_harmless(node, library):
                raise _Unrepeatable
        local = _bound_in(ast.walk(statement))
        for name in _names_in(statement):
            spellings = {name, "*"} if name in self.libraries else {name}
            binders = [i for i in range(index) if spellings & self._bound[i]]
            if not binders:
                if not (name in local or name.startswith("__") or hasattr(builtins, name)):
                    raise _Unrepeatable
            elif isinstance(self._body[binders[-1]], _Definition):
                yield name
            elif name not in self.libraries and self._may_change(name, binders[-1], index):
                raise _Unrepeatable
            else:
                for binder in binders:
                    yield from self._gather(binder, library, needed)

    def _may_change(self, name: str, start: int, end: int) -> bool:
        """Whether other code may have changed a global between these two statements."""
        nodes = [node for statement in self._body[:end] for node in ast.walk(statement)]
        if any(isinstance(node, ast.Global) and name in node.names for node in nodes):
            return True
        if isinstance(self._body[start], ast.Import | ast.ImportFrom):
            return False
        others = [*self._body[:start], *self._body[start + 1 : end]]
        is_constant = isinstance(self._globals.get(name), _CONSTANTS)
        return not is_constant and any(name in _names_in(other) for other in others)

    def _is_harmless(self, node: ast.AST, library: str) -> bool:
        if not isinstance(node, ast.Call):
            return not isinstance(node, _Definition | ast.With)
        function = self._value(node.func)
        return bool(
            self._is_setter(node.func, library)
            or (self._is_in(node.func, library) and isinstance(function, type))
            or getattr(function, "__module__", None) in _PURE_MODULES
            or _PURE_CALLS.fullmatch(ast.unparse(node.func))
        )

    def _value(self, node: ast.expr) -> Any:
        """What a dotted name stands for now. It is None for any other expression."""
        if isinstance(node, ast.Attribute):
            return getattr(self._value(node.value), node.attr, None)
        return self._globals.get(node.id) if isinstance(node, ast.Name) else None


def _run_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk what runs at once, and so not the insides of functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, _Definition | ast.Lambda):
            yield from _run_nodes(ast.iter_child_nodes(node))


def _root(node: ast.AST) -> str:
    """The name with which an expression such as `a.b[0].c()` starts."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _names_in(statement: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _bound_in(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        match node:
            case ast.alias():
                names.add(_bound_name(node))
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
    return names


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _is_main_guard(statement: ast.stmt) -> bool:
    is_plain_if = isinstance(statement, ast.If) and not statement.orelse
    return is_plain_if and ast.unparse(statement).startswith("if __name__ == '__main__':")


def _label(node: ast.AST) -> str:
    """The arguments are left out, since one may be a password."""
    return f"line {getattr(node, 'lineno', 0)}, `{ast.unparse(node).partition('(')[0]}`"
