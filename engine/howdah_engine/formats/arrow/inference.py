"""Python values as Arrow arrays, exactly.

Arrow's own conversion changes data without a word: it drops the time of a `datetime` that follows
a `date`, cuts 1.5 to fit an integer type, and leaves out fields that a struct lacks. So it is given
only values of one simple type at a time, and the arrays are put together here. The only changes
are an `int` among floats or decimals, and a field that is absent, which becomes null.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain, repeat
from operator import attrgetter, is_
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from howdah_engine.formats.arrow.casting import conform, list_of, rows_at, struct_of
from howdah_engine.formats.arrow.nano_time import NanoTime
from howdah_engine.formats.arrow.schemas import (
    MAX_DIGITS,
    check_column_count,
    family,
    field_in,
    in_field,
    list_like,
    settle,
    storage_type,
    tuple_names,
    widen,
)
from howdah_engine.kernels.arrays import Numbers

# One type for most decimals, so that parts agree whichever digits each happens to meet.
DECIMAL = pa.decimal128(MAX_DIGITS, 18)
SIMPLE_TYPES = {
    NoneType: pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    bytearray: pa.binary(),
    memoryview: pa.binary(),
    Decimal: DECIMAL,
    datetime: pa.timestamp("us"),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
    UUID: pa.uuid(),
}
NO_HINT = pa.null()


def to_columns(rows: Sequence[dict[Any, Any]]) -> dict[Any, list[Any]]:
    """Every field of any row, in the order in which they first appear."""
    return {name: list(map(dict.get, rows, repeat(name))) for name in _names_in(rows)}


def to_array(values: list[Any]) -> pa.Array:
    array = array_of(values)
    return conform(array, settle(array.type, NO_HINT))


def array_of(values: Sequence[Any], hint: pa.DataType = NO_HINT) -> pa.Array:
    """The values in the type that they need, which is `hint` as far as that holds them unchanged.

    A struct's hint is passed down until a field has one of its names, so that a row's types are
    found again when the row lies within another.
    """
    kinds = set(map(type, values)) - {NoneType}
    if len(kinds) > 1:
        return _mixed(values, type, hint)
    if not kinds:
        return pa.nulls(len(values))
    array = _of_one_class(values, kinds.pop(), storage_type(hint))
    if isinstance(hint, pa.BaseExtensionType) and array.type == hint.storage_type:
        return conform(array, hint)
    return array


def from_numpy(numbers: Numbers) -> pa.Array:
    """A copy, in the same type. Each further dimension is a list of fixed size."""
    if numbers.ndim > 1:
        rows, size = numbers.shape[:2]
        items = from_numpy(numbers.reshape(rows * size, *numbers.shape[2:]))
        lists = pa.list_(items.type, size or -1)
        return list_of(np.full(rows, size), items, pa.repeat(False, rows), lists)
    kind = numbers.dtype
    if kind.kind not in "biufmM":
        return array_of(numbers.tolist())
    if kind.kind in "mM" and (unit := np.datetime_data(kind)[0]) in "YMWDhm":
        is_date = kind.kind == "M" and unit in "YMWD"
        kind = np.dtype(f"{kind.kind}8[{'D' if is_date else 's'}]")
    return pa.array(numbers.astype(kind.newbyteorder("="), casting="safe"))


def _names_in(rows: Sequence[dict[Any, Any]]) -> dict[Any, None]:
    # A union is much the quicker, and the first row mostly has every field.
    is_first_whole = bool(rows) and len(rows[0]) == len(set[Any]().union(*rows))
    names = dict.fromkeys(rows[0] if is_first_whole else chain.from_iterable(rows))
    check_column_count(len(names))
    return names


def _mixed(values: Sequence[Any], label: Callable[[Any], Hashable], hint: pa.DataType) -> pa.Array:
    """Converts the values of each label apart, and puts them back in order."""
    groups: dict[Hashable, list[int]] = {}
    for row, value in enumerate(values):
        groups.setdefault(None if value is None else (label(value),), []).append(row)
    parts = [array_of([values[row] for row in rows], hint) for rows in groups.values()]
    kind = reduce(widen, (part.type for part in parts))
    order = np.concatenate(list(groups.values())).argsort()
    return rows_at(pa.concat_arrays([conform(part, kind) for part in parts]), order)


def _of_one_class(values: Sequence[Any], kind: type, hint: pa.DataType) -> pa.Array:
    if issubclass(kind, dict):
        return _dicts(values, hint)
    if issubclass(kind, list | tuple):
        return _sequences(values, issubclass(kind, tuple), hint)
    if issubclass(kind, Decimal):
        return _decimals(values, hint)
    if simple := next((base for base in kind.__mro__ if base in SIMPLE_TYPES), None):
        return _simple(values, kind, SIMPLE_TYPES[simple], hint)
    if issubclass(kind, np.ndarray | np.datetime64 | np.timedelta64):
        return _numpy(values, kind, hint)
    if issubclass(kind, np.number | np.bool_) and np.dtype(kind).char not in "gG":
        return array_of([None if value is None else value.item() for value in values], hint)
    raise TypeError(f"Arrow has no type for a {kind.__name__}")


def _simple(values: Sequence[Any], kind: type, own: pa.DataType, hint: pa.DataType) -> pa.Array:
    if issubclass(kind, datetime | time):
        zoned = {value.tzinfo is not None for value in values if value is not None}
        if True in zoned and issubclass(kind, time):
            raise TypeError("Arrow's time of day cannot hold a zone")
        if len(zoned) > 1:
            raise TypeError("it mixes times that have a zone with times that have none")
        own = pa.timestamp("us", "UTC") if True in zoned else own
    # The classes of pandas are finer than those of Python, which they extend.
    if issubclass(kind, datetime) and any(getattr(each, "nanosecond", 0) for each in values):
        own = pa.timestamp("ns", own.tz)
    if issubclass(kind, timedelta) and any(getattr(each, "nanoseconds", 0) for each in values):
        own = pa.duration("ns")
    try:
        array = pa.array(values, own)
    except OverflowError:
        if not (types.is_uint64(hint) or types.is_decimal(hint)):
            raise ValueError("it has a whole number that is too large for int64") from None
        return pa.array(values, hint)
    if kind is NanoTime:
        beyond = pa.array([each and each.nanosecond for each in values], pa.duration("ns"))
        array = pc.add(array, beyond)
    return _as_hinted(array, hint)


def _as_hinted(array: pa.Array, hint: pa.DataType) -> pa.Array:
    if array.type == hint or family(array.type) != family(hint):
        return array
    if types.is_timestamp(hint) and hint.unit == "ns" != array.type.unit:
        hint = pa.timestamp("us", hint.tz)  # Nanoseconds would leave no room for a year 9999.
    with suppress(ValueError):
        hinted = conform(array, hint)
        if not types.is_floating(hint) or _bits(hinted.cast(array.type)).equals(_bits(array)):
            return hinted
    return conform(array, widen(hint, array.type))


def _bits(floats: pa.Array) -> pa.Array:
    """The floats' bits as integers, which are equal even where both floats are NaN."""
    return floats.view(pa.type_for_alias(f"int{floats.type.bit_width}"))


