"""Carries the data in the globals of a job's own modules to its tasks.

A task imports those modules afresh, so it would miss a driver's `config.LIMIT = 5`. Only plain data
is carried. Anything else, such as a connection, a model or a random generator, is the task's own.
"""

import contextlib
import dataclasses
import enum
import io
import os
import pickle
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

_DATA_MODULES = frozenset(
    {"argparse", "collections", "copyreg", "datetime", "decimal", "fractions", "pathlib", "re"}
)
_DATA_CLASSES = ("dict", "float", "int", "list", "set", "str", "SimpleNamespace")


def data_of(module: ModuleType) -> dict[str, bytes]:
    """The pickle of each global that is plain data."""
    return {
        name: data
        for name, value in list(vars(module).items())
        if not (name.startswith("__") or callable(value)) and (data := _pickle(value))
    }


def restore_data(
    loaded: Mapping[str, ModuleType], data: Mapping[str, dict[str, bytes]], folder: Path
) -> None:
    """Set each module's data: at once if it is `loaded`, or else if and when it is imported."""
    for name in data.keys() & loaded.keys():
        _restore(loaded[name], data[name], folder)
    if data.keys() <= loaded.keys():
        return

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            _restore(module, data[self.name], folder)

    class Finder:
        def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path) if name in data else None
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = Loader(name, spec.loader.path)
            return spec

    sys.meta_path.insert(0, Finder())


def _restore(module: ModuleType, pickles: dict[str, bytes], folder: Path) -> None:
    """A global that was made from `__file__`, and so names the package's `folder`, is kept."""
    names = vars(module)
    if not Path(names.get("__file__") or "").is_relative_to(folder):
        return  # With `--local` it is the client's own, whose data may since have moved on.
    places = [os.fsencode(place) for place in (folder, folder.resolve())]
    for name, data in pickles.items():
        own = (name in names and _pickle(names[name])) or b""
        if own != data and not any(place in own for place in places):
            with contextlib.suppress(ImportError, AttributeError):  # Its class did not travel.
                names[name] = pickle.loads(data)


def _pickle(value: object) -> bytes | None:
    with contextlib.suppress(Exception):  # A user's object may raise anything.
        data = io.BytesIO()
        pickler = _DataPickler(data)
        pickler.fast = True  # With no memo, equal values give equal bytes.
        pickler.dump(value)
        return data.getvalue()
    return None


class _DataPickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """Called for all but the exact built-in scalars and containers."""
        if isinstance(item, PurePath):  # As one string, in which a folder's name can be found.
            return type(item), (str(item),)
        home = getattr(item, "__module__", None) or type(item).__module__
        kind = item if isinstance(item, type) else type(item)
        is_data = str(home).partition(".")[0] in _DATA_MODULES or kind.__name__ in _DATA_CLASSES
        if not (is_data or dataclasses.is_dataclass(kind) or issubclass(kind, enum.Enum | tuple)):
            raise pickle.PicklingError
        return NotImplemented
