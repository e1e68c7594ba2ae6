"""Describes all that some of a loaded job's objects reach: code, globals, classes and modules.

The job's own code is described by what it does, and a library's by its name. A module that is not
loaded yet is described by its source, since to load it might take long.
"""

import ast
import builtins
import dis
import io
import marshal
import os
import pickle
import re
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, reduce
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from howdah_engine.fingerprint.digests import Digest, digest_of
from howdah_engine.fingerprint.sources import Source, dump, imported_by
from howdah_engine.jobcode import randomness
from howdah_engine.jobcode.job_file import MODULE_NAME, REAL
from howdah_engine.jobcode.loading import Shipped
from howdah_engine.jobcode.module_data import Carried, Describer
from howdah_engine.protocol import renamed
from howdah_engine.protocol.package import CODE, walk_folder

_IMMUTABLE_TYPE = 1 << 8  # Only compiled code makes such a class.
_NEW_OBJECT = object().__reduce_ex__(4)[0]
_MANY_ITEMS = 64
_LONGEST_TEXT = 10_000
_SCALARS = frozenset({int, float, bool, bytes, type(None)})
_CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
# Python keeps these about a class for itself.
_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
)
# These hold nothing but what a task reads, which is noted as it does.
_HANDLES = (type(threading.Lock()), type(threading.RLock()), io.IOBase, type(os.environ))
# Code that uses one of these names, or libraries, may reach anything by a name that it computes.
_LOOKUPS = frozenset(
    {"globals", "eval", "exec", "modules", "read_pickle", "allow_pickle"}
    | {"__import__", "__globals__", "__subclasses__", "f_globals"}
)
_LIBRARIES_THAT_LOOK_UP = frozenset(
    {"importlib", "inspect", "pkgutil", "pydoc", "runpy", "duckdb", "numexpr"}
    | {"pickle", "_pickle", "cloudpickle", "dill", "joblib", "shelve", "torch"}
)


class JobCode:
    """The job's own code, as this process has loaded it."""

    def __init__(self, package_folder: Path, entry: str | None, shipped: Shipped) -> None:
        self.shipped = shipped
        self.folders = (str(package_folder.resolve()), str(package_folder))
        self.by_value = {id(each.item) for each in shipped.objects}
        self.files: dict[str, Path] = {}  # By module.
        self.other_files: list[Path] = []
        self._sources: dict[str, Source] = {}
        folder = package_folder / CODE
        for path in files_in(folder):
            parts = path.relative_to(folder).with_suffix("").parts
            if path.suffix != ".py":
                self.other_files.append(path)
            elif parts != (MODULE_NAME,):
                self.files[".".join(parts).removesuffix(".__init__")] = path
        if entry:
            self.files[MODULE_NAME] = folder / entry
        self.tops = {name.partition(".")[0] for name in self.files}

    def source(self, module: str) -> Source:
        if module not in self._sources:
            self._sources[module] = Source(self.files[module])
        return self._sources[module]

    @cached_property
    def loaded(self) -> dict[str, ModuleType]:
        found = {}
        for name in sorted(self.files):
            module = sys.modules.get(name)
            if real := getattr(module, "__dict__", {}).get(REAL):
                module = real() if real.cache_info().currsize else None
            if module and str(getattr(module, "__file__", "")).startswith(self.folders):
                found[name] = module
        return found

    def is_own(self, module: object) -> bool:
        """Whether the module of this name is the job's."""
        top = str(module).partition(".")[0]
        if top in ("__main__", MODULE_NAME):
            return True
        file = getattr(sys.modules.get(top), "__dict__", {}).get("__file__")
        return top in self.tops and (not file or file.startswith(self.folders))

    def is_librarys(self, item: type | FunctionType) -> bool:
        """Whether a library has it under its name, so that the name says all."""
        if id(item) in self.by_value or self.is_own(item.__module__):
            return False
        with suppress(KeyError, AttributeError):
            path = item.__qualname__.split(".")
            found: object = reduce(getattr, path, sys.modules[item.__module__])
            return found is item
        return isinstance(item, type) and bool(item.__flags__ & _IMMUTABLE_TYPE)


