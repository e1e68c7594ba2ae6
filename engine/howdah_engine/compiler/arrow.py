"""Values from and to Arrow: the arrays of an input, and the engine's own columns."""

from datetime import date, datetime
from itertools import chain

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.compiler.values import (
    CHANGEABLE,
    Array,
    Constant,
    Dicts,
    Lists,
    Mixed,
    Objects,
    Text,
    Tuples,
    Value,
    from_objects,
    merge,
    with_nans,
)
from howdah_engine.compiler.zoned import Zoned
from howdah_engine.formats.base import Column
from howdah_engine.kernels.arrays import holds_strings, to_arrow


def from_arrow(array: pa.Array) -> Value:
    """What `to_pylist` would give. Raises `ValueError` for what only that can convert."""
    kind, types = array.type, pa.types
    if array.null_count == len(array):
        return Constant(None, len(array))
    if array.null_count:
        is_null = array.is_null().to_numpy(zero_copy_only=False)
        nulls = np.flatnonzero(is_null), Constant(None, array.null_count)
        return merge(len(array), [(np.flatnonzero(~is_null), from_arrow(array.drop_null())), nulls])
    if types.is_nested(kind) and "[ns" in str(kind):  # A record has these as pandas's times.
        raise ValueError(kind)
    if types.is_dictionary(kind):
        return from_arrow(array.dictionary).take(array.indices.to_numpy())
    if holds_strings(array):
        text = Text.of(array if kind == pa.string() else array.cast(pa.string()))
        array.validate(full=text.data.max(initial=0) > 127)  # Parquet may hold bad UTF-8.
        return text
    if types.is_boolean(kind):
        return Array(array.to_numpy(zero_copy_only=False))
    if types.is_integer(kind):
        return Array(array.cast(pa.int64()).to_numpy())
    if types.is_float32(kind) or types.is_float64(kind):
        return with_nans(array.cast(pa.float64()).to_numpy())
    if types.is_date32(kind) or (types.is_timestamp(kind) and kind.tz in (None, "UTC")):
        is_date = types.is_date32(kind)
        array = array if is_date else array.cast(pa.timestamp("us", kind.tz))
        times = array.to_numpy(zero_copy_only=False)
        python, numbers = date if is_date else datetime, times.view(np.int64)
        least, most = np.array([python.min, python.max], times.dtype).view(np.int64)
        if least <= numbers.min() and numbers.max() <= most:
            zone = None if is_date else array[0].as_py().tzinfo
            return Array(times) if zone is None else Zoned(Array(times), zone)
    elif types.is_list(kind) or types.is_large_list(kind):
        sizes = np.diff(array.offsets.to_numpy()).astype(np.intp)
        return Lists.of(from_arrow(array.flatten()), sizes)
    elif types.is_struct(kind) and 0 < len(set(kind.names)) == len(kind.names):
        fields = dict(zip(kind.names, map(from_arrow, array.flatten()), strict=True))
        return Dicts(tuple(fields), fields.__getitem__, len(array))
    raise ValueError(kind)


def from_column(column: pa.Array) -> Value:
    """The values of one of the engine's columns (see `columnar/columns.py`)."""
    if pa.types.is_union(column.type):
        codes, variants = columns.variants_of(column)
        parts = [(np.flatnonzero(codes == c), from_column(part)) for c, part in variants.items()]
        return merge(len(column), parts)
    if columns.holds_tuples(column.type):
        return Tuples(list(map(from_column, columns.fields_of(column))))
    if column.type == pa.string():
        return Text.of(column)
    if columns.is_plain(column) and column.type != pa.binary():
        return from_arrow(column)
    return from_objects(columns.values_of(column))


def to_column(value: Value) -> Column:
    """One or more lanes as a `PairSink` takes them: as the engine's column, or else as a list."""
    column = _column(value, 0)
    return value.objects() if column is None else column


def holds_objects(value: Value) -> bool:
    """Whether the value may hold objects of any other than the plainest types."""
    match value:
        case Tuples(parts) | Mixed(parts):
            return any(map(holds_objects, parts))
        case Dicts(names, field):
            return any(map(holds_objects, map(field, names)))
        case Lists(items):
            return holds_objects(items)
        case Objects(items):
            return not set(map(type, items)) <= columns.PLAIN
        case Constant(tuple(items)) if value.kind is tuple:
            return not set(map(type, items)) <= columns.PLAIN
    return isinstance(value, Constant) and value.kind not in columns.PLAIN


def may_share(value: Value) -> bool:
    """Whether a lane may hold two lists, sets or dicts. Columns forget if those are one object."""
    return _changeables(value) > 1


def _changeables(value: Value) -> int:
    """How many a lane may hold side by side, where 2 stands for any more."""
    match value:
        case Mixed(variants):
            return max(map(_changeables, variants))
        case Tuples(fields):
            return sum(map(_changeables, fields))
        case Dicts(names, field):
            return max(1, sum(map(_changeables, map(field, names))))
        case Lists(items):
            return max(1, 2 * _changeables(items))
        case Objects() | Constant():
            objects = [value.value] if isinstance(value, Constant) else value.objects()
            groups = [each for each in objects if isinstance(each, (tuple, *CHANGEABLE))]
            if not groups:
                return 0
            inner = (each.values() if isinstance(each, dict) else each for each in groups)
            own = any(isinstance(each, CHANGEABLE) for each in groups)
            return max(own, 2 * _changeables(Objects.of(list(chain.from_iterable(inner)))))
    return value.kind is dict  # A JSON object is parsed anew for each use.


def size_bytes(value: Value) -> int:
    """Roughly what the value takes as a column, in which lanes no longer share their bytes."""
    match value:
        case Text():
            return int(value.sizes.sum())
        case Tuples(fields):
            return sum(map(size_bytes, fields))
        case Dicts(names, field):
            return sum(map(size_bytes, map(field, names)))
        case Lists():
            return size_bytes(value.flat)
        case Mixed():
            return sum(size_bytes(part) for _, part in value.parts())
        case Constant(str() | bytes() as text):
            return len(value) * len(text)
        case Constant(tuple() | list() as items):
            return len(value) * size_bytes(from_objects(items))
    return 8 * len(value)


def _column(value: Value, depth: int) -> "pa.Array | None":
    match value:
        case Text():
            return value.binary.view(pa.string())
        case Objects() if not holds_objects(value):
            return columns.column_of(value.objects())
        case Array() if value.kind in columns.PLAIN:
            return to_arrow(value.data) if value.kind in (int, float) else pa.array(value.data)
        case Constant(constant) if value.kind in columns.PLAIN:
            return columns.repeated(constant, len(value))
        case Constant(tuple(own)) if value.kind is tuple and 0 < len(own) <= columns.MAX_FIELDS:
            return _column(value.spread(), depth)
        case Tuples(own) if depth < columns.MAX_DEPTH and len(own) <= columns.MAX_FIELDS:
            fields = [_column(field, depth + 1) for field in own]
            return None if any(field is None for field in fields) else columns.struct_of(fields)
        case Mixed():
            codes, parts = np.empty(len(value), np.intp), {}
            for code, (lanes, part) in enumerate(value.parts()):
                codes[lanes], parts[code] = code, _column(part, depth)
            return None if any(p is None for p in parts.values()) else columns.spread(codes, parts)
    return None
