"""Tells the objects that a job's files make, as each task can too, from a driver's."""

import ast
import dis
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from types import FunctionType, ModuleType

from howdah_engine.jobcode import randomness
from howdah_engine.jobcode.import_hook import remove_hooks, when_loaded
from howdah_engine.jobcode.job_file import MODULE_NAME
from howdah_engine.jobcode.task_objects import Place, Step
from howdah_engine.packaging.client_objects import Part, Places, places_in, walk
from howdah_engine.packaging.modules import loaded_below


@dataclass
class Imported:
    """How things stood once the job file had run, before its driver did."""

    places: Places = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)
    states: dict[str, str] = field(default_factory=dict)  # The shared generators' states.
    used_generators: set[str] = field(default_factory=set)  # The file seeded or drew on these.

    @contextmanager
    def watching_generators(self) -> Iterator[None]:
        before: dict[str, str] = {}

        def note(module: ModuleType) -> None:
            name = module.__name__
            before[name] = randomness.state_of(randomness.shared_generator(name))

        when_loaded(randomness.MODULES, note)
        try:
            yield
        finally:
            remove_hooks()
        self.states = randomness.shared_states()
        self.used_generators = {name for name, _ in self.states.items() - before.items()}

    def note_objects(self, job_module: ModuleType, folders: list[Path]) -> None:
        modules = [*loaded_below(folders), job_module]
        self.modules = {module.__name__ for module in modules}
        self.places = places_in(modules) | walk(MODULE_NAME, _assigned(job_module, at_top=True))

    def seeded_by_driver(self) -> list[str]:
        return [
            name
            for name, generator in randomness.shared_generators().items()
            if randomness.state_of(generator) != self.states.get(name)
            and randomness.is_just_seeded(generator)
        ]


class Origins:
    """Knows where the objects of one submission come from.

    A script has no `imported`, since its imports ran before howdah's.
    """

    def __init__(self, folders: list[Path], imported: Imported | None = None) -> None:
        self.folders = folders
        self._imported = imported

    def find(self, item: object) -> tuple[Place, bool] | None:
        """Return its place in a module that tasks can run, and whether the driver made it."""
        if self._imported and (found := self._imported.places.get(id(item))):
            return found.place, found.was_seeded_since
        if not (found := self._now.get(id(item))):
            return None
        if self._imported:
            return found.place, found.place.module in self._imported.modules
        return found.place, id(item) in self._assigned_by_script

    @cached_property
    def _now(self) -> Places:
        job_modules = [sys.modules[MODULE_NAME]] if self._imported else []
        return places_in([*loaded_below(self.folders), *job_modules])

    @cached_property
    def _assigned_by_script(self) -> Places:
        return walk("__main__", _assigned(sys.modules["__main__"], at_top=False))


def is_lazy_global(module: ModuleType, name: str) -> bool:
    """Whether a function reads the global and then sets it: `if db is None: db = connect()`."""
    for function in list(vars(module).values()):
        is_own = isinstance(function, FunctionType) and function.__globals__ is vars(module)
        # Disassembling is slow, and few functions set any global.
        if is_own and dis.opmap["STORE_GLOBAL"] in function.__code__.co_code[::2]:
            ops = dis.get_instructions(function)
            uses = [op.opname for op in ops if op.opname.endswith("_GLOBAL") and op.argval == name]
            if uses[:1] == ["LOAD_GLOBAL"] and "STORE_GLOBAL" in uses:
                return True
    return False


def _assigned(module: ModuleType, at_top: bool) -> Iterator[Part]:
    """Yield what the module's file assigns to attributes, as in `config.DB = connect()`."""
    try:
        tree = ast.parse(Path(module.__file__ or "").read_bytes())
    except (AttributeError, OSError, SyntaxError, ValueError):  # A notebook has no file.
        return
    statements: Iterable[ast.AST] = tree.body
    if at_top:
        statements = [s for s in tree.body if not isinstance(s, ast.FunctionDef | ast.ClassDef)]
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            name, *attributes = (label := ast.unparse(node)).split(".")
            steps: list[Step] = [("attribute", attribute) for attribute in attributes]
            with suppress(KeyError, AttributeError):
                value = reduce(getattr, attributes, vars(module)[name])
                yield (("variable", name), *steps), label, value
