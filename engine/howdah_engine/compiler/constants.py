"""What a function reads from outside itself: globals, closures, modules, `self` and `task.params`.

Such an object is a constant only if no operation can change it or run the job's code through it.
So it must be made of the exact types below. A `defaultdict`, which grows when it is read, is not.
"""

import builtins
import inspect
import re
from collections import Counter, OrderedDict
from collections.abc import Hashable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cache
from itertools import chain
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any
from zoneinfo import ZoneInfo

from howdah_engine.compiler.operations import OPERATIONS

MISSING: Any = object()
IMMUTABLE = {type(None), bool, int, float, str, bytes, Decimal, date, datetime, time, timedelta}
_SCALARS = {*IMMUTABLE, timezone, ZoneInfo, range, re.Pattern, re.RegexFlag}
_DICTS = {dict, Counter, OrderedDict}
_CONTAINERS = {tuple, list, set, frozenset, *_DICTS}
_CALLABLES = {type, BuiltinFunctionType, FunctionType, MethodDescriptorType, type(cache(len))}
_MAX_DEPTH = 8


def key_of(function: Any) -> Hashable | None:
    """A function's key in the table, if it is there."""
    if type(function) is MethodDescriptorType and function.__objclass__ is str:
        function = f".{function.__name__}()"
    elif type(function) not in _CALLABLES:
        return None
    is_syntax = getattr(function, "__module__", None) in ("ast", "_ast")
    return function if function in OPERATIONS and not is_syntax else None


def types_in(value: Any) -> set[type] | None:
    """All types in a constant, or None if the value cannot be one."""
    found: set[type] = set()
    level = [value]
    for _ in range(_MAX_DEPTH):
        kinds = set(map(type, level))
        found |= kinds
        if not kinds <= _SCALARS | _CONTAINERS | _CALLABLES:
            return None
        level = [] if kinds <= _SCALARS - {datetime, time} else level
        for function in (each for each in level if type(each) in _CALLABLES):
            if (key := key_of(function)) is None or OPERATIONS[key].is_lazy:
                return None
        level = list(chain.from_iterable(map(_inside, level)))
        if not level:
            return found
    return None


def _inside(value: Any) -> Any:
    if type(value) in (datetime, time):
        return [value.tzinfo]
    if type(value) in _DICTS:
        return chain(value, value.values())
    return value if type(value) in _CONTAINERS else ()


def outer_variable(function: FunctionType, name: str) -> Any:
    """What a name that is not local means in a function, or `MISSING`."""
    names = function.__code__.co_freevars
    if name in names:
        try:
            return (function.__closure__ or ())[names.index(name)].cell_contents
        except ValueError:
            return MISSING
    return function.__globals__.get(name, vars(builtins).get(name, MISSING))


def attribute(holder: Any, name: str) -> Any:
    """An attribute that is found without running any of the job's code, or `MISSING`."""
    kind: Any = type(holder)
    if kind is ModuleType:
        return vars(holder).get(name, MISSING)
    if any(holder is known for known in (str, date, datetime, timezone)):
        return getattr(holder, name, MISSING)
    if name.startswith("__") or kind.__getattribute__ not in (
        object.__getattribute__,
        type.__getattribute__,
    ):
        return MISSING
    found = inspect.getattr_static(holder, name, MISSING)
    if kind is not type and name in getattr(holder, "__dict__", ()):
        return found
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is FunctionType:
        return found if isinstance(holder, type) else MethodType(found, holder)
    return MISSING if hasattr(type(found), "__get__") else found
