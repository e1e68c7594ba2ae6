"""Carries the globals of a job's own modules, and their classes' attributes, to its tasks.

A task imports those modules afresh, so it would miss a driver's `config.LIMIT = 5`. It compares
each value with the client's, and takes that where they differ.
"""

import abc
import contextlib
import copyreg
import dataclasses
import enum
import hashlib
import io
import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

from howdah_common.errors import UsageError
from howdah_engine.jobcode.job_file import real_module
from howdah_engine.jobcode.memory_databases import contents_of
from howdah_engine.jobcode.randomness import is_generator
from howdah_engine.jobcode.task_objects import NotMadeYet
from howdah_engine.protocol import renamed
from howdah_engine.protocol.package import CODE

_DATA_MODULES = frozenset(
    {"argparse", "collections", "copyreg", "datetime", "decimal", "fractions", "pathlib", "re"}
)
_DATA_CLASSES = ("dict", "float", "int", "list", "set", "str", "SimpleNamespace")


class Carried(NamedTuple):
    """A value that is not plain data, and so may have another pickle in every process."""

    fingerprint: bytes
    data: bytes


# The keys are names such as `LIMIT` and `Options.limit`. Plain data is just its pickle.
ModuleData = dict[str, bytes | Carried]


def values_of(module: ModuleType) -> Iterator[tuple[str, Any]]:
    for name, value in list(vars(module).items()):
        is_submodule = value is sys.modules.get(f"{module.__name__}.{name}", module)
        if name.startswith("__") or is_submodule:
            continue
        yield name, value
        # Another metaclass, such as an enum's or a model's, manages the attributes by itself.
        if type(value) in (type, abc.ABCMeta) and value.__module__ == module.__name__:
            for attribute, part in list(vars(value).items()):
                is_descriptor = hasattr(type(part), "__get__") and not callable(part)
                if not (attribute.startswith(("__", "_abc_")) or is_descriptor):
                    yield f"{name}.{attribute}", part


def plain_pickle(value: object) -> bytes | None:
    """Pickle the value if it is plain data, and otherwise return None."""
    with contextlib.suppress(Exception):  # A user's object may raise anything.
        data = io.BytesIO()
        pickler = _DataPickler(data)
        pickler.fast = True  # With no memo, equal values give equal bytes.
        pickler.dump(value)
        return data.getvalue()
    return None


def fingerprint(value: object) -> bytes:
    """Hash a value. Values made alike hash alike, whatever their generators and connections."""
    return hashlib.sha256(_description(value)).digest()


class Restorer:
    def __init__(self, package: Path, folders: Sequence[str]) -> None:
        """`folders` are where the package's code lay on the client."""
        self._packages = {str(package), str(package.resolve())}
        self._folders = folders

    def restore(self, by_module: Mapping[str, ModuleData], loaded: ModuleType) -> None:
        module, data = real_module(loaded), by_module[loaded.__name__]
        if not (vars(module).get("__file__") or "").startswith(tuple(self._packages)):
            return  # It is installed here, or was loaded before the job.
        own, changed = dict(values_of(module)), {}
        for name, sent in data.items():
            if isinstance(sent, Carried):
                is_same = name in own and fingerprint(own[name]) == sent.fingerprint
            else:
                is_same = name in own and plain_pickle(own[name]) == sent
            if is_same:
                continue
            try:
                value = renamed.loads(sent.data if isinstance(sent, Carried) else sent)
            except NotMadeYet:
                continue
            except Exception as error:  # noqa: BLE001 - a user's object may raise anything.
                changed[name] = _Missing(f"{module.__name__}.{name} did not travel: {error}")
            else:
                changed[name] = self._merged(own.get(name), value)
        for name, value in changed.items():  # Only now, as the pickles point to the task's own.
            holder, _, attribute = name.rpartition(".")
            if isinstance(target := own.get(holder) if holder else module, type | ModuleType):
                setattr(target, attribute, value)

    def _merged(self, own: Any, sent: Any) -> Any:
        """Return `sent`, except for the paths that the module made from its `__file__`."""
        description = _description(own)
        if not any(os.fsencode(package) in description for package in self._packages):
            return sent
        if isinstance(own, str | PurePath):
            return own if self._is_same_path(str(own), str(sent)) else sent
        if type(own) is not type(sent):
            return sent
        if isinstance(own, dict):
            merged = {key: self._merged(own.get(key), value) for key, value in sent.items()}
            own.clear()
            own.update(merged)
        elif type(own) in (list, tuple):
            return type(own)([*map(self._merged, own, sent), *sent[len(own) :]])
        elif hasattr(own, "__dict__") and not isinstance(own, type):
            self._merged(vars(own), vars(sent))
        return own

    def _is_same_path(self, own: str, sent: str) -> bool:
        codes = [code for package in self._packages if (code := f"{package}/{CODE}") in own]
        on_client = {own.replace(code, folder) for code in codes for folder in self._folders}
        return sent in on_client or not on_client