def _decimals(values: Sequence[Any], hint: pa.DataType) -> pa.Array:
    is_hinted = types.is_decimal(hint)
    with suppress(pa.ArrowInvalid):
        return pa.array(values, hint if is_hinted else DECIMAL)
    fractions = (f"{value:f}".partition(".")[2] for value in values if value is not None)
    places = max(DECIMAL.scale, *(len(fraction.rstrip("0")) for fraction in fractions))
    kind = pa.decimal128(MAX_DIGITS, min(places, MAX_DIGITS))
    kind = widen(hint, kind) if is_hinted else kind
    try:
        return pa.array(values, kind)
    except (pa.ArrowInvalid, TypeError):
        raise ValueError(
            f"it has a Decimal that {hint if is_hinted else kind} cannot hold"
        ) from None


def _filled(values: Sequence[Any], empty: Any) -> tuple[Sequence[Any], pa.Array]:
    """The values with `empty` in place of None, and where that is."""
    if not any(map(is_, values, repeat(None))):
        return values, pa.repeat(False, len(values))
    is_null = pa.array([value is None for value in values], pa.bool_())
    return [empty if value is None else value for value in values], is_null


def _field(name: str, array: pa.Array, hint: "pa.Field | None", absent_rows: int = 0) -> pa.Field:
    is_required = hint is not None and not hint.nullable and array.null_count <= absent_rows
    return pa.field(name, array.type, nullable=not is_required or types.is_null(array.type))


