import itertools
import tracemalloc
from collections import namedtuple
from datetime import date, datetime, timedelta, tzinfo
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import key_bytes
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels import sort_bytes
from howdah_engine.kernels import sort_rows as row_sorting
from howdah_engine.kernels.sort_rows import sort_rows
from howdah_engine.protocol.errors import BadKey
from howdah_engine.shuffle.partitions import by_choice, by_hash, hadoop_hash
from tests.engine import strategies
from tests.engine.strategies import identity

REGULAR_KINDS = [
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(2**63, 2**64 - 1),
    strategies.floats,
    strategies.texts,
    strategies.binaries,
    strategies.dates,
    strategies.naive_times.filter(lambda time: not time.fold),
]


@given(st.lists(strategies.keys, min_size=2, max_size=12))
def test_keys_have_equal_bytes_just_when_they_are_equal(keys):
    for a, b in itertools.combinations(keys, 2):
        assert (key_bytes(a) == key_bytes(b)) == (identity(a) == identity(b))


@pytest.mark.parametrize("kind", range(len(strategies.ORDERED_KINDS)))
@given(st.data())
def test_keys_of_one_kind_sort_as_in_python(kind, data):
    atoms = strategies.ORDERED_KINDS[kind].filter(lambda key: key == key)
    for strategy in (atoms, st.lists(atoms, max_size=3).map(tuple)):
        keys = data.draw(st.lists(strategy, max_size=12))
        assert sorted(keys, key=key_bytes) == sorted(keys)


@given(st.lists(strategies.keys, min_size=1) | st.lists(strategies.numbers, min_size=1))
def test_a_column_of_keys_has_the_bytes_of_each(keys):
    column = Keys.of(keys)
    assert column.whole_bytes().to_pylist() == [key_bytes(key) for key in keys]
    assert repr(columns.values_of(column.column)) == repr(keys)


@given(
    st.lists(st.lists(strategies.values, min_size=1, max_size=8), min_size=1, max_size=4), st.data()
)
def test_values_keep_their_types_through_joining_moving_and_slicing(lists, data):
    everything = [value for values in lists for value in values]
    column = columns.concat([columns.column_of(values) for values in lists])
    rows = data.draw(st.permutations(range(len(everything))))
    start = data.draw(st.integers(0, len(rows) - 1))
    rest = columns.take_rows(column, np.array(rows))[start:]
    expected = [everything[row] for row in rows[start:]]
    assert repr(columns.values_of(columns.concat([rest, rest]))) == repr(expected * 2)


def test_numpy_scalars_become_pythons():
    day, moment = np.datetime64("2020-01-02"), np.datetime64("2020-01-02T03:04:05", "ns")
    keys = [
        np.int32(1),
        np.float64(0.5),
        np.str_("a"),
        (np.bool_(True), np.uint64(2**63)),
        day,
        moment,
    ]
    expected = [1, 0.5, "a", (True, 2**63), date(2020, 1, 2), datetime(2020, 1, 2, 3, 4, 5)]
    assert repr(columns.values_of(Keys.of(keys).column)) == repr(expected)


@given(st.lists(strategies.numpy_numbers, min_size=1))
def test_numpy_numbers_in_any_tuple_become_pythons(numbers):
    keys = [(number, strategies.Point("a", number)) for number in numbers]
    plain = [(number.item(), strategies.Point("a", number.item())) for number in numbers]
    assert repr(columns.values_of(Keys.of(keys).column)) == repr(plain)
    assert Keys.of(keys).whole_bytes().to_pylist() == list(map(key_bytes, plain))


def test_times_keep_their_zones_rules():
    class Autumn(tzinfo):
        def utcoffset(self, time):
            return timedelta(hours=2 - time.fold)

    zone = Autumn()
    times = [datetime(2020, 10, 25, 2, 30, fold=fold, tzinfo=zone) for fold in (0, 1)]
    first, second = columns.values_of(columns.column_of(times))
    assert first.tzinfo is second.tzinfo
    assert first.utcoffset() - second.utcoffset() == timedelta(hours=1)


