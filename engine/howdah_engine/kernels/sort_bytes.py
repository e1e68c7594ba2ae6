"""Puts the rows of a binary column in byte order.

Each round sorts on the next bits that tell rows apart, and leaves only the ties for the next.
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
from howdah_engine.kernels.sort_ints import Order, in_shared_runs, sort_packed

_FEW_ROWS = 1000  # Below this, comparing strings costs less than NumPy's calls.
_ROUNDS = 4
_MAX_WORDS_PER_ROUND = 16
_LONG_PREFIX_BYTES = 24
KEPT_BYTES = np.array([(1 << 64) - (1 << (64 - 8 * count)) for count in range(9)], np.uint64)


def sort_bytes(column: pa.Array, are_distinct: bool = False) -> Order:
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
        packed = np.cumsum(is_new[places], dtype=np.uint64)
        packed -= np.uint64(1)
        free_bits = 64 - (len(rows) - 1).bit_length() - int(packed[-1]).bit_length()
        next_depth = _pack_telling_bits(column, rows, depth, packed, free_bits)
        moves, starts_run = sort_packed(packed)
        del packed
        order[places] = rows = rows.take(moves)
        is_new[places] = starts_run
        if next_depth is None:
            return Order(order, is_new)
        shared = in_shared_runs(starts_run)
        if len(shared) and not are_distinct:
            shared = shared[_in_unequal_runs(column, rows.take(shared), starts_run.take(shared))]
        tied, depth = tied.take(shared), next_depth
    if len(tied):
        order[tied] = rows = _by_comparing(column, order, tied)
        is_new[tied] = True if are_distinct else _differs(column, rows)
    return Order(order, is_new)


def _by_comparing(column: pa.Array, order: Numbers, places: Numbers) -> Numbers:
    """The rows that belong at `places`, which are whole runs of `order`."""
    rows, offsets = order[places], offsets_of(column)
    # Arrow sorts only a whole array, and a copy of much of the column would not fit beside it.
    if 4 * int((offsets[1:][rows] - offsets[rows]).sum()) > data_bytes(column):
        return pc.sort_indices(column).to_numpy()[places]  # type: ignore[no-any-return]
    return rows[pc.sort_indices(take(column, rows)).to_numpy()]  # type: ignore[no-any-return]


def _in_unequal_runs(column: pa.Array, rows: Numbers, starts_run: Numbers) -> Numbers:
    """Whether the run of each of `rows` holds more than one value."""
    runs = np.cumsum(starts_run, dtype=np.int32)
    is_unequal = np.zeros(runs[-1] + 1, np.bool_)
    is_unequal[runs[_differs(column, rows) & ~starts_run]] = True
    return is_unequal.take(runs)


def _pack_telling_bits(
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
            words &= KEPT_BYTES.take(lengths - depth, mode="clip")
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
