"""Pickles a job as it is now.

Functions and classes of the job's home modules travel by value, with the globals that they use, so
tasks need not import those modules. All else travels by name.
"""

import contextlib
import functools
import io
import linecache
import marshal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from howdah.packaging.modules import imports_in
from howdah_engine.loading import Definition, Shipped

# cloudpickle's list of modules that go by value is one for the process.
_registry_lock = threading.Lock()
_CachedFunction = type(functools.cache(len))


@dataclass(frozen=True)
class Pickled:
    data: bytes
    modules: set[str]  # What loading it, or running it, may import.


def pickle_definition(
    definition: Definition, home_modules: Sequence[ModuleType], extras: Sequence[type] = ()
) -> Pickled:
    """`extras` are classes that travel too, if they can. Raises whatever pickling the job does."""
    with _by_value(home_modules):
        data = io.BytesIO()
        pickler = _Pickler(data)
        pickler.dump(definition)
        objects = [*pickler.by_value, *filter(_pickles, extras)]
        files = {item.__code__.co_filename for item in objects if isinstance(item, FunctionType)}
        pickler.dump(Shipped(objects, {file: linecache.getlines(file) for file in files}))
    return Pickled(data.getvalue(), pickler.modules)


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
                    self.modules.update(imports_in(item.__code__))
        return reduced

    @staticmethod
    def _goes_by_value(module: str) -> bool:
        return module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()


def _cache_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(parameters["maxsize"], parameters["typed"])(function)