def test_a_column_may_hold_any_number_of_classes():
    values = [namedtuple(f"Row{n}", "x")(n) for n in range(300)] + [1, [2]]
    assert repr(columns.values_of(columns.column_of(values))) == repr(values)


def test_a_subclass_of_str_meets_the_plain_string():
    colour = StrEnum("Colour", ["red"])
    assert len(set(Keys.of([colour.red, "red"]).whole_bytes().to_pylist())) == 1


@pytest.mark.parametrize(
    "key",
    [
        [1],
        {"a": 1},
        {1},
        ("a", [1]),
        object(),
        1j,
        timedelta(1),
        strategies.Point(1, [2]),
        np.arange(2),
    ],
)
def test_any_other_key_is_refused_with_what_to_use(key):
    with pytest.raises(BadKey, match="Use a tuple"):
        Keys.of(["fine", key])


def java_hash(data, seed=1):
    for byte in data:
        seed = (31 * seed + byte - 256 * (byte > 127)) % 2**32
    return seed


def test_text_is_hashed_as_hadoop_hashes_it():
    hashes = hadoop_hash(pa.array([b"", b"a", b"hello", "é".encode()])) & 0x7FFFFFFF
    assert hashes.tolist() == [1, 128, 127791473, 2147482631]
    random = np.random.default_rng(1)
    rows = [random.bytes(size) for size in [*random.integers(0, 900, 400), 140_000, 0, 3]]
    assert hadoop_hash(pa.array(rows)[1:], 0).tolist() == [java_hash(row, 0) for row in rows[1:]]


@given(st.lists(strategies.keys, min_size=1, max_size=8))
def test_a_keys_partition_does_not_depend_on_its_neighbours(keys):
    assert by_hash(Keys.of(keys), 7).tolist() == [by_hash(Keys.of([key]), 7)[0] for key in keys]
    assert by_choice(keys, 7).tolist() == [by_choice([key], 7)[0] for key in keys]


@pytest.mark.parametrize("reducers", [2, 16, 31])
def test_regular_numbers_spread_over_the_partitions(reducers):
    sizes = np.bincount(by_hash(Keys.of(list(range(0, 640_000, 64))), reducers))
    assert sizes.max() < 1.25 * 10_000 / reducers


@pytest.mark.parametrize("prefix", [b"", b"http://example.com/" * 30])
@pytest.mark.parametrize(
    ("alphabet", "lengths"),
    [
        (b"\0\1", (0, 40)),
        (b"ab\xff", (0, 9)),
        (b"ab", (24, 25)),
        (bytes(range(256)), (10, 11)),
        (b"\0", (0, 300)),
    ],
)
@pytest.mark.parametrize("heads", [1, 40])
def test_many_rows_are_ordered_as_python_orders_them(prefix, alphabet, lengths, heads):
    random, letters = np.random.default_rng(2), np.frombuffer(alphabet, np.uint8)
    starts = [random.bytes(20 * (heads > 1)) for _ in range(heads)]
    rows = [
        prefix + starts[row % heads] + random.choice(letters, size).tobytes()
        for row, size in enumerate(random.integers(*lengths, 4000))
    ]
    rows += rows[:50]
    assert_orders(sort_rows([pa.array([b"cut off", *rows])[1:]]), rows)
    rows = list(dict.fromkeys(rows))
    assert_orders(sort_rows([pa.array(rows)], are_distinct=True), rows)


def assert_orders(order, rows):
    assert order.rows.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert order.starts_group.tolist() == [
        True,
        *(a != b for a, b in itertools.pairwise(sorted(rows))),
    ]


@given(st.lists(st.sampled_from(REGULAR_KINDS), min_size=1, max_size=4), st.data())
def test_sorting_by_fields_agrees_with_the_keys_bytes(kinds, data):
    choices = [data.draw(st.lists(kind, min_size=1, max_size=5)) for kind in kinds]
    random = data.draw(st.randoms(use_true_random=True))
    count = data.draw(st.sampled_from([1, 2, 30, 1100]))
    keys = [(random.choice(choices[0]), tuple(map(random.choice, choices))) for _ in range(count)]
    column = Keys.of(keys).sortable()
    assert column.sort is None
    assert_orders(sort_rows(column.fields()), column.whole_bytes().to_pylist())
    assert column.bytes_at(count - 1) == key_bytes(keys[-1])


