"""Pickles a job as it is now.

Functions and classes of the job's home modules travel by value, with the globals that they use, so
tasks need not import those modules. All else travels by name.
"""

import contextlib
import functools
import io
import linecache
import marshal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

import cloudpickle

from howdah.packaging.modules import imports_in, imports_in_file, own_modules
from howdah_engine.jobfile import MODULE_NAME
from howdah_engine.loading import ByValue, Definition, Shipped
from howdah_engine.moduledata import data_of

# cloudpickle's list of modules that go by value is one for the process.
_registry_lock = threading.Lock()
_shipped_classes: WeakSet[type] = WeakSet()
_CachedFunction = type(functools.cache(len))


@dataclass(frozen=True)
class Pickled:
    data: bytes
    modules: set[str]  # What loading it, or running it, may import.


def pickle_definition(
    definition: Definition,
    home_modules: Sequence[ModuleType],
    folders: Iterable[Path] = (),
    extras: Sequence[type] = (),
) -> Pickled:
    """Raises whatever pickling the job does.

    Modules in `folders` are the job's own. `extras` are classes that travel too, if they can.
    """
    with _by_value(home_modules):
        data = io.BytesIO()
        pickler = _Pickler(data)
        pickler.dump(definition)
        pickler.dump(list(filter(_pickles, [*extras, *_outer_classes(pickler.by_value)])))
        items = list(pickler.by_value)
        files = {item.__code__.co_filename for item in items if isinstance(item, FunctionType)}
        shipped = Shipped(
            [ByValue(item, item.__qualname__, _is_global(item)) for item in items],
            {file: linecache.getlines(file) for file in files},
            _module_data(folders, pickler.modules),
        )
        pickler.dump(shipped)
    _shipped_classes.update(item for item in items if isinstance(item, type))
    return Pickled(data.getvalue(), pickler.modules)


@contextlib.contextmanager
def keeping_classes() -> Iterator[None]:
    """For loading a job in the process that pickled it.

    cloudpickle then gives each class copies of its methods, with globals that never change again.
    """
    with _registry_lock:
        before = {kind: dict(vars(kind)) for kind in _shipped_classes}
    try:
        yield
    finally:
        for kind, attributes in before.items():
            for name, value in attributes.items():
                if vars(kind).get(name, value) is not value:
                    type.__setattr__(kind, name, value)


def _global(item: type | FunctionType, name: str) -> Any:
    return getattr(sys.modules.get(item.__module__), "__dict__", {}).get(name)


def _is_global(item: type | FunctionType) -> bool:
    return _global(item, item.__qualname__) is item


def _outer_classes(items: Iterable[type | FunctionType]) -> list[type]:
    """Pickle finds a nested class through the one that holds it."""
    outers = (_global(item, item.__qualname__.partition(".")[0]) for item in items)
    return [outer for outer in outers if isinstance(outer, type)]


def _module_data(folders: Iterable[Path], names: set[str]) -> dict[str, dict[str, bytes]]:
    """Of the job's own modules that tasks may import, as far as the client has loaded them."""
    if MODULE_NAME in names:
        names = {*names, *imports_in_file(Path(sys.modules[MODULE_NAME].__file__ or ""))}
    found = {}
    for folder in folders:
        files = {str(file) for file in own_modules(folder, names).values()}
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            is_imported = name in names if name == MODULE_NAME else file in files
            if is_imported and name != "__main__" and (data := data_of(module)):
                found[name] = data
    return found


@contextlib.contextmanager
def _by_value(modules: Sequence[ModuleType]) -> Iterator[None]:
    with _registry_lock, contextlib.ExitStack() as registered:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _pickles(item: object) -> bool:
    try:
        _Pickler(io.BytesIO()).dump(item)
    except Exception:  # noqa: BLE001 - a user's object may raise anything.
        return False
    return True


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes what goes by value, and which modules the rest needs."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.by_value: list[type | FunctionType] = []
        self.modules: set[str] = set()

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, CodeType):  # cloudpickle would drop its file name, and so its source.
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, _CachedFunction) and self._goes_by_value(item.__module__):
            return _cache_again, (item.__wrapped__, item.cache_parameters())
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

    @staticmethod
    def _goes_by_value(module: str) -> bool:
        return module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()


def _cache_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    maxsize: int | None = parameters["maxsize"]
    return functools.lru_cache(maxsize, bool(parameters["typed"]))(function)
