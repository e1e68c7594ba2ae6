"""Python values as typed Arrow columns, and back, with their exact types.

A column has one *variant* for each kind of value in it:

    None, bool, 64-bit int, float, str, bytes, date, naive datetime    Arrow's own type
    Decimal                  its text, as `large_string`
    tuples of one length     a struct of columns
    what `makers` takes      a struct of a maker and an argument
    anything else            its pickle, as `large_binary`

Several variants make a dense union, whose children are in row order. A string holds UTF-8 with
`surrogatepass`, so it may not be valid to Arrow.

>>> column = column_of([1, "a", 2])
>>> [child.to_pylist() for child in variants_of(column)[1].values()], values_of(column)
([[1, 2], ['a']], [1, 'a', 2])
"""

import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import compress
from operator import call, countOf, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.columnar.makers import make_dicts, maker_of, makers_and_arguments, makes_dicts
from howdah_engine.columnar.snapshots import (
    NUMPY_NUMBERS,
    PickledValue,
    is_named_tuple,
    pickle_value,
    unpickle_all,
)
from howdah_engine.kernels.arrays import Numbers, inverse_of, offsets_of, take, to_arrow

PICKLES = pa.large_binary()
DECIMALS = pa.large_string()
TIMES = pa.timestamp("us")
MAX_FIELDS = 16
MAX_DEPTH = 3

_ARROW_TYPES = {
    type(None): pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    datetime: TIMES,
}
PLAIN = frozenset({*_ARROW_TYPES, Decimal})
LEAF_TYPES = (*_ARROW_TYPES.values(), pa.uint64(), DECIMALS, PICKLES)
# A variant's code in a union. The code for makers follows, and then those for tuples, by length.
_CODES = {kind.id: code for code, kind in enumerate(LEAF_TYPES)}
_WRITABLE = {kind.id for kind in _ARROW_TYPES.values()} - {pa.date32().id, TIMES.id}
_STRING = pa.string().id
_MAKER_FIELDS = ["maker", "argument"]
_MAX_LABEL = 255


class NotPlainKey(Exception):
    """A key has a type that `plain_key` must first convert or refuse."""


def column_of(values: Sequence[Any], are_keys: bool = False, depth: int = 0) -> pa.Array:
    """A column of one or more values. A `PickledValue` stands for the value in it.

    With `are_keys`, NumPy's numbers become Python's, and an unknown type raises `NotPlainKey`.
    """
    kind = type(values[0])
    if countOf(map(type, values), kind) == len(values):
        return column_of_kind(values, kind, are_keys, depth)
    kinds = {kind: min(n, _MAX_LABEL) for n, kind in enumerate(dict.fromkeys(map(type, values)))}
    labels = bytes(map(kinds.__getitem__, map(type, values)))
    return _by_label(values, labels, lambda part, _: column_of(part, are_keys, depth))


def column_of_kind(
    values: Sequence[Any], kind: type, are_keys: bool = False, depth: int = 0
) -> pa.Array:
    """As `column_of`, for values that all have just this type."""
    if kind not in PLAIN:
        return _not_plain(values, kind, are_keys, depth)
    if kind is datetime:
        zoned = bytes([value.tzinfo is not None or value.fold for value in values])
        return _by_label(
            values,
            zoned,
            lambda part, odd: _with_makers(part, kind) if odd else pa.array(part, TIMES),
        )
    if kind is Decimal:
        return pa.array(list(map(str, values)), DECIMALS)
    try:
        if kind is int:  # This is three times as fast as Arrow.
            return to_arrow(np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64))
        return pa.array(values, _ARROW_TYPES[kind])
    except UnicodeEncodeError:
        encoded = [value.encode("utf-8", "surrogatepass") for value in values]
        return pa.array(encoded, pa.binary()).view(pa.string())
    except struct.error:
        types = [pa.int64(), pa.uint64()]
        ranges = bytes([0 if -(2**63) <= n < 2**63 else 1 if 0 < n < 2**64 else 2 for n in values])
        return _by_label(
            values,
            ranges,
            lambda part, i: pa.array(part, types[i]) if i < 2 else _pickles(part),
        )