def _counts(rows: Sequence[Any]) -> Numbers:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def _dicts(values: Sequence[Any], hint: pa.DataType) -> pa.Array:
    rows, is_null = _filled(values, {})
    if types.is_map(hint):
        with suppress(TypeError):  # Values of several kinds are a record's fields after all.
            return _map(rows, is_null, hint)
    columns = to_columns(rows)
    if not all(isinstance(name, str) for name in columns):
        raise TypeError("it has a dict whose keys are not all strings")
    hints = [field_in(hint, name) for name in columns]
    return _struct(columns, hints, is_null, hint if types.is_struct(hint) else NO_HINT)


def _struct(
    columns: dict[str, Any], hints: Sequence[Any], is_null: pa.Array, passed_down: pa.DataType
) -> pa.Array:
    arrays, fields = [], []
    for (name, column), own in zip(columns.items(), hints, strict=True):
        with in_field(name):
            arrays.append(array_of(column, passed_down if own is None else own.type))
        fields.append(_field(name, arrays[-1], own, is_null.true_count))
    return struct_of(arrays, fields, is_null)


def _map(rows: Sequence[Any], is_null: pa.Array, hint: pa.DataType) -> pa.Array:
    keys = array_of(list(chain.from_iterable(rows)), hint.key_type)
    items = array_of(list(chain.from_iterable(map(dict.values, rows))), hint.item_type)
    if keys.null_count:
        raise ValueError("a map cannot have the key None")
    keys = keys if len(keys) else pa.nulls(0, hint.key_type)
    kind = pa.map_(keys.type, _field("value", items, hint.item_field))
    entries = pa.StructArray.from_arrays([keys, items], ["key", "value"])
    return list_of(_counts(rows), entries, is_null, kind)


def _sequences(values: Sequence[Any], are_tuples: bool, hint: pa.DataType) -> pa.Array:
    widths = {len(value) for value in values if value is not None} if are_tuples else set()
    if len(widths) == 1 and (width := widths.pop()) and family(hint) != "list":
        rows, is_null = _filled(values, (None,) * width)
        columns = dict(zip(tuple_names(width), zip(*rows, strict=True), strict=True))
        is_alike = types.is_struct(hint) and len(hint) == width
        hints = [field.with_nullable(True) for field in hint] if is_alike else [None] * width
        return _struct(columns, hints, is_null, hint if types.is_struct(hint) else NO_HINT)
    rows, is_null = _filled(values, ())
    item_hint = hint.field(0).type if family(hint) in ("list", "map") else hint
    return _list(rows, array_of(list(chain.from_iterable(rows)), item_hint), is_null, hint)


def _list(rows: Sequence[Any], items: pa.Array, is_null: pa.Array, hint: pa.DataType) -> pa.Array:
    counts, kind = _counts(rows), pa.list_(items.type)
    if family(hint) == "list":
        item = _field(hint.value_field.name, items, hint.value_field)
        is_ragged = types.is_fixed_size_list(hint) and (
            np.count_nonzero(counts == hint.list_size) < len(rows) - is_null.true_count
        )
        kind = pa.list_(item) if is_ragged else list_like(hint, item)
    return list_of(counts, items, is_null, kind)


def _numpy(values: Sequence[Any], kind: type, hint: pa.DataType) -> pa.Array:
    """Convert NumPy's arrays and times, which keep their own types."""
    label = attrgetter("dtype", "ndim")
    labels = {label(value) for value in values if value is not None}
    if len(labels) > 1:
        return _mixed(values, label, hint)
    [(dtype, dimensions)] = labels
    if issubclass(kind, np.generic):
        return _as_hinted(from_numpy(np.array(values, dtype)), hint)
    if kind is np.ndarray and dimensions == 1 and dtype.kind in "biufmM":
        rows, is_null = _filled(values, np.empty(0, dtype))
        return _list(rows, from_numpy(np.concatenate(rows)), is_null, hint)
    return array_of([None if value is None else _opened(value) for value in values], hint)


def _opened(array: Numbers) -> Any:
    if type(array) is not np.ndarray:  # A masked array gives None for what it hides.
        return array.tolist()
    return list(array) if array.ndim else array[()]  # `tolist` would make nanoseconds an int.
