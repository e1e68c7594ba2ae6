"""Keys and values of every kind, and how Python itself would group them."""

from collections import namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
from hypothesis import strategies as st

Point = namedtuple("Point", "x y")

_EDGES = [
    sign * (2**bits + step)
    for sign in (1, -1)
    for bits in (0, 53, 63, 64, 1024)
    for step in (-1025, -1, 0, 1)
]
integers = st.integers(-3, 3) | st.integers() | st.sampled_from(_EDGES)
floats = st.floats() | st.sampled_from([0.0, -0.0, 1.0, 0.5, 2.0**53, 2.0**63, -(2.0**63), 2.0**64])
decimals = (
    st.decimals(allow_nan=False)
    | st.sampled_from(["1", "1.00", "0.1", "0.5", "-0", "NaN", "1e-9999", "-1e9999"]).map(Decimal)
    | st.sampled_from(_EDGES).map(lambda edge: Decimal(f"{edge}.5"))
)
numbers = integers | floats | decimals | st.booleans()
texts = st.text("ab\0\1é\uffff\udc80\udcc3\udca9😀", max_size=4)
binaries = st.lists(st.sampled_from(b"ab\0\1\xff"), max_size=4).map(bytes)
naive_times = st.datetimes() | st.just(datetime(2020, 1, 1))
dates = st.dates() | st.just(date(2020, 1, 1))
aware_times = st.sampled_from([UTC, timezone(timedelta(hours=2))]).flatmap(
    lambda zone: st.integers(0, 4).map(lambda hour: datetime(2020, 1, 1, hour, tzinfo=zone))
)
ORDERED_KINDS = [numbers, texts, binaries, naive_times, dates, aware_times]

_atoms = st.one_of(st.none(), *ORDERED_KINDS)
keys = st.recursive(
    _atoms,
    lambda inner: st.lists(inner, max_size=3).map(tuple) | st.builds(Point, inner, inner),
    max_leaves=5,
)
numpy_numbers = st.sampled_from(
    [
        np.True_,
        np.uint8(200),
        np.int64(-(2**63)),
        np.uint64(2**64 - 1),
        np.float32(0.1),
        np.float64("nan"),
    ]
)
odd_times = st.sampled_from(
    [
        datetime(2020, 1, 1, fold=1),
        datetime(2020, 1, 1, 0, 0, 0, 5, timezone(timedelta(hours=2), "East")),
        datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=timezone(timedelta(0), "Z")),
        datetime.max.replace(tzinfo=timezone.min),
    ]
)
values = st.recursive(
    _atoms | numpy_numbers | odd_times | st.timedeltas(),
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple)
        | st.builds(Point, inner, inner)
        | st.lists(inner, max_size=2)
        | st.dictionaries(texts, inner, max_size=2)
    ),
    max_leaves=6,
)


def identity(key):
    """Equal for the keys that are one group."""
    if isinstance(key, tuple):
        return tuple(map(identity, key))
    return ... if key != key else key
