"""Finds the distinct rows of a binary column, and puts them in byte order.

Comparing strings is slow and sorting integers is fast. So a row's first telling bits and its
number are packed into one integer, and only the rows that tie on those are looked at again.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.arrays import Numbers, data_of, inverse_of, offsets_of, starts_from, take

_FEW_ROWS = 1000  # Below this, comparing strings costs less than NumPy's calls.
_ROWS_FOR_BUCKETS = 400_000
_BUCKETS = 16
_ROUNDS = 4
_SAMPLE_ROWS = 8192
_MAX_WORDS_PER_ROUND = 16
_LONG_PREFIX_BYTES = 24
_SLICE_BYTES = 2 << 20
_KEPT_BYTES = np.array([(1 << 64) - (1 << (64 - 8 * count)) for count in range(9)], np.uint64)


class Distinct(NamedTuple):
    firsts: Numbers  # The row in which each distinct value first occurs.
    numbers: Numbers  # For each row, its value's position in `firsts`.


def distinct(column: pa.Array, in_order: bool = True) -> Distinct:
    """The distinct values of a column that is not empty: ascending, or else in any order."""
    if not _repeats_often(column):
        order, is_new = _sort(column)
        if is_new.all():
            return Distinct(order, inverse_of(order))
        numbers = np.empty(len(order), np.int32)
        numbers[order] = np.cumsum(is_new, dtype=np.int32) - 1
        return Distinct(order[is_new], numbers)
    encoded = pc.dictionary_encode(column)
    numbers = encoded.indices.to_numpy()
    # Values are numbered as they first occur, so each first row raises the highest number so far.
    firsts = np.flatnonzero(_changes(np.maximum.accumulate(numbers)))
    if not in_order:
        return Distinct(firsts, numbers)
    order, _ = _sort(encoded.dictionary)
    return Distinct(firsts[order], inverse_of(order)[numbers])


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


def stable_order(numbers: Numbers) -> Numbers:
    """The rows by rising number, and equal numbers by row. Numbers are from 0 to 2**31."""
    packed = numbers.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(numbers), dtype=np.int32)
    packed.sort()
    return packed.astype(np.int32)


def _repeats_often(column: pa.Array) -> bool:
    """Whether hashing first will pay. The answer changes the speed, and never the result."""
    if len(column) < _FEW_ROWS:
        return False
    # Steps of the golden ratio visit rows evenly, yet fall in with no period of the data.
    steps = (
        np.arange(min(_SAMPLE_ROWS, len(column) // 8, rows_per_slice(column)))
        * 0.6180339887498949
        % 1
    )
    sample = take(column, (steps * len(column)).astype(np.int32))
    return len(pc.unique(sample)) < 0.98 * len(sample)


def _sort(column: pa.Array) -> tuple[Numbers, Numbers]:
    """The stable order of the rows, and whether each row in that order differs from the last."""
    order = np.arange(len(column), dtype=np.int32)
    is_new = order == 0
    # Places in `order` that are not settled. They lie in runs of rows that share `depth` bytes.
    tied, depth = order.copy(), _shared_bytes(column) if len(column) >= _FEW_ROWS else 0
    for _ in range(_ROUNDS):
        if len(tied) < _FEW_ROWS:
            break
        # Indexing by a slice copies nothing.
        places = tied if len(tied) < len(order) else slice(None)
        rows = order[places]
        packed = np.cumsum(is_new[places], dtype=np.uint64) - np.uint64(1)
        row_bits = (len(rows) - 1).bit_length()
        free_bits = 64 - row_bits - int(packed[-1]).bit_length()
        next_depth = _pack_telling_bits(column, rows, depth, packed, free_bits)
        packed <<= np.uint64(row_bits)
        packed |= np.arange(len(rows), dtype=np.uint32)
        packed.sort()
        order[places] = rows = rows[packed.astype(np.int32) & np.int32((1 << row_bits) - 1)]
        packed >>= np.uint64(row_bits)
        is_new[places] = starts_run = _changes(packed)
        del packed
        if next_depth is None:
            return order, is_new
        tied, depth = tied[_in_unequal_runs(column, rows, starts_run)], next_depth
    if len(tied):
        rows = order[tied]
        order[tied] = rows = rows[pc.sort_indices(take(column, rows)).to_numpy()]
        is_new[tied] = _differs(column, rows)
    return order, is_new


def _in_unequal_runs(column: pa.Array, rows: Numbers, starts_run: Numbers) -> Numbers:
    """The positions in `rows` whose run holds more than one value."""
    shared = np.flatnonzero(~(starts_run & np.append(starts_run[1:], True))).astype(np.int32)
    if not len(shared):
        return shared
    starts_run = starts_run[shared]
    runs = np.cumsum(starts_run, dtype=np.int32)
    is_unequal = np.zeros(runs[-1] + 1, np.bool_)
    is_unequal[runs[_differs(column, rows[shared]) & ~starts_run]] = True
    return shared[is_unequal[runs]]


def _pack_telling_bits(
    column: pa.Array, rows: Numbers, depth: int, packed: Numbers, free_bits: int
) -> int | None:
    """Shift into `packed` the first bits, from byte `depth` on, that not all the rows share.

    Returns how many bytes that covers, or None if rows that tie on it are equal.
    """
    offsets = offsets_of(column)
    starts = offsets[rows]
    lengths = offsets[1:][rows] - starts
    shortest, longest = int(lengths.min()), int(lengths.max())
    for _ in range(_MAX_WORDS_PER_ROUND):
        if depth >= longest:
            return None if shortest == longest else depth
        words = _words(data_of(column), starts + np.int32(depth))
        if shortest < depth + 8:
            words &= _KEPT_BYTES[np.clip(lengths - depth, 0, 8)]
        telling = int(np.bitwise_or.reduce(words) ^ np.bitwise_and.reduce(words))
        if telling:
            top, bottom = telling.bit_length(), (telling & -telling).bit_length() - 1
            width = min(top - bottom, free_bits)
            words >>= np.uint64(top - width)
            words &= np.uint64((1 << width) - 1)
            packed <<= np.uint64(width)
            packed |= words
            free_bits -= width
            if width < top - bottom:
                return depth + (64 - top + width) // 8
        depth += 8
    return depth


def _shared_bytes(column: pa.Array) -> int:
    """The length of the prefix that all rows share, or 0 if it is too short to be worth finding."""
    first, last = column[0].as_py(), column[-1].as_py()
    if len(first) < _LONG_PREFIX_BYTES or first[:_LONG_PREFIX_BYTES] != last[:_LONG_PREFIX_BYTES]:
        return 0
    least, greatest = (np.frombuffer(end.as_py(), np.uint8) for end in pc.min_max(column).values())
    length = min(len(least), len(greatest))
    return int(np.append(least[:length] != greatest[:length], True).argmax())


def _words(data: Numbers, starts: Numbers) -> Numbers:
    """The 8 bytes at each start, as a number. Bytes past the data count as 0. Changes `starts`."""
    if len(data) < 8:
        data = np.append(data, np.zeros(8, np.uint8))
    last = len(data) - 8
    late = np.flatnonzero(starts > last)
    missing_bytes = np.minimum(starts[late] - last, 8).astype(np.uint64)
    starts[late] = last
    words: Numbers = np.ndarray((last + 1,), np.uint64, data, strides=(1,))[starts]
    if np.little_endian:
        words.byteswap(inplace=True)
    words[late] <<= missing_bytes * np.uint64(8)
    return words


def _changes(numbers: Numbers) -> Numbers:
    changes = np.ones(len(numbers), np.bool_)
    np.not_equal(numbers[1:], numbers[:-1], out=changes[1:])
    return changes


def _differs(column: pa.Array, rows: Numbers) -> Numbers:
    """Whether each of `rows` differs from the one before it."""
    differs = np.ones(len(rows), np.bool_)
    step = rows_per_slice(column)
    for start in range(1, len(rows), step):
        part = take(column, rows[start - 1 : start + step])
        differs[start : start + step] = pc.not_equal(part[1:], part[:-1]).to_numpy(False)
    return differs


def rows_per_slice(column: pa.Array) -> int:
    """How many rows to copy at a time, so that the copy stays small."""
    offsets = offsets_of(column)
    return 1 + _SLICE_BYTES * len(column) // (int(offsets[-1] - offsets[0]) + 16 * len(column))