class Reach(Describer):
    """One description. It notes which names, texts and libraries it has met."""

    protocol = 5  # Arrays are hashed where they lie.

    def __init__(self, code: JobCode) -> None:
        self._digest = Digest()
        super().__init__(self._digest, self.protocol)
        self._code = code
        self._imported: set[str] = set()
        self._has_opaque = False
        self._ordinary: set[type] = set()  # Pickle can describe their objects with no help.
        self.names: set[str] = set()
        self.texts: set[str] = set()
        self.libraries: set[str] = set()

    def of(self, *items: object) -> str:
        self.dump(items)
        return self._digest.text()

    @property
    def is_unbounded(self) -> bool:
        """Whether it may reach more of the job's code than it has described."""
        looks_up = self.names & _LOOKUPS or self.libraries & _LIBRARIES_THAT_LOOK_UP
        in_query = "query" in self.names and any("@" in text for text in self.texts)  # Of pandas.
        return bool(looks_up) or in_query or self._has_opaque

    def effects(self) -> Iterator[Any]:
        """What the loaded modules did as they were imported, besides setting their globals."""
        for name, module in self._code.loaded.items():
            names = vars(module)

            def is_own(dotted: str, names: dict[str, Any] = names) -> bool:
                found = names.get(dotted.partition(".")[0])
                home = found.__name__ if isinstance(found, ModuleType) else _home_of(found)
                return self._code.is_own(home)

            if statements := list(self._code.source(name).effects(is_own)):
                code = compile(ast.Module(statements, []), "", "exec", dont_inherit=True)
                yield name, dump(statements), self._used_by(code, names)

    def classes(self, left_out: Iterable[object]) -> Iterator[Any]:
        """The job's classes, of which an earlier job may have pickled objects."""
        code, others = self._code, set(map(id, left_out))
        values = [each.item for each in code.shipped.objects]
        values += [value for module in code.loaded.values() for value in vars(module).values()]
        found = {id(v): v for v in values if isinstance(v, type) and not code.is_librarys(v)}
        yield sorted((v for key, v in found.items() if key not in others), key=repr)
        for name in sorted(code.files.keys() - code.loaded.keys()):
            is_entry = name != MODULE_NAME and code.files[name] == code.files.get(MODULE_NAME)
            if not is_entry and (statements := code.source(name).classes()):
                imported = [self._import(top) for top in imported_by(statements)]
                yield name, dump(statements), imported, self._sent_to(name)

    def everything(self) -> Iterator[Any]:
        yield sorted((each.item for each in self._code.shipped.objects), key=_order)
        yield [self._import(top) for top in sorted(self._code.tops - self._entry_names())]

    def persistent_id(self, item: Any) -> Any:
        kind = type(item)
        if kind in _SCALARS:
            return None
        if kind is str:
            if "/" in item:  # Each run unpacks the package in a new place.
                for folder in self._code.folders:
                    item = item.replace(folder, "\0")
            if ("/" in item or "." in item or " " in item) and len(item) < _LONGEST_TEXT:
                self.texts.add(item)
            return sys.intern(item)  # Or the pickle would show which equal strings are one object.
        if kind in _CONTAINERS and len(item) > _MANY_ITEMS and (plain := _plain_digest(item)):
            return plain
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(item, key=_order)]
        return None

    def reducer_override(self, item: Any) -> Any:
        if item is str or type(item) in self._ordinary:
            return NotImplemented
        if (described := self._describe(item)) is not None:
            # As the state, it is written after the item is known, so it may lead back to the item.
            return str, (), [described]
        reduced = super().reducer_override(item)
        if reduced[0] is _NEW_OBJECT and _is_ordinary(type(item)):
            self._ordinary.add(type(item))
        if len(reduced) > 3:  # As containers, a large `Counter` or `deque` is described at once.
            items = [list(each or ()) for each in reduced[3:5]]
            return reduced[0], reduced[1], [reduced[2], items]
        return reduced

    def by_name(self, item: Any, name: str) -> Any:
        own = None if self._code.is_librarys(type(item)) else getattr(item, "__dict__", None)
        wrapped = getattr(item, "__dict__", {}).get("__wrapped__")
        return str, (name,), [self._note(_home_of(item)), type(item), own, wrapped]

    def opaque(self, item: Any) -> Any:
        """The job's modules made it as they were loaded, so their source stands for it."""
        is_handle = isinstance(item, _HANDLES) or _home_of(item) == "sqlite3"
        self._has_opaque |= not is_handle
        return str, (), [type(item), getattr(item, "name", None) if is_handle else None]

    def _describe(self, item: Any) -> Any:
        if isinstance(item, type | FunctionType) and self._code.is_librarys(item):
            return self._note(item.__module__), item.__qualname__
        if isinstance(item, type):
            parts = {name: part for name, part in vars(item).items() if name not in _BOOKKEEPING}
            return item.__module__, item.__qualname__, type(item), item.__bases__, parts
        if isinstance(item, FunctionType):
            return self._function(item)
        if isinstance(item, CodeType):
            return self._bytecode(item)
        if isinstance(item, ModuleType):
            return self._module(item)
        if isinstance(item, BuiltinFunctionType) and isinstance(item.__self__, ModuleType):
            self.names.add(item.__name__)
            return self._note(item.__self__.__name__), item.__name__
        if isinstance(item, PurePath):  # Its pickle would show only its parts.
            return type(item), str(item), getattr(item, "__dict__", None)
        if isinstance(item, property):
            return item.fget, item.fset, item.fdel
        if isinstance(item, classmethod):
            return "classmethod", item.__func__
        if isinstance(item, MappingProxyType):
            return dict(item)
        if isinstance(item, weakref.ref):
            return [item()]
        if randomness.is_generator(item):  # A task notes its draws from the modules' own.
            is_shared = any(item is each for each in randomness.shared_generators().values())
            return type(item), is_shared or randomness.state_of(item)
        return None

    def _function(self, item: FunctionType) -> Any:
        names, home = item.__globals__, item.__globals__.get("__name__")
        is_librarys = getattr(sys.modules.get(str(home)), "__dict__", None) is names
        if is_librarys and not self._code.is_own(home):
            used: Any = self._note(home)
        else:
            used = self._used_by(item.__code__, names)
        hints = None
        with suppress(NameError):  # Newer Pythons work them out only now.
            hints = item.__annotations__
        defaults = item.__defaults__, item.__kwdefaults__
        return item.__name__, item.__code__, defaults, item.__closure__, vars(item), hints, used

    def _bytecode(self, code: CodeType) -> Any:
        self.names.update(code.co_names)
        names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
        return digest_of(names, counts, code.co_code, code.co_exceptiontable), [*code.co_consts]

    def _used_by(self, code: CodeType, names: dict[str, Any]) -> list[Any]:
        """The globals that `code` reads and the modules that it imports."""
        self.names.update(code.co_names)
        self.texts.update(each for each in code.co_consts if isinstance(each, str))
        keywords = (each for each in code.co_consts if isinstance(each, tuple))
        self.names.update("allow_pickle" for each in keywords if "allow_pickle" in each)
        used: dict[str, Any] = {}
        ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
        for place, op in enumerate(ops):
            if op.opname == "IMPORT_NAME":
                module = names.get("__package__") if ops[place - 2].argval else op.argval
                used.setdefault(f"import {module}", self._import(str(module).partition(".")[0]))
            elif op.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                label, value = op.argval, names.get(op.argval, vars(builtins).get(op.argval))
                # Of a module of the job's, `helpers.clean` reaches only `clean`.
                while isinstance(value, ModuleType) and self._code.is_own(value.__name__):
                    step = ops[place := place + 1]
                    is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
                    if not (is_attribute and step.argval in vars(value)):
                        break
                    label, value = f"{label}.{step.argval}", vars(value)[step.argval]
                used[label] = value
        inner = [self._used_by(c, names) for c in code.co_consts if isinstance(c, CodeType)]
        return [used, inner]

    def _module(self, module: ModuleType) -> Any:
        if self._code.is_own(module.__name__):
            return module.__name__, self._import(module.__name__.partition(".")[0])
        # A module with no file and no spec was made by the job, or has travelled by value.
        is_made = module.__spec__ is None and "__file__" not in vars(module)
        return self._note(module.__name__), _globals_of(module) if is_made else None

    def _import(self, top: str) -> Any:
        """All of a top-level module or package, and of those of the job's that it imports."""
        code = self._code
        if not code.is_own(top) or top in self._imported:
            return self._note(top)
        self._imported.add(top)
        found = []
        for name in sorted(name for name in code.files if name.partition(".")[0] == top):
            source = code.source(name)
            if module := code.loaded.get(name):
                found.append([name, source.whole, _globals_of(module)])
                continue
            nodes = [node for statement in source.statements for node in ast.walk(statement)]
            self.names.update(
                getattr(n, field, "") for n in nodes for field in ("id", "attr", "arg")
            )
            constants = (node.value for node in nodes if isinstance(node, ast.Constant))
            self.texts.update(each for each in constants if isinstance(each, str))
            imported = [self._import(other) for other in imported_by(source.statements)]
            found.append([name, source.whole, imported, self._sent_to(name)])
        return found

    def _sent_to(self, module: str) -> list[Any]:
        """The client's globals of a module, which a task takes on as it imports that."""
        sent = self._code.shipped.module_data.get(module, {})
        # Code that travelled by value shows in full only in its pickle.
        return [
            [name, value.data if b"cloudpickle" in value.data else value.fingerprint or value.data]
            if isinstance(value, Carried)
            else [name, _plain_value(value)]
            for name, value in sorted(sent.items())
        ]

    def _entry_names(self) -> set[str]:
        """The job file is there under its own name too, by which hardly any job imports it."""
        entry = self._code.files.get(MODULE_NAME)
        return {entry.stem} - self._code.loaded.keys() if entry else set()

    def _note(self, module: object) -> str:
        if not self._code.is_own(module):
            self.libraries.add(str(module).partition(".")[0])
        return str(module)


