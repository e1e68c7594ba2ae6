"""Pickles a job as it is now.

Functions and classes of the job's home modules travel by value, with the globals that they use, so
tasks need not import those modules. All else travels by name. A random generator travels as a
pointer to the one that each task makes.
"""

import contextlib
import decimal
import functools
import io
import linecache
import marshal
import operator
import os
import pickle
import random
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

import cloudpickle

from howdah_common.errors import UsageError
from howdah_engine.job import Definition
from howdah_engine.jobcode import randomness
from howdah_engine.jobcode.aliases import Aliases
from howdah_engine.jobcode.job_file import MODULE_NAME
from howdah_engine.jobcode.library_settings import LibrarySettings
from howdah_engine.jobcode.loading import ByValue, Shipped
from howdah_engine.jobcode.memory_databases import contents_of, set_contents
from howdah_engine.jobcode.module_data import (
    Carried,
    ModuleData,
    fingerprint,
    plain_pickle,
    values_of,
)
from howdah_engine.jobcode.task_objects import Place, own_object, own_sentinel, refusal
from howdah_engine.packaging.client_objects import Places, globals_in, is_transparent, walk
from howdah_engine.packaging.library_statements import library_settings
from howdah_engine.packaging.modules import (
    imports_in,
    imports_in_file,
    loaded_below,
    own_modules,
    reachable,
)
from howdah_engine.packaging.origins import Origins, is_lazy_global

# All threads share cloudpickle's one list of the modules that it pickles by value.
_registry_lock = threading.Lock()
_shipped_classes: WeakSet[type] = WeakSet()
_home_modules: set[str] = set()
_CachedFunction = type(functools.cache(len))


@dataclass(frozen=True)
class Pickled:
    data: bytes
    modules: set[str]  # A task may import these as it loads or runs the job.
    sources: list[str]  # These are the texts of the files and cells that define its functions.


def pickle_definition(
    definition: Definition,
    home_modules: Sequence[ModuleType],
    origins: Origins,
    settings: Mapping[str, Any],
    extras: Sequence[type] = (),
    points_to_unpicklables: bool = False,
) -> Pickled:
    """Write three pickles in a row: the definition, further classes, and a `Shipped`.

    `extras` are classes that travel too, if they can. Errors of pickling pass through.
    """
    with _by_value(home_modules):
        data = io.BytesIO()
        pickler = _Pickler(data, origins, points_to_unpicklables, definition)
        pickler.dump(definition)
        carried = {name: value for name, value in settings.items() if _pickles(value)}
        classes = filter(_pickles, [*extras, *_outer_classes(pickler.by_value)])
        pickler.dump([*classes, carried])
        libraries = _library_settings(home_modules, origins, pickler)
        module_data = _module_data(origins, pickler)
        items = list(dict.fromkeys(pickler.by_value))
        files = {item.__code__.co_filename for item in items if isinstance(item, FunctionType)}
        shipped = Shipped(
            [ByValue(item, item.__qualname__, _is_global(item)) for item in items],
            {file: linecache.getlines(file) for file in files},
            module_data,
            carried,
            [str(path) for folder in origins.folders for path in (folder, folder.resolve())],
            _aliases(module_data, items),
            libraries,
        )
        pickler.dump(shipped)
        _shipped_classes.update(item for item in items if isinstance(item, type))
        _home_modules.update(item.__module__ for item in items)
    return Pickled(data.getvalue(), pickler.modules, list(map("".join, shipped.sources.values())))


@contextlib.contextmanager
def keeping_definitions() -> Iterator[None]:
    """Undo what loading a job does to the classes and modules of the process that pickled it.

    Loading puts copies of its functions, with globals that never change again, into their classes
    and modules. A task may then set attributes of those classes.
    """
    with _registry_lock:
        classes = {kind: dict(vars(kind)) for kind in _shipped_classes}
        homes = [vars(sys.modules[name]) for name in _home_modules & sys.modules.keys()]
    functions = [{n: v for n, v in home.items() if isinstance(v, FunctionType)} for home in homes]
    try:
        yield
    finally:
        for home, own in zip(homes, functions, strict=True):
            home.update(own)
        for kind, attributes in classes.items():
            for name in vars(kind).keys() - attributes.keys():
                type.__delattr__(kind, name)
            for name, value in attributes.items():
                if vars(kind).get(name, value) is not value:
                    type.__setattr__(kind, name, value)