def repeated(value: Any, count: int) -> pa.Array:
    one = column_of([value])
    if pa.types.is_int64(one.type) or pa.types.is_float64(one.type):
        return to_arrow(np.full(count, one.to_numpy()[0]))
    return take(one, np.zeros(count, np.int8))


def values_of(column: pa.Array) -> list[Any]:
    """The Python values of a column."""
    kind = column.type
    if pa.types.is_union(kind):
        codes, variants = variants_of(column)
        values = np.empty(len(column), object)
        for code, part in variants.items():
            values[np.flatnonzero(codes == code)] = np.fromiter(values_of(part), object, len(part))
        return values.tolist()
    if holds_makers(kind):
        makers, numbers = makers_of(column)
        if len(makers) == 1 and makes_dicts(makers[0]) and holds_tuples(column.field(1).type):
            return make_dicts(makers[0], list(map(values_of, fields_of(column.field(1)))))
        arguments = values_of(column.field(1))
        return list(map(call, map(makers.__getitem__, numbers.tolist()), arguments))
    if pa.types.is_struct(kind):
        return list(zip(*map(values_of, fields_of(column)), strict=True))
    if pa.types.is_null(kind):
        return [None] * len(column)
    if kind == PICKLES:
        return unpickle_all(column.to_pylist())
    if kind == DECIMALS:
        return list(map(Decimal, column.to_pylist()))
    try:
        return column.to_numpy(zero_copy_only=False).tolist()  # type: ignore[no-any-return]
    except (UnicodeDecodeError, pa.ArrowException):
        encoded = column.view(pa.binary()).to_pylist()
        return [value.decode("utf-8", "surrogatepass") for value in encoded]


def value_at(column: pa.Array, row: int) -> Any:
    """The Python value of one row, which is far quicker than `values_of` a slice."""
    kind = column.type.id
    if holds_tuples(column.type):
        return tuple([value_at(field, row) for field in fields_of(column)])
    if kind == _STRING:
        return str(column[row].as_buffer(), "utf-8", "surrogatepass")
    return column[row].as_py() if kind in _WRITABLE else values_of(column.slice(row, 1))[0]


def for_output(column: pa.Array) -> list[Any] | pa.Array:
    """A column as an output format takes it."""
    if column.type.id in _WRITABLE:
        try:
            if pa.types.is_string(column.type):
                column.validate(full=True)
            return column
        except pa.ArrowInvalid:  # It holds lone surrogates.
            pass
    return values_of(column)


def is_plain(array: pa.Array) -> bool:
    """Whether a user's Arrow array can serve as a column with no conversion."""
    return array.type in _ARROW_TYPES.values() and (
        not array.null_count or pa.types.is_null(array.type)
    )


def holds_makers(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.StructType) and kind.names == _MAKER_FIELDS


def holds_tuples(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.StructType) and kind.names != _MAKER_FIELDS


def holds_pickles(kind: pa.DataType) -> bool:
    return any(leaf == PICKLES for _, leaf in leaves_of(kind))


def leaves_of(kind: pa.DataType) -> list[tuple[tuple[int, ...], pa.DataType]]:
    """The path and type of each plain array in a column. A path means the same in every column."""
    if pa.types.is_union(kind):
        return [leaf for variant in kind for leaf in leaves_of(variant.type)]
    if not pa.types.is_struct(kind):
        return [((_code(kind),), kind)]
    return [
        ((_code(kind), number, *path), leaf)
        for number, field in enumerate(kind)
        for path, leaf in leaves_of(field.type)
    ]


def makers_of(column: pa.Array) -> tuple[list[Any], Numbers]:
    """The distinct makers, and each row's position among them."""
    encoded = pc.dictionary_encode(column.field(0))
    return list(map(maker_of, values_of(encoded.dictionary))), encoded.indices.to_numpy()


