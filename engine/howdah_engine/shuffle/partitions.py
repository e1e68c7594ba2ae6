"""Which reducer a key goes to. The answer depends on the key alone, in every process."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from howdah_engine.columnar.key_bytes import BYTES, STR
from howdah_engine.columnar.keys import Keys
from howdah_engine.kernels.arrays import Numbers, data_of, offsets_of

_INVERSE_OF_31 = pow(31, -1, 1 << 32)
_SLICE_BYTES = 128 << 10


def hadoop_hash(column: pa.Array, seed: int | Numbers = 1) -> Numbers:
    """`h = 31 * h + byte` over each row's signed bytes, from `h = seed`, as unsigned 32 bits.

    31 has an inverse modulo 2**32, so a row's hash is a plain sum of `byte / 31**position`,
    multiplied by the power at which the row ends. One running sum then serves every row. For "ab",
    from a seed of 1, that is 31**2 + (97 / 31 + 98 / 31**2) * 31**2:

    >>> hadoop_hash(pa.array([b"ab", b"c"])).tolist(), [31 * (31 + 97) + 98, 31 + 99]
    ([4066, 130], [4066, 130])
    """
    offsets, data = offsets_of(column), data_of(column).view(np.int8)
    lengths = offsets[1:] - offsets[:-1]
    size = max(min(_SLICE_BYTES, int(offsets[-1] - offsets[0])), int(lengths.max(initial=0)))
    powers, inverses = _powers(31, size + 1), _powers(_INVERSE_OF_31, size + 1)[1:]
    hashes: Numbers = powers[lengths] * np.asarray(seed, np.uint32)
    row = 0
    while row < len(column):
        limit = np.int32(min(int(offsets[row]) + size, int(offsets[-1])))
        end = int(offsets.searchsorted(limit, "right")) - 1
        bounds = offsets[row : end + 1] - offsets[row]
        sums = np.zeros(bounds[-1] + 1, np.uint32)
        sums[1:] = data[offsets[row] : offsets[end]]
        sums[1:] *= inverses[: bounds[-1]]
        at_bounds = np.cumsum(sums, out=sums)[bounds]
        hashes[row:end] += (at_bounds[1:] - at_bounds[:-1]) * powers[bounds[1:]]
        row = end
    return hashes


def partition_of_hash(hashes: Numbers, reducers: int) -> Numbers:
    return ((hashes & np.uint32(0x7FFFFFFF)) % np.uint32(reducers)).astype(np.int32)


def by_hash(keys: Keys, reducers: int) -> Numbers:
    """A `str` or `bytes` key goes where Hadoop sends the same `Text`."""
    if (text := keys.text()) is not None:
        return partition_of_hash(hadoop_hash(text), reducers)
    whole = keys.whole_bytes()
    # With this seed the tag leaves the hash at 1, as if it had not been there.
    tags = data_of(whole)[offsets_of(whole)[:-1]].astype(np.uint32)
    hashes = hadoop_hash(whole, (np.uint32(1) - tags) * np.uint32(_INVERSE_OF_31))
    # The bytes of numbers are too regular for that hash to spread them, so stir it.
    stirred = (hashes.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33)
    is_text = (tags == STR[0]) | (tags == BYTES[0])
    return partition_of_hash(np.where(is_text, hashes, stirred.astype(np.uint32)), reducers)


def by_choice(choices: list[Any], reducers: int) -> Numbers:
    """Each choice of the job's own partitioner is a partition's number, or something to hash."""
    if set(map(type, choices)) == {int}:
        return np.array([choice % reducers for choice in choices], np.int32)
    partitions = by_hash(Keys.of(choices), reducers)
    for row, choice in enumerate(choices):
        # 1.0 and True are the same key as 1, so they must name the same partition.
        if type(choice) is not str and _is_whole(choice):
            partitions[row] = int(choice) % reducers
    return partitions


def by_range(keys: Keys, bounds: Sequence[bytes]) -> Numbers:
    """The keys must rise. Partition `i + 1` starts at the key whose bytes are `bounds[i]`."""
    rows = range(len(keys))
    first, last = (bisect_right(bounds, keys.bytes_at(row)) for row in (0, len(keys) - 1))
    cuts = [bisect_left(rows, bound, key=keys.bytes_at) for bound in bounds[first:last]]
    return np.repeat(np.arange(first, last + 1, dtype=np.int32), np.diff([0, *cuts, len(keys)]))


def _is_whole(value: Any) -> bool:
    if isinstance(value, Decimal):
        return value.is_finite() and value == value.to_integral_value()
    if isinstance(value, float | np.floating):
        return float(value).is_integer()
    return isinstance(value, int | np.integer | np.bool_)


def _powers(base: int, count: int) -> Numbers:
    powers = np.full(count, base, np.uint32)
    powers[0] = 1
    return np.cumprod(powers, out=powers)
