"""Merges Arrow types, so that rows which were met apart can lie in one table.

A *needed* type says no more than its values show: `null` where all were None, and a field for each
place of a tuple. Needed types merge in any grouping to the same result, so it does not matter how
rows are shared among batches and tasks. `settle` then makes the type that is written.

    one task's rows     {"n": 1, "tags": []}          n: int64,  tags: list<null>
    another's           {"n": 2.5, "at": ("a", 1)}    n: double, at: tuple<string, int64>
    `widen` of both     n: double, tags: list<null>, at: tuple<string, int64>
    `settle` of that    n: double, tags: list<null>, at: struct<_1: string, _2: int64>
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce

import pyarrow as pa
from pyarrow import types

# Dicts whose keys are data, such as words, would otherwise take memory for each key in each row.
MAX_COLUMNS = 10_000
MAX_DIGITS = 38  # Spark and DuckDB read no longer decimals.
_MAX_WIDE_DIGITS = 76
_INTEGER_DIGITS = 20
_UNITS = ("s", "ms", "us", "ns")
_PLACE = "\uffff"  # Starts the names of a tuple's fields. Unicode keeps it out of all text.
_FAMILIES = {
    "integer": (types.is_integer,),
    "float": (types.is_floating,),
    "decimal": (types.is_decimal,),
    "text": (types.is_string, types.is_large_string, types.is_string_view),
    "bytes": (
        types.is_binary,
        types.is_large_binary,
        types.is_binary_view,
        types.is_fixed_size_binary,
    ),
    "date": (types.is_date,),
    "time": (types.is_time,),
    "duration": (types.is_duration,),
    "map": (types.is_map,),
    "list": (
        types.is_list,
        types.is_large_list,
        types.is_fixed_size_list,
        types.is_list_view,
        types.is_large_list_view,
    ),
}


class Misfit(ValueError):
    """Values, or types, that one column cannot hold."""

    def __init__(self, path: tuple[str, ...], reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"in the column {', field '.join(map(repr, self.path))}, {self.reason}"


@contextmanager
def in_field(name: str) -> Iterator[None]:
    """Adds a field's name to an error about its values."""
    name = name.replace(_PLACE, "_")
    try:
        yield
    except UnicodeEncodeError:
        raise
    except Misfit as error:
        raise Misfit((name, *error.path), error.reason) from None
    except (ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError) as error:
        raise Misfit((name,), str(error).rstrip(".")) from None


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"it makes over {MAX_COLUMNS:,} columns or fields, which is the limit")


def family(kind: pa.DataType) -> str:
    """Types of one family hold the same kind of value, and differ in size or precision."""
    if types.is_timestamp(kind):
        return "zoned timestamp" if kind.tz else "timestamp"
    if types.is_struct(kind):
        return "tuple" if kind.num_fields and kind.field(0).name.startswith(_PLACE) else "struct"
    found = (name for name, tests in _FAMILIES.items() if any(test(kind) for test in tests))
    return next(found, None) or str(kind)


def tuple_names(count: int, prefix: str = _PLACE) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def storage_type(kind: pa.DataType) -> pa.DataType:
    """The type that a dictionary or an extension type keeps its values in."""
    if isinstance(kind, pa.BaseExtensionType):
        return storage_type(kind.storage_type)
    return storage_type(kind.value_type) if types.is_dictionary(kind) else kind


def field_in(kind: pa.DataType, name: str) -> "pa.Field | None":
    index = kind.get_field_index(name) if types.is_struct(kind) else -1
    return kind.field(index) if index >= 0 else None