@pytest.mark.parametrize("fields", ["ui", "iu", "uuu", "rfr", "ffr", "rurf"])
def test_ties_on_fields_that_seldom_repeat_go_to_the_next(fields):
    random = np.random.default_rng(3)
    makers = {
        "u": lambda: random.bytes(12).hex(),
        "r": lambda: "ab"[random.integers(2)],
        "i": lambda: int(random.integers(-(2**63), 2**63)),
        "f": lambda: 1 + int(random.integers(4)) * 2.0**-52 + int(random.integers(2)) * -9.0,
    }
    keys = [tuple(makers[field]() for field in fields) for _ in range(3000)]
    keys += [(*key[:-1], makers[fields[-1]]()) for key in keys[:20]] + keys[:10]
    assert_orders(sort_rows(Keys.of(keys).fields()), keys)


def test_keys_that_tie_on_very_many_fields_are_sorted_in_little_memory():
    random = np.random.default_rng(4)
    table = random.integers(0, 2**64, (500, 1500), np.uint64).repeat(2, axis=0)
    table[::7, -1] = 0
    fields = list(table.T)
    tracemalloc.start()
    try:
        order = sort_rows(fields)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_orders(order, table.tolist())
    assert peak_bytes < table.nbytes / 2


def test_rows_that_differ_only_in_their_last_zeros_are_told_apart():
    rows = [b"a" + bytes(-row % 5) for row in range(2000)]
    assert_orders(sort_bytes.sort_bytes(pa.array(rows)), rows)


def test_distinct_keys_may_share_their_first_field():
    keys = [("ab"[row % 2], -row) for row in range(200)]
    assert_orders(sort_rows(Keys.of(keys).fields(), are_distinct=True), keys)


def arrows_peak_bytes(work):
    """`work` may keep nothing of Arrow's, since the pool goes with this call."""
    usual = pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(usual))
    try:
        work()
    finally:
        pa.set_memory_pool(usual)
    return pool.max_memory()


def test_the_bytes_of_many_mixed_keys_are_made_in_little_memory():
    keys = [(None if row % 999 == 0 else f"{row:1000}", row) for row in range(40_000)]
    column = Keys.of(keys)
    assert column.whole_bytes().to_pylist() == list(map(key_bytes, keys))
    assert 0 < arrows_peak_bytes(column.whole_bytes) < 2.5 * column.column.nbytes


@pytest.mark.parametrize("long_every", [1, 2, 1000])
def test_rows_that_differ_only_far_in_are_sorted_without_a_copy(long_every):
    rows = [
        b"%d%1000d" % (row % 7, -row % 9001) if row % long_every == 0 else b"%9d" % -row
        for row in range(50_000)
    ]
    column = pa.array(rows)
    assert_orders(sort_rows([column]), rows)
    assert arrows_peak_bytes(lambda: sort_bytes.sort_bytes(column)) < 12 << 20


@pytest.mark.parametrize("as_order", [False, True])
def test_the_cost_of_flags_covers_the_bytes_that_they_may_be_sorted_by(as_order):
    flags = Keys.of([(True,) * 16] * 999 + [(None,) * 16])
    numbers = columns.repeated(1, 1000)
    chunk = PairBatch(Keys(numbers), numbers, flags) if as_order else PairBatch(flags, numbers)
    assert chunk.cost() > 2 * (flags.column.nbytes + flags.whole_bytes().nbytes)


@pytest.mark.parametrize("rows_for_buckets", [1, 10**9])
@given(st.lists(st.binary(max_size=3), min_size=1, max_size=60))
def test_hashing_numbers_equal_rows_alike(monkeypatch, rows_for_buckets, rows):
    monkeypatch.setattr(row_sorting, "_ROWS_FOR_BUCKETS", rows_for_buckets)
    found, numbers = row_sorting.hashed(pa.array([b"cut off", *rows])[1:])
    assert sorted(found.to_pylist()) == sorted(set(rows))
    assert found.take(numbers).to_pylist() == rows