def files_in(folder: Path) -> Iterator[Path]:
    """Its files and its empty folders, in order, less what Python writes as it imports."""
    for parent, folders, names in walk_folder(folder):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        yield from (Path(parent, name) for name in sorted(names) or [""] * (not folders))


def _is_ordinary(kind: type) -> bool:
    methods = "__reduce_ex__", "__reduce__", "__getstate__"
    is_custom = any(getattr(kind, name) is not getattr(object, name) for name in methods)
    return not (is_custom or issubclass(kind, list | dict))


def _home_of(item: object) -> object:
    return getattr(item, "__module__", None) or type(item).__module__


def _globals_of(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


def _order(item: object) -> str:
    """Sorts a set's members. A poor order costs only the reuse."""
    if isinstance(item, frozenset | tuple):
        parts = list(map(_order, item))
        return repr(parts if isinstance(item, tuple) else sorted(parts))
    is_bare = type(item).__repr__ is object.__repr__
    shown = repr((type(item), getattr(item, "__dict__", None)) if is_bare else item)
    return shown if isinstance(item, str) else re.sub(r" at 0x\w+", "", shown)


class _NotPlain(Exception):
    pass


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        raise _NotPlain


class _PlainUnpickler(renamed.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise _NotPlain


def _plain_digest(item: Any) -> str | None:
    """Describe built-in data with no call of Python for each item. `marshal` sorts its sets."""
    digest = Digest()
    with suppress(_NotPlain, ValueError, RecursionError):
        with open(os.devnull, "wb") as nowhere:  # `marshal` would take an array for its bytes.
            checker = _PlainPickler(nowhere)
            checker.fast = True
            checker.dump(item)
        digest.write(marshal.dumps(item, 2))  # This version does not show what is one object.
        return digest.text()
    return None


def _plain_value(data: bytes) -> object:
    """A pickle shows the order of a set. One that names a class might import its module."""
    with suppress(_NotPlain):
        return _PlainUnpickler(io.BytesIO(data)).load()
    return data