def list_like(kind: pa.DataType, item: pa.Field) -> pa.DataType:
    """The same sort of list as `kind`, with other items."""
    if types.is_fixed_size_list(kind):
        return pa.list_(item, kind.list_size)
    makers = (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    return next(made for make in makers if (made := make(item)).id == kind.id)


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The same structs and lists, around other types."""
    if types.is_struct(kind):
        return pa.struct(field.with_type(with_leaves(field.type, change)) for field in kind)
    if family(kind) == "list":
        return list_like(kind, kind.value_field.with_type(with_leaves(kind.value_type, change)))
    return change(kind)


def type_text(kind: pa.DataType) -> str:
    return str(kind).replace(_PLACE, "_")


def widen(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """The type for the values of both. Raises if they are of different kinds.

    Where no type holds all values of both, as with int64 and double, this gives the likeliest, and
    `conform` refuses a value that would change in it.
    """
    if first == second or types.is_null(second):
        return first
    if types.is_null(first):
        return second
    if types.is_dictionary(first) and types.is_dictionary(second):
        return pa.dictionary(pa.int32(), widen(first.value_type, second.value_type))
    if (storage_type(first), storage_type(second)) != (first, second):
        return widen(storage_type(first), storage_type(second))
    if (wide := (_widen_nested if types.is_nested(first) else _widen_flat)(first, second)) is None:
        raise TypeError(f"it mixes {type_text(first)} with {type_text(second)}")
    return wide


def settle(needed: pa.DataType, known: pa.DataType) -> pa.DataType:
    """The type to write. `known`, such as the input's, supplies what the values do not show."""
    if types.is_dictionary(known) and needed in (pa.null(), known.value_type):
        return pa.dictionary(pa.int32(), known.value_type)
    if types.is_null(needed):
        return known
    kind = family(needed)
    if kind == "tuple":
        items = [field.type for field in needed if field.type != pa.null()]
        is_even = all(item == items[0] for item in items)
        return settle((_as_list if is_even else _as_struct)(needed), pa.null())
    if kind == "struct":
        if not needed.num_fields:  # Parquet has no empty struct, and an empty map reads as {} too.
            return pa.map_(pa.string(), pa.string())
        return pa.struct(_settled(field, field_in(known, field.name)) for field in needed)
    is_alike = family(known) == kind
    if kind == "list":
        item = _settled(needed.value_field, known.value_field if is_alike else None)
        return list_like(needed, item)
    if kind == "map":
        item = _settled(needed.item_field, known.item_field if is_alike else None)
        return pa.map_(_settled(needed.key_field, None), item, needed.keys_sorted)
    return needed


def _settled(needed: pa.Field, known: "pa.Field | None") -> pa.Field:
    return needed.with_type(settle(needed.type, pa.null() if known is None else known.type))


def widen_fields(first: pa.Field, second: pa.Field) -> pa.Field:
    wide = widen(first.type, second.type)
    return first.with_nullable(first.nullable or second.nullable).with_type(wide)


def _as_list(kind: pa.DataType) -> pa.DataType:
    if family(kind) == "list":
        return kind
    return pa.list_(reduce(widen, (field.type for field in kind)))


def _as_struct(kind: pa.DataType) -> pa.DataType:
    return pa.struct(field.with_name(field.name.replace(_PLACE, "_")) for field in kind)


def _widen_nested(first: pa.DataType, second: pa.DataType) -> "pa.DataType | None":
    families = {family(first), family(second)}
    if families == {"struct"} or (families == {"tuple"} and len(first) == len(second)):
        return _widen_structs(first, second)
    if families <= {"list", "tuple"}:
        first, second = _as_list(first), _as_list(second)
        item = widen_fields(first.value_field, second.value_field)
        is_alike = list_like(first, item) == list_like(second, item)
        return list_like(first, item) if is_alike else pa.list_(item)
    if families == {"struct", "tuple"}:
        first, second = _as_struct(first), _as_struct(second)
        return _widen_structs(first, second) if first.names == second.names else None
    if families == {"map"}:
        key = widen_fields(first.key_field, second.key_field)
        return pa.map_(key, widen_fields(first.item_field, second.item_field))
    if families == {"map", "struct"} and pa.struct([]) in (first, second):
        return first if types.is_map(first) else second
    return None


def _widen_structs(first: Iterable[pa.Field], second: Iterable[pa.Field]) -> pa.DataType:
    """Fields keep the order in which they first appear."""
    firsts, seconds = ({field.name: field for field in each} for each in (first, second))
    check_column_count(len(names := firsts | seconds))
    fields = []
    for name, field in names.items():
        with in_field(name):
            is_shared = name in firsts and name in seconds
            fields.append(
                widen_fields(firsts[name], field) if is_shared else field.with_nullable(True)
            )
    return pa.struct(fields)


def _widen_flat(first: pa.DataType, second: pa.DataType) -> "pa.DataType | None":
    both = first, second
    families = set(map(family, both))
    if families == {"integer", "float"}:
        return pa.float64()
    if families in ({"decimal"}, {"integer", "decimal"}):
        return _widen_decimals(
            [each if types.is_decimal(each) else pa.decimal128(_INTEGER_DIGITS) for each in both]
        )
    if len(families) > 1:
        return None
    match families.pop():
        case "integer" if types.is_signed_integer(first) != types.is_signed_integer(second):
            bits = max(each.bit_width << types.is_unsigned_integer(each) for each in both)
            return pa.type_for_alias(f"int{min(bits, 64)}")
        case "integer" | "float":
            return max(both, key=lambda each: each.bit_width)
        case "zoned timestamp" if first.tz != second.tz:
            return pa.timestamp(max(first.unit, second.unit, key=_UNITS.index), "UTC")
        case "timestamp" | "zoned timestamp" | "time" | "duration":
            return max(both, key=lambda each: _UNITS.index(each.unit))
        case kind:
            return {"text": pa.string(), "bytes": pa.binary(), "date": pa.date32()}.get(kind)


def _widen_decimals(kinds: list[pa.DataType]) -> pa.DataType:
    scale = max(kind.scale for kind in kinds)
    digits = scale + max(kind.precision - kind.scale for kind in kinds)
    if any(kind.precision > MAX_DIGITS for kind in kinds):
        return pa.decimal256(min(digits, _MAX_WIDE_DIGITS), scale)
    return pa.decimal128(min(digits, MAX_DIGITS), scale)
