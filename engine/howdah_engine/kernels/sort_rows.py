"""Puts rows in order by one or more fields, and finds those that are equal.

Comparing strings is slow and sorting integers is fast. So a string field is replaced by its ranks,
and the bits that vary in each field are packed into one integer for as long as they fit. Only rows
that tie on that integer are sorted again, by the bits that are left.

    fields       ranks, and less the least    packed
    "b", 2001    1, 1                         1|01
    "a", 2002    0, 2                         0|10
    "b", 2000    1, 0                         1|00

>>> sort_rows([pa.array([b"b", b"a", b"b"]), np.array([2001, 2002, 2000])]).rows.tolist()
[1, 2, 0]
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.kernels.arrays import (
    Numbers,
    data_bytes,
    data_of,
    inverse_of,
    offsets_of,
    rows_per_slice,
    starts_from,
    take,
)
from howdah_engine.kernels.sort_bytes import sort_bytes
from howdah_engine.kernels.sort_ints import SortedRows, changes, sort_packed, tied_places

# A field is a binary column, or integers of which none is negative.
Field: TypeAlias = "pa.Array | Numbers"

_FEW_ROWS = 1000
_ROWS_FOR_BUCKETS = 400_000
_BUCKETS = 16
_SAMPLE_ROWS = 8192


class Distinct(NamedTuple):
    firsts: Numbers  # The row in which each distinct value first occurs.
    numbers: Numbers  # For each row, its value's position in `firsts`.


def sort_rows(fields: Sequence[Field], are_distinct: bool = False) -> SortedRows:
    """Sort by each field in turn. There is at least one field, and one row."""
    remaining = deque(map(_short_codes_as_numbers, fields))
    are_distinct = are_distinct and len(fields) == 1
    if not isinstance(first := remaining.popleft(), pa.Array):
        order = sort_packed(_pack(first, remaining))
    elif are_distinct or not _repeats_often(first):
        order = sort_bytes(first, are_distinct)
    else:
        order = sort_packed(_pack(_hashed_ranks(first), remaining))
    while remaining and len(tied := tied_places(order.starts_group)):
        rows = order.rows[tied]
        inner = sort_packed(
            _pack(np.cumsum(order.starts_group[tied], dtype=np.int32), remaining, rows)
        )
        order.rows[tied], order.starts_group[tied] = rows[inner.rows], inner.starts_group
    return order


def distinct(fields: Sequence[Field]) -> Distinct:
    """The distinct rows, in any order."""
    fields = list(map(_short_codes_as_numbers, fields))
    if found := _distinct_by_table(fields):
        return found
    is_one_column = len(fields) == 1 and isinstance(fields[0], pa.Array)
    if not (is_one_column and _repeats_often(fields[0])):
        order = sort_bytes(fields[0]) if is_one_column else sort_rows(fields)
        return Distinct(order.rows[order.starts_group], order.ranks())
    numbers = pc.dictionary_encode(fields[0]).indices.to_numpy()
    # Values are numbered as they first occur, so each first row raises the highest number so far.
    return Distinct(np.flatnonzero(changes(np.maximum.accumulate(numbers))), numbers)


def hashed(column: pa.Array) -> tuple[pa.Array, Numbers]:
    """The distinct values of a column in any order, and each row's position among them."""
    offsets, data = offsets_of(column), data_of(column)
    if len(column) < _ROWS_FOR_BUCKETS or not len(data):
        encoded = pc.dictionary_encode(column)
        return encoded.dictionary, encoded.indices.to_numpy()
    # One table for so many rows falls out of the CPU's cache. Equal rows share a bucket, whose
    # table fits.
    lengths = offsets[1:] - offsets[:-1]
    buckets = data.take(offsets[1:] - 1, mode="clip")
    buckets += data.take(offsets[:-1] + (lengths >> 1), mode="clip")
    buckets &= np.uint8(_BUCKETS - 1)
    buckets[lengths == 0] = 0
    order, starts = buckets.argsort(kind="stable"), starts_from(np.bincount(buckets))
    numbers, found, count = np.empty(len(column), np.int32), [], 0
    for start, end in pairwise(starts.tolist()):
        encoded = pc.dictionary_encode(take(column, order[start:end]))
        numbers[order[start:end]] = encoded.indices.to_numpy() + count
        found.append(encoded.dictionary)
        count += len(encoded.dictionary)
    return pa.concat_arrays(found), numbers


