"""Types for JSON values that never conflict, for a job that only converts JSON to a table.

These functions stand in for those of `inference`, `schemas` and `casting`. Where those would
refuse a field, it holds JSON text instead:

    {"id": 1, "tags": ["a"]}          id: json, tags: list<json>
    {"id": "x", "tags": [2]}          `1`, [`"a"`]  and  `"x"`, [`2`]

A value may have been in an Arrow array before its field became text, and that keeps neither the
order of an object's fields nor which are null. So all text has sorted fields and no null ones, and
does not depend on how rows were shared among batches and tasks.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from howdah_engine.formats.arrow import casting, inference, schemas
from howdah_engine.formats.arrow.casting import items_of, list_of, struct_of

JSON = pa.json_()
MAX_DEPTH = 40  # Arrow refuses types that are nested much deeper.
_EXACT = 2**53  # A double holds every whole number up to this.
_LONG = pa.decimal128(19)  # It marks an int64 that must not become a double.
_WHOLE = [pa.int64(), _LONG, pa.decimal128(schemas.MAX_DIGITS)]


def array_of(rows: Sequence[dict[str, Any]], hint: pa.DataType) -> pa.Array:
    if _holds_json(hint):  # The rows join a table that has such text already.
        return _built(rows, widen(_row_type(rows), hint))
    try:
        array = inference.array_of(rows, hint)
    except (schemas.Misfit, RecursionError):
        return _built(rows, _row_type(rows))
    return conform(array, _needed(array, 0))


def widen(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """The type for the rows of both."""
    if not (types.is_struct(first) and types.is_struct(second)) or first == second:
        return schemas.widen(first, second)
    fields = {field.name: field.type for field in first}
    for field in second:
        fields[field.name] = _wider(fields.get(field.name, pa.null()), field.type)
    schemas.check_column_count(len(fields))
    return pa.struct(fields)


def conform(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind or array.null_count == len(array) or not _holds_json(kind):
        return casting.conform(array, kind)
    if kind == JSON:
        return _built([_parsed(value, array.type) for value in array.to_pylist()], JSON)
    if types.is_list(kind):
        counts, items = items_of(array)
        return list_of(counts, conform(items, kind.value_type), array.is_null(), kind)
    given = {}  # Objects that were all empty are stored as a map.
    if types.is_struct(array.type):
        given = dict(zip(array.type.names, array.flatten(), strict=True))
    columns = [conform(given.get(field.name, pa.nulls(len(array))), field.type) for field in kind]
    return struct_of(columns, list(kind), array.is_null())


def unmarked(kind: pa.DataType) -> pa.DataType:
    """The type to write."""
    return schemas.with_leaves(kind, lambda leaf: pa.int64() if leaf == _LONG else leaf)


def _holds_json(kind: pa.DataType) -> bool:
    return str(JSON) in str(kind)


def _wider(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if JSON in (first, second):
        return JSON
    if first in _WHOLE and second in _WHOLE:
        return max(first, second, key=_WHOLE.index)
    if types.is_list(first) and types.is_list(second):
        return pa.list_(_wider(first.value_type, second.value_type))
    with suppress(TypeError, ValueError):
        return widen(first, second)
    return JSON


def _needed(array: pa.Array, depth: int) -> pa.DataType:
    """What `_type_of` would give for the array's values."""
    kind = array.type
    if types.is_nested(kind) and depth >= MAX_DEPTH:
        return JSON
    if types.is_struct(kind):
        fields = zip(kind, array.flatten(), strict=True)
        return pa.struct(field.with_type(_needed(each, depth + 1)) for field, each in fields)
    if types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_needed(array.flatten(), depth + 1)))
    if kind == pa.int64():
        return _whole_type([end or 0 for end in pc.min_max(array).as_py().values()])
    return kind


def _row_type(rows: Sequence[Any], depth: int = 0) -> pa.DataType:
    columns = inference.to_columns(rows)
    return pa.struct({name: _type_of(column, depth + 1) for name, column in columns.items()})


def _type_of(column: Sequence[Any], depth: int) -> pa.DataType:
    values = [value for value in column if value is not None]
    kinds = set(map(type, values))
    if kinds.isdisjoint({dict, list}):
        whole = _whole_type([value for value in values if type(value) is int] or [0])
        own = (whole if kind is int else inference.SIMPLE_TYPES[kind] for kind in kinds)
        return reduce(_wider, own, pa.null())
    if len(kinds) > 1 or depth >= MAX_DEPTH:
        return JSON
    if kinds == {list}:
        return pa.list_(_type_of(list(chain.from_iterable(values)), depth + 1))
    has_room = len(set[str]().union(*values)) <= schemas.MAX_COLUMNS
    return _row_type(values, depth) if has_room else JSON


def _whole_type(numbers: list[int]) -> pa.DataType:
    low, high = min(numbers), max(numbers)
    limits = zip(_WHOLE, (_EXACT, 2**63, 10**schemas.MAX_DIGITS - 1), strict=True)
    return next((kind for kind, limit in limits if -limit <= low and high < limit), JSON)


def _built(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if kind == JSON:
        texts = [None if each is None else _text(each) for each in values]
        return pa.ExtensionArray.from_storage(JSON, pa.array(texts, pa.string()))
    is_null = pa.array([value is None for value in values], pa.bool_())
    if types.is_struct(kind):
        rows = [value or {} for value in values]
        columns = [_built([row.get(field.name) for row in rows], field.type) for field in kind]
        return struct_of(columns, list(kind), is_null)
    if types.is_list(kind):
        counts = np.array([len(value or ()) for value in values], np.int64)
        items = _built(list(chain.from_iterable(filter(None, values))), kind.value_type)
        return list_of(counts, items, is_null, kind)
    return casting.conform(inference.array_of(values, kind), kind)


def _parsed(value: Any, kind: pa.DataType) -> Any:
    """The JSON value that a value of an array stands for."""
    if value is None:
        return None
    if kind == JSON:
        return json.loads(value)
    if types.is_map(kind):
        return dict(value)
    if types.is_struct(kind):
        return {field.name: _parsed(value[field.name], field.type) for field in kind}
    if types.is_list(kind):
        return [_parsed(item, kind.value_type) for item in value]
    return int(value) if isinstance(value, Decimal) else value


def _text(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def _plain(value: Any) -> Any:
    if type(value) is dict:
        return {name: _plain(field) for name, field in value.items() if field is not None}
    if type(value) is list:
        return list(map(_plain, value))
    is_whole = type(value) is float and value.is_integer() and abs(value) <= _EXACT
    return int(value) if is_whole else value
