"""The settings that the standard library, NumPy and pandas keep for a whole process.

One table says how to read and write each. A package carries the client's to its tasks, and
`--local` puts the client's back after each task.
"""

import codecs
import encodings
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from howdah_common.errors import UsageError
from howdah_engine.jobcode.import_hook import when_loaded
from howdah_engine.jobcode.job_file import is_installed

CODECS = "codecs"
_CONTEXT_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_DIALECT_FIELDS = (
    *("delimiter", "doublequote", "escapechar", "lineterminator"),
    *("quotechar", "quoting", "skipinitialspace", "strict"),
)
_LOCALE_CATEGORIES = ("LC_COLLATE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")


class _Setting(NamedTuple):
    read: Callable[[Any], Any]  # Both functions are given the module.
    write: Callable[[Any, Any], object]


def read_settings() -> dict[str, Any]:
    """Read the settings of the modules that are loaded: nobody has changed the others'."""
    return {
        name: setting.read(sys.modules[_module_of(name)])
        for name, setting in _SETTINGS.items()
        if _module_of(name) in sys.modules
    }


def write_settings(values: Mapping[str, Any]) -> None:
    def write(module: ModuleType) -> None:
        for name, value in values.items():
            if _module_of(name) == module.__name__ and _SETTINGS[name].read(module) != value:
                _SETTINGS[name].write(module, value)

    when_loaded({_module_of(name) for name in values}, write)


def registered_codecs(names: Iterable[str]) -> dict[str, tuple[Any, Any]]:
    """Find which of `names` a program has added as codecs. Python cannot list those."""
    found = {}
    for name in names:
        handler = codec = None
        with suppress(LookupError):
            handler = codecs.lookup_error(name)
        with suppress(LookupError):
            codec = None if encodings.search_function(name.lower()) else vars(codecs.lookup(name))
        if codec or getattr(handler, "__module__", None):  # Python's own handlers have no module.
            found[name] = (handler, codec)
    return found


def _module_of(name: str) -> str:
    return name.partition(":")[0]


def _accessors(getter: str, setter: str) -> _Setting:
    return _Setting(
        lambda module: getattr(module, getter)(),
        lambda module, value: getattr(module, setter)(value),
    )


def _registry(attribute: str, is_added: Callable[[str], bool]) -> _Setting:
    """A dict of functions. `is_added` tells by a function's module whether a program put it in."""

    def read(module: Any) -> dict[Any, Any]:
        entries = list(getattr(module, attribute).items())
        return {key: f for key, f in entries if is_added(getattr(f, "__module__", None) or "")}

    def write(module: Any, entries: dict[Any, Any]) -> None:
        for key in read(module):
            del getattr(module, attribute)[key]
        getattr(module, attribute).update(entries)

    return _Setting(read, write)


def _is_users(module: str) -> bool:
    return module in sys.modules and not is_installed(sys.modules[module])


