"""Finds the distinct rows of a binary column, and puts them in byte order.

Comparing strings is slow and sorting integers is fast. So a row's first telling bits and its
number are packed into one integer, and only the rows that tie on those are looked at again.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.arrays import Numbers, data_of, inverse_of, offsets_of, take

_FEW_ROWS = 1000  # Below this, comparing strings costs less than NumPy's calls.
_ROUNDS = 4
_SAMPLE_ROWS = 8192
_MAX_WORDS_PER_ROUND = 16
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
    steps = np.arange(min(_SAMPLE_ROWS, len(column) // 8)) * 0.6180339887498949 % 1
    sample = take(column, (steps * len(column)).astype(np.int32))
    return len(pc.unique(sample)) < 0.98 * len(sample)


def _sort(
    column: pa.Array, runs: Numbers | None = None, depth: int = 0, rounds: int = _ROUNDS
) -> tuple[Numbers, Numbers]:
    """The stable order of the rows, and whether each row in that order differs from the last.

    Rows are in order by their numbers in `runs`, and those of a run share `depth` bytes.
    """
    count = len(column)
    if count < _FEW_ROWS or not rounds:
        order = pc.sort_indices(column).to_numpy().astype(np.int32)
        return order, _differs(take(column, order))
    row_bits = (count - 1).bit_length()
    packed = np.zeros(count, np.uint64) if runs is None else runs.astype(np.uint64)
    free_bits = 64 - row_bits - int(packed[-1]).bit_length()
    next_depth = _pack_telling_bits(column, depth, packed, free_bits)
    packed <<= np.uint64(row_bits)
    packed |= np.arange(count, dtype=np.uint32)
    packed.sort()
    order = packed.astype(np.int32) & np.int32((1 << row_bits) - 1)
    packed >>= np.uint64(row_bits)
    is_new = _changes(packed)
    del packed
    if next_depth is None or is_new.all():
        return order, is_new

    tied = np.flatnonzero(~(is_new & np.append(is_new[1:], True)))
    tied_runs = np.cumsum(is_new[tied], dtype=np.int32)
    is_mixed = np.zeros(tied_runs[-1] + 1, np.bool_)
    is_mixed[tied_runs[_differs(take(column, order[tied])) & ~is_new[tied]]] = True
    tied = tied[is_mixed[tied_runs]]
    if len(tied):
        rows = order[tied]
        tied_runs = np.cumsum(is_new[tied], dtype=np.int32) - 1
        finer, is_new[tied] = _sort(take(column, rows), tied_runs, next_depth, rounds - 1)
        order[tied] = rows[finer]
    return order, is_new


def _pack_telling_bits(column: pa.Array, depth: int, packed: Numbers, free_bits: int) -> int | None:
    """Shift into `packed` the first bits, from byte `depth` on, that not all rows share.

    Returns how many bytes that covers, or None if rows that tie on it are equal.
    """
    offsets = offsets_of(column)
    starts, lengths = offsets[:-1], offsets[1:] - offsets[:-1]
    shortest, longest = int(lengths.min()), int(lengths.max())
    if shortest > depth + 8 * _MAX_WORDS_PER_ROUND // 4:
        depth = max(depth, _shared_bytes(column))
    for _ in range(_MAX_WORDS_PER_ROUND):
        if depth >= longest:
            return None if shortest == longest else depth
        words = _words(data_of(column), starts, depth)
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
    """The length of the prefix that all rows share."""
    least, greatest = (np.frombuffer(end.as_py(), np.uint8) for end in pc.min_max(column).values())
    length = min(len(least), len(greatest))
    return int(np.append(least[:length] != greatest[:length], True).argmax())


def _words(data: Numbers, starts: Numbers, depth: int) -> Numbers:
    """The 8 bytes at `depth` past each start, as a number. Bytes past the data count as 0."""
    whole = int(np.searchsorted(starts, np.int32(len(data) - 8 - depth), "right"))
    words = np.empty(len(starts), np.uint64)
    if whole:
        words[:whole] = _every_word(data[depth:])[starts[:whole]]
    if whole < len(starts):
        first = int(starts[whole])
        tail = np.concatenate([data[first + depth :], np.zeros(8, np.uint8)])
        words[whole:] = _every_word(tail)[np.minimum(starts[whole:] - first, len(tail) - 8)]
    return words


def _every_word(data: Numbers) -> Numbers:
    return np.ndarray((len(data) - 7,), ">u8", data, strides=(1,))


def _changes(numbers: Numbers) -> Numbers:
    changes = np.ones(len(numbers), np.bool_)
    np.not_equal(numbers[1:], numbers[:-1], out=changes[1:])
    return changes


def _differs(column: pa.Array) -> Numbers:
    differs = np.ones(len(column), np.bool_)
    differs[1:] = pc.not_equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False)
    return differs
