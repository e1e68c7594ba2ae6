"""Finds where objects lie among the client's globals, so that a pickle can point to a task's own.

If `config.py` has `POOLS = {"main": connect()}`, the connection's place is the module `config` with
the steps `("variable", "POOLS")` and `("item", "main")`. A task imports `config` and takes the same
steps, which lead it to a connection of its own.
"""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from howdah_engine.jobcode.job_file import is_installed
from howdah_engine.jobcode.randomness import is_generator, is_just_seeded, state_of
from howdah_engine.jobcode.task_objects import Place, Step

# A job's start must not wait for a walk through its lookup tables.
MAX_OBJECTS = 50_000
MAX_ITEMS = 5_000
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_WRAPPED = ("__self__", "__func__", "__wrapped__", "fget")

Part = tuple[tuple[Step, ...], str, Any]  # The steps to an object, their text, and the object.


class Found(NamedTuple):
    item: Any  # It is held, so that no other object gets its id.
    place: Place
    state: str  # A random generator's state. It is empty for any other object.

    @property
    def was_seeded_since(self) -> bool:
        return bool(self.state) and state_of(self.item) != self.state and is_just_seeded(self.item)


Places = dict[int, Found]


def places_in(modules: Iterable[ModuleType]) -> Places:
    """An object that several modules hold counts as the first module's."""
    places: Places = {}
    for module in modules:
        places = walk(module.__name__, globals_in(vars(module))) | places
    return places


def globals_in(names: Mapping[str, Any]) -> list[Part]:
    return [
        ((("variable", name),), name, value)
        for name, value in list(names.items())
        if not name.startswith("__")
    ]


def walk(module: str, roots: Iterable[Part]) -> Places:
    """Walk through containers and the job's own code, but not libraries' objects."""
    places: Places = {}
    pending = deque(roots)
    while pending and len(places) < MAX_OBJECTS:
        steps, label, item = pending.popleft()
        if type(item) in _ATOMS or id(item) in places:
            continue
        with suppress(Exception):  # A user's object may raise anything.
            state = state_of(item) if is_generator(item) else ""
            places[id(item)] = Found(item, Place(module, steps, label), state)
            for more, text, part in () if state else _parts(item):
                if type(part) not in _ATOMS and len(pending) < MAX_OBJECTS:
                    pending.append((steps + more, label + text, part))
    return places


def is_transparent(item: object) -> bool:
    """Whether the walk goes into it."""
    kinds = (dict, list, tuple, deque, SimpleNamespace, FunctionType, partial)
    return isinstance(item, kinds) or _is_own(item) or bool(_wrapped_in(item))


def _is_own(item: object) -> bool:
    home = (item if isinstance(item, type) else type(item)).__module__
    if home.startswith("howdah_engine."):  # A job and its formats hold the user's functions.
        return not isinstance(item, type)
    return home in sys.modules and not is_installed(sys.modules[home])


def _wrapped_in(item: object) -> list[str]:
    """The attributes by which a method, a property or the like holds another object."""
    is_builtin = type(item).__module__ in ("builtins", "functools")
    may_wrap = is_builtin and not isinstance(item, type | ModuleType)
    return [name for name in _WRAPPED if may_wrap and hasattr(item, name)]


def _parts(item: Any) -> Iterator[Part]:
    if isinstance(item, dict | list | tuple | deque) and len(item) <= MAX_ITEMS:
        for key, value in list(item.items() if isinstance(item, dict) else enumerate(item)):
            if type(value) not in _ATOMS:
                yield (("item", key),), f"[{key!r}]", value
    if isinstance(item, FunctionType):
        yield from _function_parts(item)
    elif isinstance(item, partial):
        yield from _attributes(item, ["func", "args", "keywords"])
    else:
        yield from (((("attribute", n),), "", getattr(item, n)) for n in _wrapped_in(item))
    if isinstance(item, FunctionType | SimpleNamespace) or _is_own(item):
        for name, value in list(getattr(item, "__dict__", {}).items()):
            yield (("variable", name),), f".{name}", value
    if _is_own(item) and not isinstance(item, type):
        slots = (vars(kind).items() for kind in type(item).__mro__)
        names = [n for each in slots for n, v in each if isinstance(v, MemberDescriptorType)]
        yield from _attributes(item, [*names, "__class__"])
    elif _is_own(item):
        yield from _attributes(item, ["__bases__"])


def _function_parts(function: FunctionType) -> Iterator[Part]:
    yield from _attributes(function, ["__defaults__", "__kwdefaults__"])
    for number, cell in enumerate(function.__closure__ or ()):
        steps: tuple[Step, ...] = (
            ("attribute", "__closure__"),
            ("item", number),
            ("attribute", "cell_contents"),
        )
        with suppress(ValueError):  # It is empty.
            yield steps, f".{function.__code__.co_freevars[number]}", cell.cell_contents


def _attributes(item: object, names: list[str]) -> Iterator[Part]:
    for name in names:
        if hasattr(item, name):
            yield (("attribute", name),), f".{name}", getattr(item, name)