def _short_codes_as_numbers(field: Field) -> Field:
    """Strings that all have one byte, or all two, as flags and countries do, need no ranks."""
    if isinstance(field, pa.Array) and len(field) >= _FEW_ROWS:
        offsets, (width, rest) = offsets_of(field), divmod(data_bytes(field), len(field))
        if width in (1, 2) and not rest and np.diff(offsets).max() == width:
            codes = data_of(field)[offsets[0] : offsets[-1]].view(f">u{width}")
            return codes.astype(np.uint16)
    return field


def _distinct_by_table(fields: Sequence[Field]) -> Distinct | None:
    """If the fields are numbers with few combinations, each has a slot, and nothing is sorted."""
    if any(isinstance(field, pa.Array) for field in fields):
        return None
    count, spans = len(fields[0]), [(field.min(), field.max()) for field in fields]
    sizes = [int(most) - int(least) + 1 for least, most in spans]
    if math.prod(sizes) > count:
        return None
    slots = np.zeros(count, np.intp)
    for field, size, (least, _) in zip(fields, sizes, spans, strict=True):
        slots *= size
        slots += np.subtract(field, least, dtype=np.uint64, casting="unsafe").view(np.intp)
    firsts = np.full(math.prod(sizes), count)
    np.minimum.at(firsts, slots, np.arange(count))
    is_used = firsts < count
    return Distinct(firsts[is_used], (np.cumsum(is_used, dtype=np.int32) - 1).take(slots))


def _pack(first: Numbers, remaining: deque[Field], rows: Numbers | None = None) -> Numbers:
    """Pack as many leading bits as fit beside a row's number, and drop them from `remaining`.

    The bits come from `first`, and then from the `rows` of each remaining field.
    """
    packed, free_bits = np.zeros(len(first), np.uint64), 64 - (len(first) - 1).bit_length()
    field = whole = first
    while True:
        is_last = False
        if isinstance(field, pa.Array):
            # After strings that seldom repeat, few rows are left that need a further field.
            is_last = not _repeats_often(field)
            field = sort_bytes(field).ranks() if is_last else _hashed_ranks(field)
        numbers = np.subtract(field, field.min(), dtype=np.uint64, casting="unsafe")
        varying = int(np.bitwise_or.reduce(numbers))
        top = varying.bit_length()
        bottom = (varying & -varying).bit_length() - 1 if varying else 0
        width = min(top - bottom, free_bits)
        packed <<= np.uint64(width)
        packed |= numbers >> np.uint64(top - width) if top > width else numbers
        free_bits -= width
        if width < top - bottom:
            numbers &= np.uint64((1 << (top - width)) - 1)
            remaining.appendleft(numbers if rows is None else _put_at(rows, numbers, len(whole)))
        if is_last or not free_bits or not remaining:
            return packed
        whole = remaining.popleft()
        field = whole if rows is None else rows_of(whole, rows)


def _hashed_ranks(column: pa.Array) -> Numbers:
    """Each row's rank, found by sorting only the distinct values."""
    encoded = pc.dictionary_encode(column)
    order = sort_bytes(encoded.dictionary, are_distinct=True)
    numbers: Numbers = encoded.indices.to_numpy()
    return inverse_of(order.rows).take(numbers)


def _repeats_often(column: pa.Array) -> bool:
    """Whether hashing first will pay. The answer changes the speed, and never the result."""
    if len(column) < _FEW_ROWS:
        return False
    count = min(_SAMPLE_ROWS, len(column) // 8, rows_per_slice(len(column), data_bytes(column)))
    # Steps of the golden ratio visit rows evenly, yet fall in with no period of the data.
    steps = np.arange(count) * 0.6180339887498949 % 1
    sample = take(column, (steps * len(column)).astype(np.int32))
    return len(pc.unique(sample)) < 0.98 * len(sample)


def rows_of(field: Field, rows: Numbers) -> Field:
    return take(field, rows) if isinstance(field, pa.Array) else field.take(rows)


def _put_at(rows: Numbers, numbers: Numbers, count: int) -> Numbers:
    field = np.zeros(count, np.uint64)
    field[rows] = numbers
    return field
