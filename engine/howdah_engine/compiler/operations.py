"""The table of all that a compiled function may do.

A key is a node's type, a function, `".name()"` for a method or `".name"` for an attribute.
No operation changes anything, and each gives equal results for equal arguments. A method must keep
to that on every type that a compiled function can meet: those of `constants.py`, and the results of
other operations. So `append` and `pop` can never be here.
"""

import ast
import csv
import json
import math
import operator
import os.path
import re
import sys
import urllib.parse
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import combinations, islice, pairwise, permutations
from typing import Any

import numpy as np

from howdah_engine.compiler.applying import Kernel, Operation, Result
from howdah_engine.compiler.kernels import containers, numbers, strings, times
from howdah_engine.compiler.values import Constant, Lists, Tuples, Value

_MAX_ITEMS = 1 << 16


def _first(*kernels: Kernel) -> Kernel:
    """A kernel that tries each of these."""

    def first(*arguments: Value) -> Result:
        results = (kernel(*arguments) for kernel in kernels)
        return next((result for result in results if result is not None), None)

    return first


def _bounded(function: Callable[[Any, Any], Any], limit: int) -> Callable[[Any, Any], Any]:
    """Leave what may be huge to the interpreter, which takes one row at a time."""

    def call(left: Any, right: Any) -> Any:
        if function is operator.mul:
            is_repeat = isinstance(left, sequences) or isinstance(right, sequences)
            count = (left if type(left) is int else right) if is_repeat else 0
        else:
            count = right if type(left) is int else 0
        if count > limit:
            raise OverflowError
        return function(left, right)

    sequences = (str, bytes, list, tuple)
    return call


def _lazy(function: Callable[..., Any], kernel: Kernel | None = None) -> Operation:
    def items(*arguments: Any, **keywords: Any) -> list[Any]:
        found = list(islice(function(*arguments, **keywords), _MAX_ITEMS))
        if len(found) == _MAX_ITEMS:
            raise OverflowError
        return found

    return Operation(items, kernel, is_lazy=True, consumes=function not in (range, reversed))


def _comparison(function: Callable[[Any, Any], Any]) -> Operation:
    kernels = (partial(module.compare, function) for module in (numbers, strings, times))
    return Operation(function, _first(*kernels, partial(_against_none, function)))


