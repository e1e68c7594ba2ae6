"""Puts the rows of a binary column in byte order, by a radix sort whose digits are whole integers.

Each round packs a row's group so far, and its next bits that vary between rows, into one integer.
It sorts those, and leaves only the ties for the next round. If a round had room for two letters:

    rows      id-cow  id-cat  id-ant  id-cab    All share "id-", so that takes no room.
    round 1   an | ca ca | co                   Only "id-cat" and "id-cab" tie.
    round 2        b | t

Arrow compares the last few ties as strings.

>>> sort_bytes(pa.array([b"id-cow", b"id-cat", b"id-ant", b"id-cab"])).rows.tolist()
[2, 3, 1, 0]
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.kernels.arrays import (
    Numbers,
    data_bytes,
    data_of,
    offsets_of,
    rows_per_slice,
    take,
)
from howdah_engine.kernels.sort_ints import SortedRows, sort_packed, tied_places

_FEW_ROWS = 1000  # Below this, comparing strings costs less than NumPy's calls.
_ROUNDS = 4
_MAX_WORDS_PER_ROUND = 16
LEADING_MASKS = np.array([(1 << 64) - (1 << (64 - 8 * count)) for count in range(9)], np.uint64)


def sort_bytes(column: pa.Array, are_distinct: bool = False) -> SortedRows:
    order = np.arange(len(column), dtype=np.int32)
    starts_group = order == 0
    # `tied` is the unsettled places in `order`. The rows of each group share `depth` bytes.
    tied, depth = order.copy(), 0
    for _ in range(_ROUNDS):
        if len(tied) < _FEW_ROWS:
            break
        # Indexing by a slice copies nothing.
        places = tied if len(tied) < len(order) else slice(None)
        rows = order[places]
        packed = np.cumsum(starts_group[places], dtype=np.uint64)
        packed -= np.uint64(1)
        free_bits = 64 - (len(rows) - 1).bit_length() - int(packed[-1]).bit_length()
        next_depth = _pack_varying_bits(column, rows, depth, packed, free_bits)
        moves, splits = sort_packed(packed)
        del packed
        order[places] = rows = rows.take(moves)
        starts_group[places] = splits
        if next_depth is None:
            return SortedRows(order, starts_group)
        still_tied = tied_places(splits)
        if len(still_tied) and not are_distinct:
            is_mixed = _in_mixed_groups(column, rows.take(still_tied), splits.take(still_tied))
            still_tied = still_tied[is_mixed]
        tied, depth = tied.take(still_tied), next_depth
    if len(tied):
        order[tied] = rows = _by_comparing(column, order, tied)
        starts_group[tied] = True if are_distinct else _differs(column, rows)
    return SortedRows(order, starts_group)


def _by_comparing(column: pa.Array, order: Numbers, places: Numbers) -> Numbers:
    """The rows that belong at `places`, which are whole groups of `order`."""
    rows, offsets = order[places], offsets_of(column)
    # Arrow sorts only a whole array, and a copy of much of the column would not fit beside it.
    if 4 * int((offsets[1:][rows] - offsets[rows]).sum()) > data_bytes(column):
        return pc.sort_indices(column).to_numpy()[places]  # type: ignore[no-any-return]
    return rows[pc.sort_indices(take(column, rows)).to_numpy()]  # type: ignore[no-any-return]


def _in_mixed_groups(column: pa.Array, rows: Numbers, starts_group: Numbers) -> Numbers:
    """Whether the group of each of `rows` holds more than one value."""
    groups = np.cumsum(starts_group, dtype=np.int32)
    is_mixed = np.zeros(groups[-1] + 1, np.bool_)
    is_mixed[groups[_differs(column, rows) & ~starts_group]] = True
    return is_mixed.take(groups)


def _pack_varying_bits(
    column: pa.Array, rows: Numbers, depth: int, packed: Numbers, free_bits: int
) -> int | None:
    """Shift into `packed` the first bits, from byte `depth` on, that not all the rows share.

    Returns how many bytes that covers, or None if rows that tie on it are equal.
    """
    offsets = offsets_of(column)
    starts = offsets.take(rows)
    lengths = offsets[1:].take(rows) - starts
    shortest, longest = int(lengths.min()), int(lengths.max())
    for _ in range(_MAX_WORDS_PER_ROUND):
        if depth >= longest:
            return None if shortest == longest else depth
        words = words_at(data_of(column), starts + np.int32(depth))
        if shortest < depth + 8:
            words &= LEADING_MASKS.take(lengths - depth, mode="clip")
        varying = int(np.bitwise_or.reduce(words) ^ np.bitwise_and.reduce(words))
        if varying:
            top, bottom = varying.bit_length(), (varying & -varying).bit_length() - 1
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


def words_at(data: Numbers, starts: Numbers) -> Numbers:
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


def _differs(column: pa.Array, rows: Numbers) -> Numbers:
    """Whether each of `rows` differs from the one before it."""
    differs = np.ones(len(rows), np.bool_)
    step = rows_per_slice(len(column), data_bytes(column))
    for start in range(1, len(rows), step):
        part = take(column, rows[start - 1 : start + step])
        differs[start : start + step] = pc.not_equal(part[1:], part[:-1]).to_numpy(False)
    return differs