def _decimal_context(find: Callable[[Any], Any]) -> _Setting:
    def read(decimal: Any) -> dict[str, Any]:
        context = find(decimal)
        fields = {name: getattr(context, name) for name in _CONTEXT_FIELDS}
        return fields | {"traps": dict(context.traps)}

    def write(decimal: Any, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(find(decimal), name, value)

    return _Setting(read, write)


def _read_dialects(csv: Any) -> dict[str, dict[str, Any]]:
    return {
        name: {field: getattr(csv.get_dialect(name), field) for field in _DIALECT_FIELDS}
        for name in csv.list_dialects()
    }


def _write_dialects(csv: Any, dialects: dict[str, dict[str, Any]]) -> None:
    for name in csv.list_dialects():
        csv.unregister_dialect(name)
    for name, fields in dialects.items():
        csv.register_dialect(name, **fields)


def _read_locale(locale: Any) -> dict[str, str]:
    names = {name: locale.setlocale(getattr(locale, name)) for name in _LOCALE_CATEGORIES}
    # Python sets this one by itself, maybe to a locale that other machines lack.
    if (characters := locale.setlocale(locale.LC_CTYPE)) in set(names.values()) - {"C"}:
        names["LC_CTYPE"] = characters
    return names


def _write_locale(locale: Any, names: dict[str, str]) -> None:
    for category, name in names.items():
        try:
            locale.setlocale(getattr(locale, category), name)
        except locale.Error:
            raise UsageError(
                f"The job set the locale {name}, which this node lacks. Install it on every node."
            ) from None


def _read_types(mimetypes: Any) -> dict[bool, dict[str, str]]:
    maps = {True: mimetypes.types_map, False: mimetypes.common_types}
    return {is_strict: dict(types) for is_strict, types in maps.items() if mimetypes.inited}


def _write_types(mimetypes: Any, maps: dict[bool, dict[str, str]]) -> None:
    mimetypes.init()
    own = _read_types(mimetypes)
    for is_strict, types in maps.items():
        for extension, kind in types.items():
            if own[is_strict].get(extension) != kind:
                mimetypes.add_type(kind, extension, is_strict)


class _NamedCategory(type):
    """Matches warnings by their class's name, so a filter does not import that class's library."""

    def __subclasscheck__(cls, other: type) -> bool:
        return _name_of(cls) in map(_name_of, other.__mro__)


def _name_of(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__name__


def _read_filters(_: Any) -> list[tuple[Any, ...]]:
    return [
        (action, _source(text), list(map(_name_of, _as_tuple(kinds))), _source(module), line)
        for action, text, kinds, module, line in warnings.filters
    ]


def _source(pattern: Any) -> Any:
    """A compiled pattern would unpickle with other flags, and so miss `re`'s cache in a task."""
    return (pattern.pattern, pattern.flags & ~re.UNICODE) if hasattr(pattern, "flags") else pattern


def _compiled(source: Any) -> Any:
    return re.compile(*source) if isinstance(source, tuple) else source


def _as_tuple(kinds: Any) -> tuple[type, ...]:
    return kinds if isinstance(kinds, tuple) else (kinds,)


def _write_filters(_: Any, filters: list[tuple[Any, ...]]) -> None:
    warnings.resetwarnings()
    for action, text, names, module, line in filters:
        for home, name in names:
            kind = _NamedCategory(name, (Warning,), {"__module__": home})
            entry = action, _compiled(text), kind, _compiled(module), line
            warnings.filters.append(entry)  # type: ignore[attr-defined]


def _read_pandas(pandas: Any) -> dict[str, Any]:
    def options(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for name in dir(group):
            value = getattr(group, name)
            if isinstance(value, type(group)):
                yield from options(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    with warnings.catch_warnings(action="ignore"):  # Even reading a deprecated option warns.
        return dict(options(pandas.options, ""))


def _write_pandas(pandas: Any, options: dict[str, Any]) -> None:
    for name, own in _read_pandas(pandas).items():
        if options.get(name, own) != own:
            pandas.set_option(name, options[name])


def _write_codecs(_: Any, found: dict[str, tuple[Any, Any]]) -> None:
    for name, (handler, fields) in found.items():
        if handler:
            codecs.register_error(name, handler)
        if fields:  # Python asks this last, so a codec that the task has already stays.
            known_as = re.sub(r"[- ]", "_", name.lower())
            codecs.register({known_as: codecs.CodecInfo(**fields)}.get)


_SETTINGS = {
    "calendar": _accessors("firstweekday", "setfirstweekday"),
    CODECS: _Setting(lambda _: {}, _write_codecs),
    "copyreg": _registry("dispatch_table", _is_users),
    "csv:dialects": _Setting(_read_dialects, _write_dialects),
    "csv:limit": _accessors("field_size_limit", "field_size_limit"),
    "decimal": _decimal_context(lambda decimal: decimal.getcontext()),
    "decimal:default": _decimal_context(lambda decimal: decimal.DefaultContext),
    "locale": _Setting(_read_locale, _write_locale),
    "mimetypes": _Setting(_read_types, _write_types),
    "numpy:errors": _Setting(lambda np: np.geterr(), lambda np, value: np.seterr(**value)),
    "numpy:printing": _Setting(
        lambda np: np.get_printoptions(), lambda np, value: np.set_printoptions(**value)
    ),
    "pandas": _Setting(_read_pandas, _write_pandas),
    "socket": _accessors("getdefaulttimeout", "setdefaulttimeout"),
    "sqlite3:adapters": _registry("adapters", lambda module: module != "sqlite3.dbapi2"),
    "sqlite3:converters": _registry("converters", lambda module: module != "sqlite3.dbapi2"),
    "sys:digits": _accessors("get_int_max_str_digits", "set_int_max_str_digits"),
    "sys:recursion": _accessors("getrecursionlimit", "setrecursionlimit"),
    "warnings": _Setting(_read_filters, _write_filters),
}
MODULES_WITH_SETTINGS = frozenset(map(_module_of, _SETTINGS))