class _Missing:
    """Takes the place of a value that could not travel. Only a task that uses it fails."""

    def __init__(self, message: str) -> None:
        self._message = message

    def _fail(self, *args: object, **options: object) -> NoReturn:
        raise UsageError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Tools probe every object for these.
            raise AttributeError(name)
        self._fail()

    __bool__ = __call__ = __contains__ = __enter__ = __exit__ = __getitem__ = _fail
    __iter__ = __len__ = __next__ = __setitem__ = __str__ = _fail


class _DataPickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """Pickle calls this for all but the exact built-in scalars and containers."""
        if isinstance(item, PurePath):  # As one string, in which a folder's name can be found.
            return type(item), (str(item),)
        home = getattr(item, "__module__", None) or type(item).__module__
        kind = item if isinstance(item, type) else type(item)
        is_data = str(home).partition(".")[0] in _DATA_MODULES or kind.__name__ in _DATA_CLASSES
        if not (is_data or dataclasses.is_dataclass(kind) or issubclass(kind, enum.Enum | tuple)):
            raise pickle.PicklingError
        return NotImplemented


def _description(value: object) -> bytes:
    data = io.BytesIO()
    with contextlib.suppress(Exception):  # A user's object may raise anything.
        Describer(data).dump(value)
    return data.getvalue()


class Describer(pickle.Pickler):
    """Its pickles are only compared, so it can take any object."""

    protocol = 4

    def persistent_id(self, item: Any) -> Any:
        if type(item) in (set, frozenset) and all(type(each) is str for each in item):
            return sorted(item)  # Their order differs from process to process.
        return None

    def reducer_override(self, item: Any) -> Any:
        if item is str:
            return NotImplemented
        if isinstance(item, PurePath):
            return str, (str(item),)
        if contents := contents_of(item):
            return str, (hashlib.sha256(contents).hexdigest(),)
        if isinstance(item, ModuleType):
            return str, (item.__name__,)
        if isinstance(item, type):
            return str, (item.__module__, item.__qualname__)
        if isinstance(item, FunctionType):
            code, parts = item.__code__, (item.__defaults__, item.__kwdefaults__, item.__closure__)
            constants = [each for each in code.co_consts if isinstance(each, str | int | float)]
            name = f"{item.__module__} {code.co_qualname} {code.co_names} {constants}"
            return str, (name, code.co_code), parts
        with contextlib.suppress(Exception):  # A user's object may raise anything.
            if isinstance(item, CellType):
                return str, (), [item.cell_contents]
            if isinstance(item, staticmethod):
                return str, (), [item.__func__]
            if not is_generator(item) and item is not os.environ:
                reduce = copyreg.dispatch_table.get(type(item))
                reduced = reduce(item) if reduce else item.__reduce_ex__(self.protocol)
                return self.by_name(item, reduced) if isinstance(reduced, str) else reduced
        return self.opaque(item)

    def by_name(self, item: Any, name: str) -> Any:
        return str, (name,)

    def opaque(self, item: Any) -> Any:
        return str, (type(item).__name__,)
