"""Reads a job's own modules as syntax trees, in which comments and layout do not show."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from howdah_engine import formats

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# A call of one of these only makes a value.
_MAKERS = frozenset(
    {"Job", "batch", "partial", "compile", "Path", "getLogger", "Lock", "namedtuple", "TypeVar"}
    | {"dict", "frozenset", "list", "object", "range", "set", "tuple", "defaultdict", "Counter"}
    | {"cache", "lru_cache", "dataclass", "contextmanager", "total_ordering", *formats.__all__}
)


class Source:
    def __init__(self, path: Path) -> None:
        text = path.read_bytes()
        try:
            self.statements = ast.parse(text).body
        except (SyntaxError, ValueError):  # No task can import it, but one may read it.
            self.statements = [ast.Expr(ast.Constant(text))]

    @cached_property
    def whole(self) -> str:
        return dump(self.statements)

    def effects(self, is_own: Callable[[str], bool]) -> Iterator[ast.stmt]:
        """The statements that may do more than give a value to a global name of this module.

        `is_own` says whether a global is the job's own code, and not a library's.
        """
        for statement in self.statements:
            yield from _effects_of(statement, is_own)

    def classes(self) -> list[ast.stmt]:
        """The statements that make its classes, less mappers and such, and all that those need."""
        nodes = {statement: list(ast.walk(statement)) for statement in self.statements}
        chosen = {s for s, inner in nodes.items() if any(type(n) is ast.ClassDef for n in inner)}
        jobs = (n for inner in nodes.values() for n in inner if isinstance(n, ast.Call))
        roles = {
            getattr(argument, "id", None)
            for call in jobs
            if getattr(call.func, "id", getattr(call.func, "attr", "")) == "Job"
            for argument in (*call.args, *(keyword.value for keyword in call.keywords))
        }
        chosen -= {s for s in chosen if isinstance(s, ast.ClassDef) and s.name in roles}
        if chosen:
            others = (s for s in nodes if not isinstance(s, ast.Import | ast.ImportFrom))
            chosen |= {s for s in others if any(_effects_of(s, lambda _: False))}
        pending = list(chosen)
        while pending:
            used = {node.id for node in nodes[pending.pop()] if isinstance(node, ast.Name)}
            if used & {"globals", "eval", "exec"}:
                return self.statements
            more = [s for s in nodes if s not in chosen and _may_bind(s, nodes[s], used)]
            chosen.update(more)
            pending += more
        return [statement for statement in self.statements if statement in chosen]


def dump(statements: Iterable[ast.stmt]) -> str:
    return "\n".join(map(ast.dump, statements))


def imported_by(statements: Iterable[ast.stmt]) -> Iterator[str]:
    """The top-level names of the modules that they import, other than by a relative name."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _effects_of(statement: ast.stmt, is_own: Callable[[str], bool]) -> Iterator[ast.stmt]:
    values: Iterable[ast.expr] = ()
    match statement:
        case ast.Expr(ast.Constant()):
            pass
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
            yield from statement.orelse
        case ast.Import() | ast.ImportFrom():  # To import a library may be to install a plugin.
            names = set(imported_by([statement])) - sys.stdlib_module_names - {"howdah"}
            values = [ast.Constant(name) for name in sorted(names)]
        case ast.Assign(targets, value) if all(isinstance(t, ast.Name) for t in targets):
            values = _calls_in(value)
        case ast.AnnAssign(ast.Name(), _, value):
            values = _calls_in(value) if value else ()
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            values = [each for each in statement.decorator_list if not _is_maker(each)]
            # A library's decorator may keep the function where no global of the job leads.
            if not all(is_own(ast.unparse(each).partition("(")[0]) for each in values):
                values = [*values, ast.Name(statement.name, ast.Load())]
        case _:
            yield statement
    for each in values:
        yield ast.fix_missing_locations(ast.copy_location(ast.Expr(each), statement))


def _calls_in(node: ast.AST) -> Iterator[ast.expr]:
    is_loop = isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp)
    if isinstance(node, ast.expr) and (is_loop or (type(node) is ast.Call and not _is_maker(node))):
        yield node
    elif not isinstance(node, ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _calls_in(child)


def _is_maker(node: ast.expr) -> bool:
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", getattr(node, "attr", "")) in _MAKERS


def _may_bind(statement: ast.stmt, nodes: list[ast.AST], names: set[str]) -> bool:
    if isinstance(statement, _Definition):
        return statement.name in names
    for node in nodes:
        if isinstance(node, ast.alias):
            if node.name == "*" or (node.asname or node.name.partition(".")[0]) in names:
                return True
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in names:
            return True
    return False
