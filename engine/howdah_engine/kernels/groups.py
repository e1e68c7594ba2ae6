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


def best_rows(
    fields: Sequence[Field], groups: Numbers, most: int, are_largest: bool, last_wins: bool = False
) -> Numbers:
    """Each group's `most` least or largest rows, the best first. Of equal rows the first wins."""
    starts = starts_from(np.bincount(groups))
    counts = np.minimum(np.diff(starts), min(most, len(groups)))
    rows = np.arange(len(groups))
    if most == 1 and isinstance(first := fields[0], np.ndarray):
        # Only the rows that tie for the best first field need sorting.
        best = fold_numbers(np.maximum if are_largest else np.minimum, first, groups, len(counts))
        rows = np.flatnonzero(first == best.take(groups))
        starts = starts_from(np.bincount(groups.take(rows)))
    # The sort is stable, and the largest are read from its end.
    rows = rows[::-1] if are_largest != last_wins else rows
    order = sort_rows([rows_of(field, rows) for field in (groups, *fields)]).rows
    places = -ranges(1 - starts[1:], counts) if are_largest else ranges(starts[:-1], counts)
    return rows.take(order.take(places))


def distinct_rows(fields: Sequence[Field], groups: Numbers) -> Numbers:
    """The rising rows in which a group has a value for the first time."""
    return np.sort(distinct([groups, *fields]).firsts)
