"""Bytes that stand for a key: equal for keys that are equal in Python, and in the keys' order.

A key's bytes are a tag for its kind, and then:

- a number: the greatest double that is not above it (8 bytes), and 2 bytes that hold twice the
  whole amount left over, plus 1 if that is still not exact, in which case its digits follow;
- a string or bytes: itself. Inside a tuple, 00 becomes 00 FF and a 00 ends it;
- a date or a time: its days or microseconds since 1970 (8 bytes);
- a tuple: its fields, and a 00.

`key_bytes` is the definition. `column_bytes` gives the same for a whole column at once, and
`sort_fields` gives the same order without any bytes, for a column of one plain shape.

Here 08 starts a tuple, 04 a string and 02 a number. A positive double has its sign bit flipped, and
a negative one all its bits, so that doubles sort as bytes: 1.0 is 3ff0..., and becomes bff0...

>>> key_bytes(("a", 1)).hex(" ")
'08 04 61 00 02 bf f0 00 00 00 00 00 00 00 00 00'
>>> key_bytes(-2) < key_bytes(1) == key_bytes(1.0) == key_bytes(True) < key_bytes("a")
True
"""

import math
import struct
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_EMAX, MAX_PREC, Context, Decimal
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.columnar import columns
from howdah_engine.columnar.makers import makes_tuples
from howdah_engine.kernels.arrays import Numbers, binary_array, data_of, offsets_of
from howdah_engine.kernels.sort_rows import Field
from howdah_engine.protocol.errors import BadKey, show

NONE, NUMBER, BYTES, STR, DATE, NAIVE_TIME, AWARE_TIME, TUPLE = (bytes([n]) for n in range(1, 9))
MAX_NESTING = 100

_END = b"\0"
_SIGN = 1 << 63
_ALL_BITS = (1 << 64) - 1
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_INVERTED = bytes(range(255, -1, -1))
_DIGITS = bytes.maketrans(b"0123456789", bytes(range(1, 11)))
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, clamp=0)
_QUICK_BITS = 2048
_OPAQUE = columns.PICKLES, columns.DECIMALS
_ADVICE = {
    list: "Use a tuple: tuple(key).",
    dict: "Use a tuple: tuple(sorted(key.items())), or one of its fields.",
    set: "Use a tuple: tuple(sorted(key)).",
    frozenset: "Use a tuple: tuple(sorted(key)).",
    bytearray: "Use bytes(key).",
    np.ndarray: "Use a tuple: tuple(key.tolist()).",
}


def plain_key(key: Any, depth: int = 0) -> Any:
    """`key`, with Python's own values for NumPy's scalars. Raises `BadKey`."""
    if isinstance(key, np.datetime64) and key == key.astype("datetime64[us]"):
        times = key.item(), key.astype("datetime64[us]").item()  # Out of range, each is an int.
        key = next((time for time in times if isinstance(time, date)), key)
    elif isinstance(key, np.generic) and key.dtype.kind in "biufSU":
        key = key.item()
    if isinstance(key, tuple):
        if depth == MAX_NESTING:
            raise BadKey(f"A key holds tuples more than {MAX_NESTING} deep. Use a flatter tuple.")
        fields = tuple([plain_key(field, depth + 1) for field in key])
        is_named = hasattr(key, "_make")
        return key._make(fields) if is_named else fields  # type: ignore[attr-defined]
    if isinstance(key, datetime | np.datetime64) and key != key:
        raise BadKey("NaT cannot be a key. Use None for a missing time.")
    if isinstance(key, datetime) and getattr(key, "nanosecond", None):
        raise BadKey(f"{show(key)} cannot be a key: it is finer than a microsecond. Round it.")
    if key is None or isinstance(key, str | int | float | bytes | Decimal | date):
        return key
    advice = next((text for kind, text in _ADVICE.items() if isinstance(key, kind)), "")
    raise BadKey(
        f"The {type(key).__name__} {show(key)} cannot be {'part of ' * bool(depth)}a key. Keys are "
        "None, bool, int, float, Decimal, str, bytes, date, datetime and tuples of these. "
        f"{advice or 'Use a tuple of the fields that identify it.'}"
    )


