"""Folds the rows of each group. `groups` has each row's group, from 0 up, and none is empty.

>>> numbers, groups = np.array([5, 7, 5, 6]), np.array([0, 1, 0, 0])
>>> fold_numbers(np.add, numbers, groups, 2).tolist()
[16, 7]
>>> best_rows([numbers], groups, 2, are_largest=True).tolist()
[3, 0, 1]
>>> distinct_rows([numbers], groups).tolist()
[0, 1, 3]
"""

from collections.abc import Sequence

import numpy as np

from howdah_engine.kernels.arrays import Numbers, ranges, starts_from
from howdah_engine.kernels.sort_rows import Field, distinct, rows_of, sort_rows


def fold_numbers(operation: np.ufunc, numbers: Numbers, groups: Numbers, count: int) -> Numbers:
    """Add, or take the least or greatest. It goes row by row, so floats are added as in a loop."""
    results = np.zeros(count, numbers.dtype)
    if operation is not np.add:
        results[groups] = numbers  # Any of a group's own values will do to start from.
    with np.errstate(all="ignore"):  # Python's floats overflow in silence too.
        operation.at(results, groups, numbers)
    return results


def may_overflow(integers: Numbers) -> bool:
    """Whether a sum of some of these might not fit in 64 bits."""
    return max(int(integers.max()), -int(integers.min())) * len(integers) >= 2**63


def best_rows(fields: Sequence[Field], groups: Numbers, most: int, are_largest: bool) -> Numbers:
    """Each group's `most` least or largest rows, the best first. Of equal rows the earlier wins."""
    starts = starts_from(np.bincount(groups))
    counts = np.minimum(np.diff(starts), min(most, len(groups)))
    if not are_largest:
        return sort_rows([groups, *fields]).rows.take(ranges(starts[:-1], counts))
    # The sort is stable, so it takes the rows backwards, and its result is read backwards.
    backwards = np.arange(len(groups))[::-1]
    order = sort_rows([rows_of(field, backwards) for field in (groups, *fields)]).rows
    return backwards.take(order.take(-ranges(1 - starts[1:], counts)))


def distinct_rows(fields: Sequence[Field], groups: Numbers) -> Numbers:
    """The rising rows in which a group has a value for the first time."""
    return np.sort(distinct([groups, *fields]).firsts)
