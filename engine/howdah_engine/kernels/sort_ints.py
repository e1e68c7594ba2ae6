"""The one sort that all others come down to: of integers, each packed with its row's number."""

from typing import NamedTuple

import numpy as np

from howdah_engine.kernels.arrays import Numbers


class Order(NamedTuple):
    """Rows that are equal keep their order, and make a *run*."""

    rows: Numbers
    is_new: Numbers  # For each place in `rows`, whether it starts a run.

    def ranks(self) -> Numbers:
        """For each row, how many runs come before its own."""
        ranks = np.empty(len(self.rows), np.int32)
        ranks[self.rows] = np.cumsum(self.is_new, dtype=np.int32) - 1
        return ranks


def sort_packed(packed: Numbers) -> Order:
    """Of unsigned 64-bit numbers that leave room for a row's number. They are overwritten."""
    row_bits = (len(packed) - 1).bit_length()
    packed <<= np.uint64(row_bits)
    packed |= np.arange(len(packed), dtype=np.uint32)
    packed.sort()
    rows = packed.astype(np.int32)
    rows &= np.int32((1 << row_bits) - 1)
    packed >>= np.uint64(row_bits)
    return Order(rows, changes(packed))


def stable_order(numbers: Numbers) -> Numbers:
    """The rows by rising number, and equal numbers by row. Numbers are from 0 to 2**31."""
    return sort_packed(numbers.astype(np.uint64)).rows


def in_shared_runs(is_new: Numbers) -> Numbers:
    """The places whose run has more than one."""
    is_alone = is_new.copy()
    is_alone[:-1] &= is_new[1:]
    return np.flatnonzero(~is_alone)


def changes(numbers: Numbers) -> Numbers:
    """Whether each number differs from the one before it."""
    differs = np.ones(len(numbers), np.bool_)
    np.not_equal(numbers[1:], numbers[:-1], out=differs[1:])
    return differs
