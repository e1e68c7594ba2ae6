"""Gives an Arrow array another type, or raises if a value would change.

Arrow's own `cast` reads a number as a time and a bool as a number, drops fields, and lets some
decimals overflow. The one change that is allowed here is the rounding of a float to a shorter one.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from howdah_engine.formats.arrow.schemas import (
    family,
    field_in,
    in_field,
    storage_type,
    tuple_names,
    type_text,
)
from howdah_engine.kernels.arrays import Numbers, starts_from, take, to_arrow

_NUMBERS = ("integer", "float", "decimal")


def conform(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    if array.null_count == len(array):
        nulls = pa.nulls(len(array), kind)
        return _struct(nulls, {}, kind) if types.is_struct(kind) else nulls
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, conform(array, kind.storage_type))
    if types.is_dictionary(kind):
        if types.is_dictionary(array.type) and array.type.value_type == kind.value_type:
            return array.cast(kind)
        return conform(array, kind.value_type).dictionary_encode().cast(kind)
    if (unwrapped := unwrap(array)) is not array:
        return conform(unwrapped, kind)
    have, want = family(array.type), family(kind)
    if want in ("struct", "tuple") and (fields := _fields(array, kind)) is not None:
        return _struct(array, fields, kind)
    if want == "list" and have in ("list", "tuple"):
        counts, items = items_of(array) if have == "list" else _spread(array, kind.value_field)
        return list_of(counts, _fitted(items, kind.value_field), array.is_null(), kind)
    if want == "map" and have in ("map", "list", "struct"):
        return _map(array, kind)
    if have in _NUMBERS and want in _NUMBERS and {have, want} != {"float", "decimal"}:
        return _number(array, kind)
    if have == want:
        return array.cast(kind)
    raise TypeError(f"{type_text(kind)} cannot hold a value of the type {type_text(array.type)}")


def unwrap(array: pa.Array) -> pa.Array:
    """The values of a dictionary array, the storage of an extension array, or else `array`."""
    if isinstance(array, pa.ExtensionArray):
        return unwrap(array.storage)
    return unwrap(array.dictionary_decode()) if types.is_dictionary(array.type) else array


def leaves(array: pa.Array, type_name: str, path: str = "") -> Iterator[tuple[str, pa.Array]]:
    """The values of each field, at any depth, whose type starts with `type_name`, by its path."""
    if type_name not in str(storage_type(array.type)):
        return
    array = unwrap(array)
    if types.is_struct(array.type):
        for name, field in zip(array.type.names, array.flatten(), strict=True):
            yield from leaves(field, type_name, field_path(path, name))
    elif family(array.type) in ("list", "map"):
        yield from leaves(items_of(array)[1], type_name, path)
    elif str(array.type).startswith(type_name):
        yield path, array


def field_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def numbers_of(array: pa.Array) -> Numbers:
    """An array of integers or bools as int64, with 0 for null."""
    array = array.cast(pa.int64())
    return np.from_dlpack(array.fill_null(0) if array.null_count else array)


def rows_at(array: pa.Array, rows: Numbers) -> pa.Array:
    try:
        return take(array, rows)
    except pa.ArrowNotImplementedError:  # Arrow has no `take` for views of strings.
        return pa.concat_arrays([array[:0], *(array.slice(row, 1) for row in rows.tolist())])


def items_of(array: pa.Array) -> tuple[Numbers, pa.Array]:
    """How many items each row of a list or a map has, and all items in order."""
    if types.is_map(array.type):
        kind, own = pa.list_(array.type.field(0)), array.buffers()[:2]
        array = pa.Array.from_buffers(kind, len(array), own, -1, array.offset, [array.values])
    return numbers_of(pc.list_value_length(array)), array.flatten()


def list_of(counts: Numbers, items: pa.Array, is_null: pa.Array, kind: pa.DataType) -> pa.Array:
    """A list or map array, whose rows take `counts` of the `items` in turn."""
    offsets = to_arrow(starts_from(counts))
    mask = is_null if is_null.true_count else None
    if types.is_map(kind):
        return pa.MapArray.from_arrays(offsets, *items.flatten(), type=kind, mask=mask)
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        views = pa.ListViewArray if types.is_list_view(kind) else pa.LargeListViewArray
        return views.from_arrays(offsets[:-1], to_arrow(counts), items, type=kind, mask=mask)
    if types.is_fixed_size_list(kind):
        if (counts != kind.list_size * (1 - numbers_of(is_null))).any():
            raise ValueError(f"{kind} cannot hold a list of another length")
        if mask is not None:  # A null row takes up room too, which any items can fill.
            places = starts_from(counts)[:-1, None] + np.arange(kind.list_size)
            items = rows_at(items, places.ravel() % max(1, len(items)))
        return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=mask)
    lists = pa.LargeListArray if types.is_large_list(kind) else pa.ListArray
    return lists.from_arrays(offsets, items, type=kind, mask=mask)


def struct_of(
    columns: Sequence[pa.Array], fields: Sequence[pa.Field], is_null: pa.Array
) -> pa.Array:
    mask = is_null if is_null.true_count else None
    if not fields:  # Arrow would take the length from the first field.
        return pa.array([None if null else {} for null in is_null.to_pylist()], pa.struct([]))
    filled = list(map(_filled_if_required, columns, fields))
    return pa.StructArray.from_arrays(filled, fields=fields, mask=mask)


def _filled_if_required(column: pa.Array, field: pa.Field) -> pa.Array:
    """Arrow 26 writes no null to a required Parquet field, not even within a null struct."""
    if field.nullable or not column.null_count:
        return column
    null_struct = pa.array([None], pa.struct([field.with_type(storage_type(field.type))]))
    blank = conform(null_struct.field(0), field.type)
    rows = np.where(numbers_of(column.is_valid()), np.arange(len(column)), len(column))
    return rows_at(pa.concat_arrays([column, blank]), rows)


def _fitted(array: pa.Array, field: pa.Field, absent_rows: int = 0) -> pa.Array:
    if not field.nullable and array.null_count > absent_rows:
        raise ValueError("its type does not allow None")
    return conform(array, field.type)


def _fields(array: pa.Array, kind: pa.DataType) -> dict[str, pa.Array] | None:
    """The columns that `array` has for the struct `kind`, by name."""
    have = family(array.type)
    if have == "struct":
        return dict(zip(array.type.names, array.flatten(), strict=True))
    if have == "tuple" and len(array.type) == len(kind):
        return dict(zip(kind.names, array.flatten(), strict=True))
    if have == "map" and not items_of(array)[0].any():  # This is how {} is written.
        return {}
    if have == "list" and kind.names == tuple_names(len(kind), "_"):  # So are some tuples.
        counts, items = items_of(array)
        if (counts == len(kind) * numbers_of(array.is_valid())).all():
            starts = np.minimum(starts_from(counts)[:-1], len(items) - len(kind))
            columns = [rows_at(items, starts + place) for place in range(len(kind))]
            return dict(zip(kind.names, columns, strict=True))
    return None


def _struct(array: pa.Array, given: dict[str, pa.Array], kind: pa.DataType) -> pa.Array:
    columns = []
    for name in given:
        if field_in(kind, name) is None:
            with in_field(name):
                raise ValueError("the schema has no such name")
    for field in kind:
        with in_field(field.name):
            column = given[field.name] if field.name in given else pa.nulls(len(array))
            columns.append(_fitted(column, field, array.null_count))
    return struct_of(columns, list(kind), array.is_null())


def _spread(array: pa.Array, item: pa.Field) -> tuple[Numbers, pa.Array]:
    """As `items_of`, for a struct whose fields become the items of its rows."""
    valid = numbers_of(array.is_valid())
    columns = [conform(column, item.type) for column in array.flatten()]
    places = np.flatnonzero(valid)[:, None] + len(array) * np.arange(len(columns))
    items = pa.concat_arrays([pa.nulls(0, item.type), *columns])
    return valid * len(columns), rows_at(items, places.ravel())


def _map(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if types.is_struct(array.type):
        counts, items = _spread(array, kind.item_field)
        keys = pa.array(array.type.names * (len(array) - array.null_count), pa.string())
        entries = pa.StructArray.from_arrays([keys, items], tuple_names(2))
    else:
        counts, entries = items_of(array)
    entry = pa.struct([kind.key_field.with_name("_1"), kind.item_field.with_name("_2")])
    if types.is_map(array.type):
        entries = pa.StructArray.from_arrays(entries.flatten(), tuple_names(2))
    entries = _fitted(entries, pa.field("entries", entry, nullable=False))
    return list_of(counts, entries, array.is_null(), kind)


def _number(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if types.is_decimal(kind):
        # Arrow checks the digits only between decimals of one width.
        own = (array.type.precision, array.type.scale) if types.is_decimal(array.type) else (20, 0)
        wide = array.cast(pa.decimal256(*own)).cast(pa.decimal256(kind.precision, kind.scale))
        return wide.cast(kind)
    cast = array.cast(kind)
    before, after = array, cast.cast(array.type, safe=False)
    if types.is_floating(array.type):
        before, after = before.cast(pa.float64()), after.cast(pa.float64())
        if types.is_floating(kind):
            before, after = pc.is_inf(before), pc.is_inf(after)
    if (changed := pc.not_equal(before, after)).true_count:
        raise ValueError(f"{kind} cannot hold {array.filter(changed)[0]}")
    return cast
