"""Python values as typed Arrow columns, and back, with their exact types.

A column has one *variant* per kind of value in it: a plain Arrow type for `None`, `bool`, a 64-bit
`int`, `float`, `str`, `bytes`, `date` and naive `datetime`; a struct for tuples of one length; and
`large_binary` for pickles of all else. Several variants make a dense union, whose children are in
row order. A string holds UTF-8 with `surrogatepass`, so it may not be valid to Arrow.
"""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from itertools import compress, repeat
from operator import countOf, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.arrays import Numbers, inverse_of, offsets_of, take, to_arrow
from howdah_engine.formats.base import Column
from howdah_engine.snapshots import Frozen, freeze, thaw

PICKLES = pa.large_binary()
TIMES = pa.timestamp("us")
MAX_FIELDS = 16
MAX_DEPTH = 3

_PLAIN = {
    type(None): pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    datetime: TIMES,
}
_KINDS = {kind: label for label, kind in enumerate([*_PLAIN, tuple, Frozen], start=1)}
# A variant's code in a union. Those of tuples follow, by length.
_CODES = {kind.id: code for code, kind in enumerate([*_PLAIN.values(), pa.uint64(), PICKLES])}
_WRITABLE = {kind.id for kind in _PLAIN.values()} - {pa.date32().id, TIMES.id}

Pickler = Callable[[Any], bytes]


def column_of(values: Sequence[Any], pickler: Pickler = freeze, depth: int = 0) -> pa.Array:
    """A column of one or more values. A `Frozen` stands for the value that it is the pickle of."""
    kind = type(values[0])
    if countOf(map(type, values), kind) != len(values):
        kinds = bytes(map(_KINDS.get, map(type, values), repeat(0)))
        if any(kinds):
            return _by_label(values, kinds, lambda part, _: column_of(part, pickler, depth))
    if kind is tuple and depth < MAX_DEPTH:
        return _tuples(values, pickler, depth)
    if kind is datetime:
        zoned = bytes([value.tzinfo is not None or value.fold for value in values])
        return _by_label(
            values,
            zoned,
            lambda part, odd: _pickles(part, pickler) if odd else pa.array(part, TIMES),
        )
    if kind is Frozen:
        return pa.array(values, PICKLES)
    if kind not in _PLAIN:
        return _pickles(values, pickler)
    try:
        return pa.array(values, _PLAIN[kind])
    except UnicodeEncodeError:
        encoded = [value.encode("utf-8", "surrogatepass") for value in values]
        return pa.array(encoded, pa.binary()).view(pa.string())
    except OverflowError:
        types = [pa.int64(), pa.uint64()]
        ranges = bytes([0 if -(2**63) <= n < 2**63 else 1 if 0 < n < 2**64 else 2 for n in values])
        return _by_label(
            values,
            ranges,
            lambda part, i: pa.array(part, types[i]) if i < 2 else _pickles(part, pickler),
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
        sources = {code: iter(values_of(part)) for code, part in variants.items()}
        return list(map(next, map(sources.__getitem__, codes.tolist())))
    if pa.types.is_struct(kind):
        return list(zip(*map(values_of, fields_of(column)), strict=True))
    if pa.types.is_null(kind):
        return [None] * len(column)
    if kind == PICKLES:
        return thaw(column.to_pylist())
    try:
        return column.to_numpy(zero_copy_only=False).tolist()  # type: ignore[no-any-return]
    except (UnicodeDecodeError, pa.ArrowException):
        encoded = column.view(pa.binary()).to_pylist()
        return [value.decode("utf-8", "surrogatepass") for value in encoded]


def for_output(column: pa.Array) -> Column:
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
    """Whether any Arrow array is, as it stands, the column of the values that it holds."""
    return array.type in _PLAIN.values() and (not array.null_count or pa.types.is_null(array.type))


def struct_of(fields: Sequence[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(fields, names=[str(n) for n in range(len(fields))])


def fields_of(struct: pa.Array) -> list[pa.Array]:
    """Arrow's own `flatten` aborts the process if a field is a union."""
    return [struct.field(number) for number in range(struct.type.num_fields)]


def variants_of(column: pa.Array) -> tuple[Numbers, dict[int, pa.Array]]:
    """Each row's variant, and the rows of each variant that occurs."""
    kind, count = column.type, len(column)
    if not pa.types.is_union(kind):
        return np.full(count, _code(kind), np.int8), {_code(kind): column}
    buffers = column.buffers()
    codes = np.frombuffer(buffers[1], np.int8, count, column.offset)
    places = np.frombuffer(buffers[2], np.int32, count, column.offset * 4)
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
            return struct_of([concat(parts) for parts in fields])
        return pa.concat_arrays(columns)
    split = [variants_of(column) for column in columns]
    present = sorted({code for _, variants in split for code in variants})
    return _union(
        np.concatenate([codes for codes, _ in split]),
        {code: concat([parts[code] for _, parts in split if code in parts]) for code in present},
    )


def spread(codes: Numbers, parts: dict[int, pa.Array]) -> pa.Array:
    """One column whose next row comes from the part that the next code names."""
    joined = concat([parts[code] for code in sorted(parts)])
    return joined if len(parts) == 1 else take(joined, inverse_of(codes.argsort(kind="stable")))


def row_bytes(column: pa.Array) -> Numbers | int:
    """The size of each row, or the one size that all have."""
    kind = column.type
    if pa.types.is_union(kind):
        codes, variants = variants_of(column)
        sizes = np.empty(len(column), np.int64)
        for code, part in variants.items():
            sizes[codes == code] = row_bytes(part) + 5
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
    return int(len(_CODES) + kind.num_fields if kind.num_fields else _CODES[kind.id])


def _union(codes: Numbers, variants: dict[int, pa.Array]) -> pa.Array:
    if len(variants) == 1:
        return next(iter(variants.values()))
    places = np.empty(len(codes), np.int32)
    for code, part in variants.items():
        places[codes == code] = np.arange(len(part), dtype=np.int32)
    return pa.UnionArray.from_dense(
        to_arrow(codes), to_arrow(places), list(variants.values()), type_codes=list(variants)
    )


def _by_label(
    values: Sequence[Any], labels: bytes, convert: Callable[[Sequence[Any], int], pa.Array]
) -> pa.Array:
    if labels.count(labels[0]) == len(labels):
        return convert(values, labels[0])
    codes = np.frombuffer(labels, np.uint8)
    parts = {
        label: convert(list(compress(values, (codes == label).tobytes())), label)
        for label in np.flatnonzero(np.bincount(codes)).tolist()
    }
    return spread(codes, parts)


def _tuples(values: Sequence[tuple[Any, ...]], pickler: Pickler, depth: int) -> pa.Array:
    def convert(part: Sequence[Any], width: int) -> pa.Array:
        if not width:
            return _pickles(part, pickler)
        fields = (list(map(itemgetter(field), part)) for field in range(width))
        return struct_of([column_of(field, pickler, depth + 1) for field in fields])

    width = len(values[0])
    if countOf(map(len, values), width) == len(values):
        return convert(values, width if width <= MAX_FIELDS else 0)
    widths = np.fromiter(map(len, values), np.int64, len(values))
    widths[widths > MAX_FIELDS] = 0
    return _by_label(values, widths.astype(np.uint8).tobytes(), convert)


def _pickles(values: Sequence[Any], pickler: Pickler) -> pa.Array:
    return pa.array([pickler(value) for value in values], PICKLES)