def _against_none(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Result:
    kinds = left.kind, right.kind
    if function in (operator.eq, operator.ne, operator.is_) and type(None) in kinds:
        return None if object in kinds else Constant(function is operator.ne, len(left))
    return None


def _arithmetic(function: Callable[[Any, Any], Any], *more: Kernel) -> Operation:
    python = _bounded(function, 256) if function is operator.mul else function
    return Operation(python, _first(partial(numbers.arithmetic, function), *more))


def _is_instance(*arguments: Value) -> Result:
    match arguments:
        case [value, Constant(kinds)] if value.kind is not object:
            if all(type(kind) is type for kind in (kinds if type(kinds) is tuple else [kinds])):
                return Constant(issubclass(value.kind, kinds), len(value))
    return None


def _format(*arguments: Value) -> Result:
    match arguments:
        case [value] | [value, Constant("")]:
            return strings.to_str(value)
    return times.formatted(*arguments)


def _method(name: str) -> Callable[..., Any]:
    return lambda value, /, *arguments, **keywords: getattr(value, name)(*arguments, **keywords)


def _unpacked(value: Any, count: int, has_star: bool) -> list[Any]:
    items = list(value)
    if len(items) < count or (len(items) > count and not has_star):
        raise ValueError
    return items


def _unpack(value: Value, count: Any, has_star: Any) -> Result:
    if not isinstance(value, Lists | Tuples):
        return None
    sizes = value.sizes if isinstance(value, Lists) else np.full(len(value), len(value.fields))
    if has_star.value:
        return (value, sizes < count.value) if isinstance(value, Lists) else None
    return value, sizes != count.value


def _on_pattern(kernel: Kernel, *arguments: Value) -> Result:
    return kernel(*arguments) if arguments[0].kind is re.Pattern else None


_STRING_TESTS = ("alnum", "alpha", "decimal", "lower", "upper", "title")
_FIELDS = ("year", "month", "day", "hour", "minute", "second", "days", "seconds")
_METHODS: dict[str, Kernel | None] = {
    **dict.fromkeys(
        """casefold center encode decode expandtabs isascii isidentifier isprintable isspace
        ljust rjust splitlines zfill keys values items most_common union intersection difference
        issubset issuperset isdisjoint is_integer bit_length quantize isoformat isocalendar time
        timestamp toordinal astimezone match search fullmatch group groups groupdict start end
        span""".split()  # noqa: SIM905
    ),
    **{
        name: partial(strings.by_arrow, f"ascii_{name}")
        for name in ("title", "capitalize", "swapcase")
    },
    **{f"is{name}": partial(strings.by_arrow, f"ascii_is_{name}") for name in _STRING_TESTS},
    **dict.fromkeys(["isdigit", "isnumeric"], partial(strings.by_arrow, "ascii_is_decimal")),
    **{n: partial(times.field, n) for n in ("weekday", "isoweekday", "date", "total_seconds")},
    "lower": partial(strings.change_case, "A"),
    "upper": partial(strings.change_case, "a"),
    "format": partial(strings.fill, "{}"),
    "split": _first(partial(strings.split, False), partial(_on_pattern, strings.split_at_runs)),
    "rsplit": partial(strings.split, True),
    "partition": partial(strings.partition, False),
    "rpartition": partial(strings.partition, True),
    "strip": partial(strings.strip, (0, 1)),
    "lstrip": partial(strings.strip, (0,)),
    "rstrip": partial(strings.strip, (1,)),
    "startswith": partial(strings.has_affix, False),
    "endswith": partial(strings.has_affix, True),
    "removeprefix": partial(strings.remove_affix, False),
    "removesuffix": partial(strings.remove_affix, True),
    "find": partial(strings.find, False, False),
    "rfind": partial(strings.find, True, False),
    "index": partial(strings.find, False, True),
    "rindex": partial(strings.find, True, True),
    "count": strings.count,
    "replace": strings.replace,
    "translate": strings.translate,
    "join": strings.join,
    "findall": partial(_on_pattern, strings.find_all),
    "sub": partial(_on_pattern, strings.substitute),
    "get": containers.get,
    "strftime": times.formatted,
}
_FUNCTIONS: dict[Callable[..., Any], Kernel | None] = {
    **dict.fromkeys([repr, ascii, ord, chr, divmod, hex, bin, type, Decimal, str.maketrans]),
    **dict.fromkeys([math.log, math.log2, math.log10, math.log1p, math.exp, math.pow, math.hypot]),
    **dict.fromkeys([math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.atan2]),
    **dict.fromkeys([math.radians, math.degrees, math.fabs, math.isinf, math.isfinite]),
    **dict.fromkeys([date, datetime, timedelta, date.fromtimestamp]),
    **dict.fromkeys([re.compile, re.match, re.search, re.fullmatch, json.dumps]),
    **dict.fromkeys([os.path.basename, os.path.dirname, os.path.splitext]),
    **dict.fromkeys([urllib.parse.urlparse, urllib.parse.urlsplit, urllib.parse.parse_qs]),
    **dict.fromkeys([urllib.parse.unquote, urllib.parse.unquote_plus]),
    json.loads: None,  # Its kernel needs the names of fields, so `calls.py` adds it.
    bool: containers.truth,
    len: containers.length,
    int: numbers.to_int,
    float: numbers.to_float,
    str: strings.to_str,
    format: _format,
    isinstance: _is_instance,
    abs: lambda *arguments: None if arguments[1:] else numbers.signed(np.abs, *arguments),
    round: numbers.rounded,
    math.floor: partial(numbers.whole, np.floor),
    math.ceil: partial(numbers.whole, np.ceil),
    math.trunc: partial(numbers.whole, np.trunc),
    math.sqrt: numbers.square_root,
    math.isnan: numbers.is_nan,
    re.findall: strings.find_all,
    re.split: strings.split_at_runs,
    re.sub: strings.substitute,
    datetime.strptime: times.strptime,
    datetime.fromisoformat: partial(times.from_iso, datetime),
    date.fromisoformat: partial(times.from_iso, date),
    datetime.fromtimestamp: partial(times.from_timestamp, False),
}
if sys.version_info < (3, 12):  # Later it warns, which the task's log must show.
    _FUNCTIONS[datetime.utcfromtimestamp] = partial(times.from_timestamp, True)
_CONSUMERS: dict[Callable[..., Any], Kernel | None] = {
    **dict.fromkeys([tuple, set, frozenset, dict, sorted, Counter, math.fsum]),
    list: containers.to_list,
    sum: containers.total,
    any: partial(containers.quantified, False),
    all: partial(containers.quantified, True),
    min: partial(containers.extreme, operator.lt),
    max: partial(containers.extreme, operator.gt),
}
_COMPARISONS = {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt}
_COMPARISONS |= {ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_BITWISE = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor}
_URL_FIELDS = ("scheme", "netloc", "hostname", "port", "path", "query", "fragment")

OPERATIONS: dict[Any, Operation] = {
    **{function: Operation(function, kernel) for function, kernel in _FUNCTIONS.items()},
    **{f: Operation(f, kernel, consumes=True) for f, kernel in _CONSUMERS.items()},
    **{f".{n}()": Operation(_method(n), k, consumes=n == "join") for n, k in _METHODS.items()},
    **{f".{n}": Operation(operator.attrgetter(n), partial(times.field, n)) for n in _FIELDS},
    **{f".{n}": Operation(operator.attrgetter(n)) for n in ("microsecond", "week", *_URL_FIELDS)},
    **{function: _lazy(function) for function in (reversed, pairwise, combinations, permutations)},
    range: _lazy(range, containers.to_range),
    enumerate: _lazy(enumerate, containers.enumerated),
    zip: _lazy(zip, containers.zipped),
    **{node: _comparison(function) for node, function in _COMPARISONS.items()},
    **{node: Operation(f, partial(numbers.bitwise, f)) for node, f in _BITWISE.items()},
    ast.Add: _arithmetic(
        operator.add, strings.concatenate, partial(times.arithmetic, operator.add)
    ),
    ast.Sub: _arithmetic(operator.sub, partial(times.arithmetic, operator.sub)),
    ast.Mult: _arithmetic(operator.mul),
    ast.Div: _arithmetic(operator.truediv),
    ast.FloorDiv: _arithmetic(operator.floordiv),
    ast.Mod: _arithmetic(operator.mod, partial(strings.fill, "%s")),
    ast.Pow: Operation(_bounded(operator.pow, 64)),
    ast.LShift: Operation(_bounded(operator.lshift, 256)),
    ast.RShift: Operation(operator.rshift),
    ast.USub: Operation(operator.neg, partial(numbers.signed, np.negative)),
    ast.UAdd: Operation(operator.pos, partial(numbers.signed, np.positive)),
    ast.Invert: Operation(operator.invert),
    ast.Is: Operation(operator.is_, partial(_against_none, operator.is_)),
    ast.In: Operation(lambda item, container: item in container, containers.contains),
    ast.Subscript: Operation(operator.getitem, containers.item),
    ast.Slice: Operation(lambda value, *bounds: value[slice(*bounds)], containers.sliced),
    ast.JoinedStr: Operation(lambda *parts: "".join(parts), strings.concatenate),
    "next(csv.reader([line]))": Operation(lambda line: next(csv.reader([line])), strings.csv_row),
    # For an assignment to `count` targets, beside one with a star if it `has_star`.
    ast.Starred: Operation(_unpacked, _unpack),
}
