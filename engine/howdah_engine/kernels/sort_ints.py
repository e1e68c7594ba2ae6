"""Sorts integers, each packed with its row's number. Every other sort comes down to this one.

NumPy sorts values far faster than it finds their order. So the row's number goes into a value's low
bits, which also makes the sort stable. With two bits for the row, 5, 3, 5 are packed as 101|00,
011|01, 101|10. Once those are sorted, their low bits are the order:

>>> sort_packed(np.array([5, 3, 5], np.uint64))
SortedRows(rows=array([1, 0, 2], dtype=int32), starts_group=array([ True,  True, False]))
"""

from typing import NamedTuple

import numpy as np

from howdah_engine.kernels.arrays import Numbers


class SortedRows(NamedTuple):
    """Row numbers in sorted order. Rows that are equal keep their order, and make a *group*."""

    rows: Numbers
    starts_group: Numbers  # For each place in `rows`, whether it starts a group.

    def ranks(self) -> Numbers:
        """For each row, how many groups come before its own."""
        ranks = np.empty(len(self.rows), np.int32)
        ranks[self.rows] = np.cumsum(self.starts_group, dtype=np.int32) - 1
        return ranks


def sort_packed(packed: Numbers) -> SortedRows:
    """Sort unsigned 64-bit numbers that leave room for a row's number, overwriting them."""
    row_bits = (len(packed) - 1).bit_length()
    packed <<= np.uint64(row_bits)
    packed |= np.arange(len(packed), dtype=np.uint32)
    packed.sort()
    rows = packed.astype(np.int32)
    rows &= np.int32((1 << row_bits) - 1)
    packed >>= np.uint64(row_bits)
    return SortedRows(rows, changes(packed))


def stable_order(numbers: Numbers) -> Numbers:
    """The rows by rising number, and equal numbers by row. Numbers are from 0 to 2**31."""
    return sort_packed(numbers.astype(np.uint64)).rows


def tied_places(starts_group: Numbers) -> Numbers:
    """The places whose group has more than one row."""
    is_alone = starts_group.copy()
    is_alone[:-1] &= starts_group[1:]
    return np.flatnonzero(~is_alone)


def changes(numbers: Numbers) -> Numbers:
    """Whether each number differs from the one before it."""
    differs = np.ones(len(numbers), np.bool_)
    np.not_equal(numbers[1:], numbers[:-1], out=differs[1:])
    return differs