def struct_of(fields: Sequence[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(fields, names=[str(n) for n in range(len(fields))])


def dicts_of(fields: dict[Any, pa.Array]) -> pa.Array:
    """A column of dicts, from a column for each of their fields."""
    arguments = struct_of(list(fields.values()))
    makers = repeated(pickle_value(tuple(fields)), len(arguments))
    return pa.StructArray.from_arrays([makers, arguments], _MAKER_FIELDS)


def fields_of(tuples: pa.Array) -> list[pa.Array]:
    """Arrow's own `flatten` aborts the process if a field is a union."""
    return [tuples.field(number) for number in range(tuples.type.num_fields)]


def variants_of(column: pa.Array) -> tuple[Numbers, dict[int, pa.Array]]:
    """Each row's variant, and the rows of each variant that occurs."""
    kind, count = column.type, len(column)
    if not pa.types.is_union(kind):
        return np.full(count, _code(kind), np.int8), {_code(kind): column}
    codes, places = _union_buffers(column)
    variants = {}
    for child, code in enumerate(kind.type_codes):
        rows = codes == code
        if found := np.count_nonzero(rows):
            variants[code] = column.field(child).slice(int(places[rows.argmax()]), found)
    return codes, variants


def concat(columns: Sequence[pa.Array]) -> pa.Array:
    """Join columns, none of them empty, of any types."""
    if len(columns) == 1:
        return columns[0]
    kinds = {-1 if pa.types.is_union(c.type) else _code(c.type) for c in columns}
    if len(kinds) == 1 and -1 not in kinds:
        if pa.types.is_struct(columns[0].type):
            fields = zip(*(fields_of(column) for column in columns), strict=True)
            return pa.StructArray.from_arrays(list(map(concat, fields)), columns[0].type.names)
        return pa.concat_arrays(columns)
    split = [variants_of(column) for column in columns]
    present = sorted({code for _, variants in split for code in variants})
    return _union(
        np.concatenate([codes for codes, _ in split]),
        {code: concat([parts[code] for _, parts in split if code in parts]) for code in present},
    )


def spread(codes: Numbers, parts: dict[int, pa.Array]) -> pa.Array:
    """Interleave parts: codes [1, 0, 1] with parts {0: [a], 1: [x, y]} give [x, a, y]."""
    variants = {_code(p.type): p for p in parts.values() if not pa.types.is_union(p.type)}
    if len(variants) == len(parts):
        table = np.zeros(max(parts) + 1, np.int8)
        table[list(parts)] = list(variants)
        return _union(table.take(codes), dict(sorted(variants.items())))
    joined = concat([parts[code] for code in sorted(parts)])
    return take_rows(joined, inverse_of(codes.argsort(kind="stable")))


def take_rows(column: pa.Array, rows: Numbers) -> pa.Array:
    """Take one or more rows. Arrow's own `take` is slow on a union, and keeps empty variants."""
    kind = column.type
    if pa.types.is_struct(kind):
        fields = [take_rows(field, rows) for field in fields_of(column)]
        return pa.StructArray.from_arrays(fields, kind.names)
    if not pa.types.is_union(kind):
        return take(column, rows)
    codes, places = (numbers.take(rows) for numbers in _union_buffers(column))
    wanted = (
        (child, code, places.compress(codes == code)) for child, code in enumerate(kind.type_codes)
    )
    variants = {code: take_rows(column.field(n), own) for n, code, own in wanted if len(own)}
    return _union(codes, variants)


def row_bytes(column: pa.Array) -> Numbers | int:
    """The size of each row, or the one size that all have."""
    kind = column.type
    if pa.types.is_union(kind):
        codes, variants = variants_of(column)
        sizes = np.empty(len(column), np.int64)
        for code, part in variants.items():
            sizes[np.flatnonzero(codes == code)] = row_bytes(part) + 5
        return sizes
    if pa.types.is_struct(kind):
        return sum(map(row_bytes, fields_of(column)))
    if pa.types.is_null(kind):
        return 0
    if pa.types.is_primitive(kind):
        return 8
    offsets = offsets_of(column)
    return np.diff(offsets) + 4


def _code(kind: pa.DataType) -> int:
    if holds_makers(kind):
        return len(_CODES)
    return int(len(_CODES) + kind.num_fields if kind.num_fields else _CODES[kind.id])


def _union_buffers(column: pa.Array) -> tuple[Numbers, Numbers]:
    """Each row's variant, and its place among that variant's rows."""
    buffers, count = column.buffers(), len(column)
    codes = np.frombuffer(buffers[1], np.int8, count, column.offset)
    return codes, np.frombuffer(buffers[2], np.int32, count, column.offset * 4)


def _union(codes: Numbers, variants: dict[int, pa.Array]) -> pa.Array:
    if len(variants) == 1:
        return next(iter(variants.values()))
    places = np.empty(len(codes), np.int32)
    for code, part in variants.items():
        places[np.flatnonzero(codes == code)] = np.arange(len(part), dtype=np.int32)
    return pa.UnionArray.from_dense(
        to_arrow(codes), to_arrow(places), list(variants.values()), type_codes=list(variants)
    )


def _by_label(
    values: Sequence[Any], labels: bytes, convert: Callable[[Sequence[Any], int], pa.Array]
) -> pa.Array:
    """Convert the values of each label together, and put the rows back in their order."""
    if labels.count(labels[0]) == len(labels):
        return convert(values, labels[0])
    codes = np.frombuffer(labels, np.uint8)
    parts = {
        label: convert(list(compress(values, (codes == label).tobytes())), label)
        for label in np.flatnonzero(np.bincount(codes)).tolist()
    }
    return spread(codes, parts)


def _not_plain(values: Sequence[Any], kind: type, are_keys: bool, depth: int) -> pa.Array:
    if kind is tuple and depth < MAX_DEPTH:
        return _tuples(values, are_keys, depth)
    if kind in NUMPY_NUMBERS and are_keys:
        return column_of(np.array(values, kind).tolist())
    if is_named_tuple(kind) and depth < MAX_DEPTH:
        return _with_makers(values, kind, are_keys, depth)
    if (kind in NUMPY_NUMBERS or kind is timedelta) and not are_keys:
        return _with_makers(values, kind)
    return _pickles(values, are_keys)


def _tuples(values: Sequence[tuple[Any, ...]], are_keys: bool, depth: int) -> pa.Array:
    def convert(part: Sequence[Any], width: int) -> pa.Array:
        if not width:
            return _pickles(part, are_keys)
        fields = (list(map(itemgetter(field), part)) for field in range(width))
        return struct_of([column_of(field, are_keys, depth + 1) for field in fields])

    width = len(values[0])
    if countOf(map(len, values), width) == len(values):
        return convert(values, width if width <= MAX_FIELDS else 0)
    widths = np.fromiter(map(len, values), np.int64, len(values))
    widths[widths > MAX_FIELDS] = 0
    return _by_label(values, widths.astype(np.uint8).tobytes(), convert)


def _with_makers(
    values: Sequence[Any], kind: type, are_keys: bool = False, depth: int = 0
) -> pa.Array:
    makers, arguments = makers_and_arguments(values, kind)
    fields = [pa.array(makers, PICKLES), column_of(arguments, are_keys, depth)]
    return pa.StructArray.from_arrays(fields, _MAKER_FIELDS)


def _pickles(values: Sequence[Any], are_keys: bool = False) -> pa.Array:
    if are_keys:
        raise NotPlainKey
    are_pickled = type(values[0]) is PickledValue
    return pa.array(values if are_pickled else list(map(pickle_value, values)), PICKLES)