def key_bytes(key: Any, nested: bool = False) -> bytes:
    """The bytes of a key that `plain_key` returned."""
    if isinstance(key, str | bytes):
        data = key.encode("utf-8", "surrogatepass") if isinstance(key, str) else key
        tag = STR if isinstance(key, str) else BYTES
        return tag + (data.replace(_END, b"\0\xff") + _END if nested else data)
    if isinstance(key, tuple):
        return b"".join([TUPLE, *[key_bytes(field, True) for field in key], _END])
    if key is None:
        return NONE
    if isinstance(key, datetime):
        if key.utcoffset() is None:
            return NAIVE_TIME + _signed((key.replace(tzinfo=None) - _EPOCH) // _MICROSECOND)
        return AWARE_TIME + _signed((key - _EPOCH.replace(tzinfo=UTC)) // _MICROSECOND)
    if isinstance(key, date):
        return DATE + _signed(key.toordinal() - _EPOCH.toordinal())
    return _number_bytes(key)


def column_bytes(column: pa.Array, nested: bool = False) -> pa.Array:
    """The bytes of each key in a column."""
    parts: list[pa.Array | bytes] = []
    # Joining costs as much for a constant as for a column, so neighbouring constants become one.
    for kind, alike in groupby(_parts(column, nested), type):
        run = list(alike)
        parts += [b"".join(run)] if kind is bytes else run
    if len(parts) > 1:
        return pc.binary_join_element_wise(*parts, b"")
    return columns.repeated(parts[0], len(column)) if isinstance(parts[0], bytes) else parts[0]


def is_regular(kind: pa.DataType) -> bool:
    """Whether `sort_fields` takes a column of this type."""
    if pa.types.is_struct(kind):
        return columns.holds_tuples(kind) and all(is_regular(field.type) for field in kind)
    return not pa.types.is_union(kind) and kind not in _OPAQUE


def needs_python(kind: pa.DataType) -> bool:
    """Whether `column_bytes` calls `key_bytes` for a column of this type."""
    return any(leaf in _OPAQUE for _, leaf in columns.leaves_of(kind))


def sort_fields(column: pa.Array) -> list[Field]:
    kind = column.type
    if pa.types.is_struct(kind):
        return [own for field in columns.fields_of(column) for own in sort_fields(field)]
    if pa.types.is_null(kind):
        return [np.zeros(len(column), np.uint8)]
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        return [column.view(pa.binary())]
    numbers = column.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind == "f":
        return [_number_fields(numbers)[0]]
    return [numbers if numbers.dtype.kind in "bu" else _unsigned(numbers)]


def _unsigned(numbers: Numbers) -> Numbers:
    """Unsigned numbers that are in the same order as these 64-bit integers or times."""
    return numbers.view(np.uint64) ^ np.uint64(_SIGN)


def _parts(column: pa.Array, nested: bool) -> list[pa.Array | bytes]:
    """Columns and constants which, joined row by row, are the keys' bytes."""
    kind = column.type
    if pa.types.is_union(kind):
        codes, variants = columns.variants_of(column)
        parts = {code: column_bytes(part, nested) for code, part in variants.items()}
        return [columns.spread(codes, parts)]
    if columns.holds_makers(kind):
        if all(map(makes_tuples, columns.makers_of(column)[0])):
            return _parts(column.field(1), nested)
        return [_bytes_by_python(column, nested)]
    if pa.types.is_struct(kind):
        fields = columns.fields_of(column)
        return [TUPLE, *(part for field in fields for part in _parts(field, True)), _END]
    if kind in _OPAQUE:
        encoded = pc.dictionary_encode(column)  # Python is slow, so it sees each only once.
        return [_bytes_by_python(encoded.dictionary, nested).take(encoded.indices)]
    if pa.types.is_null(kind):
        return [NONE]
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        tag, data = STR if pa.types.is_string(kind) else BYTES, column.view(pa.binary())
        if not nested:
            return [tag, data]
        offsets = offsets_of(data)
        if not data_of(data)[offsets[0] : offsets[-1]].all():
            data = pc.replace_substring(data, _END, b"\0\xff")
        return [tag, data, _END]
    numbers = column.to_numpy(zero_copy_only=False)
    if pa.types.is_temporal(kind):
        tag = DATE if pa.types.is_date(kind) else NAIVE_TIME
        return [_fixed_width(tag, _unsigned(numbers))]
    return [_fixed_width(NUMBER, *_number_fields(numbers))]


def _bytes_by_python(column: pa.Array, nested: bool) -> pa.Array:
    return pa.array([key_bytes(key, nested) for key in columns.values_of(column)], pa.binary())


def _signed(number: int) -> bytes:
    return (number + _SIGN).to_bytes(8)


def _number_bytes(number: int | float | Decimal) -> bytes:
    if number.is_nan() if isinstance(number, Decimal) else number != number:
        return NUMBER + struct.pack(">QH", _ALL_BITS, 0)
    try:
        floor = float(number)
    except OverflowError:
        floor = math.inf if number > 0 else -math.inf
    # Comparing a Decimal with a float is an error in some of its contexts.
    exactly: Any = Decimal.from_float if isinstance(number, Decimal) else float
    if exactly(floor) > number:
        floor = math.nextafter(floor, -math.inf)
    left_over, is_exact = 0, exactly(floor) == number
    if 2**sys.float_info.mant_dig <= abs(floor) <= 2**64:
        left_over = math.floor(number) - int(floor)
        is_exact = math.floor(number) == number
    [bits] = struct.unpack(">Q", struct.pack(">d", floor + 0.0))
    bits ^= _ALL_BITS if bits & _SIGN else _SIGN
    head = NUMBER + struct.pack(">QH", bits, 2 * left_over + (not is_exact))
    return head if is_exact else head + _digit_bytes(_as_decimal(number))


def _as_decimal(number: int | float | Decimal) -> Decimal:
    """Convert a long `int` by halves, since `Decimal` alone takes quadratic time."""
    if not isinstance(number, int) or number.bit_length() <= _QUICK_BITS:
        return Decimal(number)
    bits = 1 << (number.bit_length() - 2).bit_length() - 1
    high, low = number >> bits, number & (1 << bits) - 1
    return _EXACT.fma(_as_decimal(high), _power_of_two(bits), _as_decimal(low))


@cache
def _power_of_two(bits: int) -> Decimal:
    return _EXACT.power(2, bits)


def _digit_bytes(number: Decimal) -> bytes:
    """The exponent and then the digits, which put numbers of one sign in order."""
    digits = f"{number:e}".partition("e")[0].encode().translate(_DIGITS, b"-.").rstrip(b"\1")
    data = _signed(number.adjusted()) + digits + _END
    return data.translate(_INVERTED) if number.is_signed() else data


def _number_fields(numbers: Numbers) -> tuple[Numbers, Numbers]:
    """The 8 bytes and the 2 bytes that `_number_bytes` gives, for a whole array."""
    with np.errstate(invalid="ignore"):  # A signalling NaN would warn.
        floors = numbers.astype(np.float64) + 0.0  # Adding makes -0.0 into 0.0.
    left_over = np.zeros(len(numbers), np.uint16)
    if numbers.dtype.kind in "iu" and np.abs(floors).max() >= 2**sys.float_info.mant_dig:
        floors = np.minimum(floors, np.nextafter(float(np.iinfo(numbers.dtype).max), 0))
        too_high = floors.astype(numbers.dtype) > numbers
        floors[too_high] = np.nextafter(floors[too_high], -np.inf)
        left_over = (numbers - floors.astype(numbers.dtype)).astype(np.uint16)
    flips = (floors.view(np.int64) >> 63).view(np.uint64) | np.uint64(_SIGN)
    bits = floors.view(np.uint64) ^ flips
    bits[np.isnan(floors)] = _ALL_BITS
    return bits, left_over * 2


def _fixed_width(tag: bytes, *fields: Numbers) -> pa.Array:
    layout = np.dtype([("", "u1"), *(("", field.dtype.newbyteorder(">")) for field in fields)])
    rows = np.empty(len(fields[0]), layout)
    for name, field in zip(layout.names or (), (tag[0], *fields), strict=True):
        rows[name] = field
    offsets = np.arange(0, rows.nbytes + 1, layout.itemsize, dtype=np.int32)
    return binary_array(rows.view(np.uint8), offsets)