def _global(item: type | FunctionType, name: str) -> Any:
    return getattr(sys.modules.get(item.__module__), "__dict__", {}).get(name)


def _is_global(item: type | FunctionType) -> bool:
    return _global(item, item.__qualname__) is item


def _pickles_by_name(item: object) -> bool:
    try:
        return bool(pickle.dumps(item))
    except (pickle.PicklingError, AttributeError):
        return False


def _outer_classes(items: Iterable[type | FunctionType]) -> list[type]:
    """Pickle finds a nested class through the one that holds it."""
    outers = (_global(item, item.__qualname__.partition(".")[0]) for item in items)
    return [outer for outer in outers if isinstance(outer, type)]


def _library_settings(
    home_modules: Sequence[ModuleType], origins: Origins, pickler: "_Pickler"
) -> dict[str, LibrarySettings]:
    """Find the job file's library settings, unless it travels by name and tasks run it whole."""
    if not (module := next((m for m in home_modules if m.__name__ == MODULE_NAME), None)):
        return {}

    def pickled(name: str) -> bytes | None:
        carried = name in vars(module) and pickler.carry(module, name, vars(module)[name])
        return carried.data if carried else None

    return library_settings(module, origins.folders, pickler.modules, pickled)


def _module_data(origins: Origins, pickler: "_Pickler") -> dict[str, ModuleData]:
    """Pickle the globals of the job's own modules that are loaded here and that tasks may use."""
    names = set(pickler.modules)
    if MODULE_NAME in names:
        names.update(imports_in_file(Path(sys.modules[MODULE_NAME].__file__ or "")))
    files = {
        str(file) for folder in origins.folders for file in own_modules(folder, names).values()
    }
    # A package travels whole, but the objects of its unused modules may be large or private.
    users = {MODULE_NAME, *reachable(loaded_below(origins.folders), names)}
    found = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_imported = name in names if name == MODULE_NAME else file in files
        if is_imported and name != "__main__":
            found[name] = dict(_pickled_values(module, pickler if name in users else None))
    return found


def _aliases(data: dict[str, ModuleData], by_value: list[type | FunctionType]) -> list[Aliases]:
    """Find the modules' containers that have more than one global name."""
    found: defaultdict[int, Aliases] = defaultdict(lambda: Aliases([], []))
    for module, sent in data.items():
        for name, value in list(vars(sys.modules[module]).items()):
            if name in sent and isinstance(value, dict | list | set | deque):
                found[id(value)].in_modules.append((module, name))
    for item in by_value:
        if isinstance(item, FunctionType):
            for name in sorted(item.__globals__.keys() & _names_in(item.__code__)):
                if aliases := found.get(id(item.__globals__[name])):
                    aliases.in_functions.append((item, name))
    return [each for each in found.values() if each.in_functions or len(each.in_modules) > 1]


def _pickled_values(
    module: ModuleType, pickler: "_Pickler | None"
) -> Iterator[tuple[str, bytes | Carried]]:
    """Yield the globals' pickles. With no `pickler`, only plain data travels."""
    for name, value in values_of(module):
        data: bytes | Carried | None = plain_pickle(value)
        # A class of the script or the job file cannot be found by its name.
        if pickler and (not data or b"__main__" in data or MODULE_NAME.encode() in data):
            data = pickler.carry(module, name, value)
        if data:
            yield name, data


@contextlib.contextmanager
def _by_value(modules: Sequence[ModuleType]) -> Iterator[None]:
    with _registry_lock, contextlib.ExitStack() as registered:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _pickles(item: object) -> bool:
    with contextlib.suppress(Exception):  # A user's object may raise anything.
        _Pickler(io.BytesIO()).dump(item)
        return True
    return False


