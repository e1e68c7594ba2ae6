"""The Arrow type of Python values, worked out exactly.

Arrow's own inference changes data without a word: it drops the time of a `datetime` that follows
a `date`, cuts 1.5 to fit an integer type, and leaves out fields that a struct lacks. Here the only
changes are an `int` among floats or decimals, and a field that is absent, which becomes null.
"""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain, repeat
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

# Dicts whose keys are data, such as words, would otherwise take memory for each key in each row.
MAX_COLUMNS = 10_000
# One type for all decimals, so that parts agree whichever digits each happens to meet.
DECIMAL = pa.decimal128(38, 18)
SIMPLE_TYPES = {
    NoneType: pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    bytearray: pa.binary(),
    Decimal: DECIMAL,
    datetime: pa.timestamp("us"),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}


def to_columns(rows: Sequence[dict[Any, Any]]) -> dict[Any, list[Any]]:
    """Every field of any row, in the order in which they first appear."""
    # A union is much the quicker, and the first row mostly has every field.
    is_first_whole = bool(rows) and len(rows[0]) == len(set[Any]().union(*rows))
    names = dict.fromkeys(rows[0] if is_first_whole else chain.from_iterable(rows))
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"it makes over {MAX_COLUMNS:,} columns or fields, which is the limit")
    return {name: list(map(dict.get, rows, repeat(name))) for name in names}


def to_array(values: list[Any]) -> pa.Array:
    return pa.array(values, type_of(values))


def type_of(values: Sequence[Any]) -> pa.DataType:
    kinds = set(map(type, values)) - {NoneType}
    if len(kinds) > 1:
        # In order of appearance, so that a message names the earlier type first.
        order = [kind for kind in dict.fromkeys(map(type, values)) if kind in kinds]
    else:
        order = list(kinds)
    return reduce(widen, (_type_of_kind(kind, values) for kind in order), pa.null())


def widen(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """The type that holds the values of both."""
    if first == second or second == pa.null():
        return first
    if first == pa.null():
        return second
    if pa.types.is_list(first) and pa.types.is_list(second):
        return pa.list_(widen(first.value_type, second.value_type))
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        fields = {field.name: field.type for field in first}
        for field in second:
            fields[field.name] = widen(fields.get(field.name, pa.null()), field.type)
        return pa.struct(fields)
    for narrow, wide in (first, second), (second, first):
        if narrow == pa.int64() and wide in (pa.float64(), DECIMAL):
            return wide
    raise TypeError(f"it mixes {first} with {second}")


def check_lossless(values: Sequence[Any], declared: pa.DataType) -> None:
    """Raise where Arrow would cut values to fit a type that was declared for them."""
    kinds = set(map(type, values)) - {NoneType}
    if pa.types.is_integer(declared):
        if kinds != {int} and any(
            isinstance(each, float | Decimal) and each % 1 for each in values
        ):
            raise ValueError(f"{declared} cannot hold a fraction")
    elif pa.types.is_date(declared):
        if any(issubclass(kind, datetime) for kind in kinds):
            raise ValueError(f"{declared} cannot hold a time of day")
    elif pa.types.is_timestamp(declared):
        if not declared.tz and any(getattr(each, "tzinfo", None) for each in values):
            raise ValueError(
                f"{declared} cannot hold a zone, as pyarrow.timestamp('us', 'UTC') can"
            )
    elif pa.types.is_nested(declared) and any(issubclass(kind, str | bytes) for kind in kinds):
        raise ValueError(f"{declared} cannot hold text")  # Arrow would list its characters.
    elif pa.types.is_struct(declared):
        for name, column in to_columns([each for each in values if isinstance(each, dict)]).items():
            if name not in declared.names:
                raise ValueError(f"{declared} has no field {name!r}")
            check_lossless(column, declared.field(name).type)
    elif pa.types.is_map(declared):
        items = [item for each in values if isinstance(each, dict) for item in each.values()]
        check_lossless(items, declared.item_type)
    elif pa.types.is_nested(declared):
        items = [item for each in values if isinstance(each, list | tuple) for item in each]
        check_lossless(items, declared.field(0).type)


def _type_of_kind(kind: type, values: Sequence[Any]) -> pa.DataType:
    if issubclass(kind, time) and any(type(each) is kind and each.tzinfo for each in values):
        raise TypeError("Arrow's time of day cannot hold a zone")
    if hasattr(kind, "nanosecond") and any(getattr(each, "nanosecond", 0) for each in values):
        raise TypeError("it has a time that is finer than a microsecond, or is NaT")
    if issubclass(kind, datetime):
        naive = {value.tzinfo is None for value in values if type(value) is kind}
        if len(naive) > 1:
            raise TypeError("it mixes times that have a zone with times that have none")
        return pa.timestamp("us", None if True in naive else "UTC")
    for base in kind.__mro__:
        if base in SIMPLE_TYPES:
            return SIMPLE_TYPES[base]
    own: list[Any] = [value for value in values if type(value) is kind]
    if issubclass(kind, dict):
        return _struct_of(own)
    if issubclass(kind, list | tuple):
        return _sequence_of(own)
    if issubclass(kind, np.ndarray | np.datetime64 | np.timedelta64):
        if own[0].dtype == "datetime64[D]":
            raise TypeError("Arrow takes NumPy's dates only as .tolist() gives them")
        return pa.array(own).type
    if issubclass(kind, np.generic):
        return type_of([value.item() for value in own])
    raise TypeError(f"Arrow has no type for a {kind.__name__}")


def _struct_of(rows: list[dict[Any, Any]]) -> pa.DataType:
    columns = to_columns(rows)
    if not all(isinstance(name, str) for name in columns):
        raise TypeError("it has a dict whose keys are not all strings")
    return pa.struct({name: type_of(column) for name, column in columns.items()})


def _sequence_of(rows: list[Any]) -> pa.DataType:
    """A list, or else for tuples whose fields differ in type a struct of `_1`, `_2` and so on."""
    if isinstance(rows[0], tuple) and len(set(map(len, rows))) == 1:
        types = list(map(type_of, zip(*rows, strict=True)))
        if len(set(types) - {pa.null()}) > 1:
            return pa.struct({f"_{number}": each for number, each in enumerate(types, 1)})
    return pa.list_(type_of(list(chain.from_iterable(rows))))
