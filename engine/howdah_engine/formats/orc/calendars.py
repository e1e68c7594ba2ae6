"""ORC stores a date as its days since 1970, and programs disagree on what the early ones mean.

Java's library, and so Spark and Hive, has the Julian calendar before the Gregorian began. Arrow and
Python have the Gregorian throughout, so Spark's 0001-01-01 would be their 0000-12-30.
"""

import numpy as np
import pyarrow as pa

from howdah_engine.formats.arrow.casting import items_of, leaves, list_of, numbers_of, struct_of

_FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15
_JULIAN_MARCH_OF_YEAR_0 = -719_470


def has_early_dates(array: pa.Array) -> bool:
    found = (numbers_of(dates.view(pa.int32())) for _, dates in leaves(array, "date32"))
    return any((days < _FIRST_GREGORIAN_DAY).any() for days in found)


def from_julian(array: pa.Array) -> pa.Array:
    """Each date, at any depth, gets the year, month and day that it has in Java."""
    if not has_early_dates(array):
        return array
    kind, is_null = array.type, array.is_null()
    if pa.types.is_struct(kind):
        return struct_of(list(map(from_julian, array.flatten())), list(kind), is_null)
    if pa.types.is_nested(kind):
        counts, items = items_of(array)
        return list_of(counts, from_julian(items), is_null, kind)
    days = numbers_of(array.view(pa.int32()))
    # The calendars drift apart by a leap day in three centuries of four.
    centuries = (4 * (days - _JULIAN_MARCH_OF_YEAR_0) + 3) // 146_100
    days = days - (centuries - centuries // 4 - 2) * (days < _FIRST_GREGORIAN_DAY)
    return pa.array(days.astype(np.int32), kind, mask=is_null.to_numpy(zero_copy_only=False))