def _reduces(item: object) -> bool:
    """Whether the object itself can be pickled, leaving aside the objects that it holds."""
    with contextlib.suppress(Exception):  # A user's object may raise anything.
        return callable(item) or bool(item.__reduce_ex__(4))
    return False


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes what it pickles by value, and the modules of what it pickles by name."""

    def __init__(
        self,
        file: io.BytesIO,
        origins: Origins | None = None,
        points_to_unpicklables: bool = False,
        definition: Definition | None = None,
    ) -> None:
        """Given the `definition`, it refuses objects that tasks cannot make, yet would need."""
        super().__init__(file)
        self.by_value: list[type | FunctionType] = []
        self.modules: set[str] = set()
        self._origins = origins
        self._points_to_unpicklables = points_to_unpicklables
        self._definition = definition
        self._has_drivers_objects = False
        self._named: tuple[int, Places] = (-1, {})

    def carry(self, module: ModuleType, name: str, value: object) -> Carried | None:
        """Pickle a module's global on its own: most tasks make the same, and never load it."""
        for points_to_unpicklables in (False, True):
            data = io.BytesIO()
            pickler = _Pickler(data, self._origins, points_to_unpicklables)
            try:
                pickler.dump(value)
            except Exception:  # noqa: BLE001 - a user's object may raise anything.
                continue
            is_drivers = pickler._has_drivers_objects
            if (is_drivers or points_to_unpicklables) and is_lazy_global(module, name):
                return None
            self.modules |= pickler.modules
            self.by_value += [item for item in pickler.by_value if isinstance(item, type)]
            return Carried(b"" if is_drivers else fingerprint(value), data.getvalue())
        return None

    def reducer_override(self, item: Any) -> Any:
        if pointer := self._pointer_to(item):
            return pointer
        if isinstance(item, CodeType):  # cloudpickle would drop its file name, and so its source.
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, _CachedFunction):
            if self._goes_by_value(item.__module__) or not _pickles_by_name(item):
                return _cache_again, (item.__wrapped__, item.cache_parameters())
            self.modules.add(item.__module__)
        reduced = super().reducer_override(item)
        if isinstance(item, ModuleType):
            self.modules.add(item.__name__)
        elif isinstance(item, type | FunctionType):
            if reduced is NotImplemented:
                self.modules.add(item.__module__ or "")
            elif item.__module__ != "builtins":
                self.by_value.append(item)
                if isinstance(item, FunctionType):
                    package = item.__globals__.get("__package__") or ""
                    self.modules.update(imports_in(item.__code__, package))
        return reduced

    def _pointer_to(self, item: Any) -> Any:
        """Return the call by which a task gets its own `item`, or None if a copy will do."""
        if item is os.environ:  # A copy would hold every secret of the client's.
            return operator.attrgetter("environ"), (os,)
        if isinstance(item, random.SystemRandom):
            return type(item), ()
        if isinstance(item, decimal.Context) and item is decimal.getcontext():
            return decimal.getcontext, ()
        if randomness.is_generator(item):
            return self._pointer_to_generator(item)
        if type(item) is object and self._origins and (found := self._origins.find(item)):
            place, is_drivers = found
            if not (is_drivers or self._goes_by_value(place.module) or place.module == MODULE_NAME):
                self.modules.add(place.module)
                return own_sentinel, (place,)
        if self._points_to_unpicklables and self._origins and (found := self._origins.find(item)):
            travels = _reduces if is_transparent(item) else _pickles
            return None if travels(item) else self._pointer(item, *found)
        return None

    def _pointer_to_generator(self, item: Any) -> Any:
        for module, generator in randomness.shared_generators().items():
            if item is generator:
                return randomness.shared_generator, (module,)
        if self._origins and (found := self._origins.find(item)):
            return self._pointer(item, *found)
        if self._definition and (named := self._named_objects().get(id(item))):
            return self._pointer(item, named.place, is_drivers=True)
        return randomness.branch, (cloudpickle.dumps(item),)

    def _pointer(self, item: Any, place: Place, is_drivers: bool) -> Any:
        if is_drivers and self._definition:
            raise UsageError(refusal(place.label, type(item).__name__))
        self._has_drivers_objects |= is_drivers
        if place.module != MODULE_NAME:  # The job file is in every package anyway.
            self.modules.add(place.module)
        arguments = place, type(item).__name__, is_drivers
        return own_object, arguments, contents_of(item), None, None, set_contents

    def _named_objects(self) -> Places:
        """Find the objects that the functions and classes which are pickled so far can reach."""
        if self._named[0] != len(self.by_value):
            names: dict[str, Any] = {}
            for item in self.by_value:
                names[item.__name__] = item
                if isinstance(item, FunctionType):
                    used = item.__globals__.keys() & _names_in(item.__code__)
                    names |= {name: item.__globals__[name] for name in used}
            roots = [*globals_in(names), *globals_in(vars(self._definition))]
            self._named = len(self.by_value), walk("", roots)
        return self._named[1]

    @staticmethod
    def _goes_by_value(module: str) -> bool:
        return module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _cache_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)  # type: ignore[no-any-return]
