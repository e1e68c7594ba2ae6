"""The loop that is written to fit a job's pairs gives what a plain one would."""

import random
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.snapshots import snapshot
from howdah_engine.protocol.errors import BadKey, JobMistake
from howdah_engine.python.collector import MAX_KEY_ARRAYS, MAX_VALUE_ARRAYS, ColumnCollector, Yields
from howdah_engine.python.shapes import loop_for
from tests.engine import strategies
from tests.engine.strategies import Point


def collected(pairs, count=16, room=1 << 20):
    collector, pairs, has_more = ColumnCollector("mapper", Yields()), iter(pairs), True
    while has_more:
        has_more = collector.take(pairs, count, room)
        if collector.count:
            yield collector.columns()


def pairs_of(batches):
    return [pair for batch in batches for pair in zip(*map(columns.values_of, batch), strict=True)]


@given(st.lists(st.tuples(strategies.keys, strategies.values), min_size=1, max_size=6), st.data())
def test_the_pairs_do_not_depend_on_the_shapes_that_were_learnt(choices, data):
    runs = data.draw(st.lists(st.tuples(st.sampled_from(choices), st.integers(1, 40)), max_size=12))
    pairs = [pair for pair, length in runs for _ in range(length)]
    batches = list(collected(pairs))
    assert repr(pairs_of(batches)) == repr(pairs)
    for start, (keys, _) in zip(range(0, len(pairs), 16), batches, strict=True):
        assert keys.type == Keys.of([key for key, _ in pairs[start : start + 16]]).column.type


@pytest.mark.parametrize("usual", [1, None, (1, 2), ("a", (1, 2))])
@pytest.mark.parametrize("odd", [True, 1.0, 2**64, [1, 2], (True, 2), (1, 2, 3), ("a", [1, 2])])
def test_a_late_value_that_only_looks_like_the_others_keeps_its_type(usual, odd):
    pairs = [("a", usual)] * 100 + [("b", odd), ("c", usual)]
    assert repr(pairs_of(collected(pairs))) == repr(pairs)


@pytest.mark.parametrize("wrap", [lambda seen: seen, lambda seen: (1, seen)])
def test_a_late_value_that_can_change_is_kept_as_it_was(wrap):
    def pairs():
        yield from [("a", wrap((0,)))] * 100
        seen = []
        for number in range(2):
            seen.append(number)
            yield "b", wrap(seen)

    assert pairs_of(collected(pairs()))[100:] == [("b", wrap([0])), ("b", wrap([0, 1]))]


@pytest.mark.parametrize("item", [["a", "b"], "ab", {"a": 0, "b": 1}, ("a", "b", "c"), ("a",)])
def test_a_late_item_that_is_no_pair_is_refused(item):
    with pytest.raises(JobMistake, match="not a \\(key, value\\) pair"):
        list(collected([("a", "b")] * 100 + [item]))


@pytest.mark.parametrize("key", [["a", 1], ("a", [1])])
def test_a_late_bad_key_is_refused(key):
    with pytest.raises(BadKey):
        list(collected([(("a", 1), 1)] * 100 + [(key, 1)]))


@pytest.mark.parametrize("wrap", [str, str.encode, lambda text: (1, (text,)), lambda text: [text]])
def test_values_that_turn_large_end_a_batch_early(wrap):
    pairs = [("a", wrap(""))] * 160 + [("a", wrap("x" * 6000))] * 16
    sizes = [len(keys) for keys, _ in collected(pairs, room=10_000)]
    assert sizes == [16] * 10 + [2] * 8


@pytest.mark.parametrize(
    "wrap", [str, str.encode, lambda text: (1, (text,)), lambda text: Point(1, text)]
)
def test_keys_that_turn_large_end_a_batch_early(wrap):
    pairs = [(wrap(""), 1)] * 3000 + [(wrap("x" * 10_000), 1)] * 2000
    batches = list(collected(pairs, count=10_000))
    assert pairs_of(batches) == pairs
    assert max(keys.nbytes for keys, _ in batches) < 300 * 10_000


@pytest.mark.parametrize("count", [1, 126, 127, 128, 254, 3000])
def test_a_batch_has_as_many_pairs_as_were_asked_for(count):
    batches = list(collected([(number, 1) for number in range(2 * count + 1)], count))
    assert [len(keys) for keys, _ in batches] == [count, count, 1]


@pytest.mark.parametrize("value", [((0.5,) * 16,) * 16, ((("a",) * 16,) * 16,) * 16])
def test_very_wide_values_are_weighed_and_take_one_column(value):
    pairs = [("a", value)] * 64
    batches = list(collected(pairs, room=5000))
    assert pairs_of(batches) == pairs
    assert {values.type for _, values in batches} == {columns.PICKLES}


def ragged(dice, depth=2):
    return tuple(
        ragged(dice, depth - 1)
        if depth and dice.random() < 0.4
        else dice.choice([1, 0.5, "a", None])
        for _ in range(dice.randint(1, 4))
    )


IRREGULAR = {
    "ragged": lambda n: ragged(random.Random(n)),
    "in runs": lambda n: ragged(random.Random(n // 100)),
    "late": lambda n: ragged(random.Random(n)) if n > 2000 else (n, "a"),
    "rare": lambda n: (n, "a") if n % 50 else ragged(random.Random(n)),
    "named": lambda n: Point(n, ragged(random.Random(n))),
    "any length": lambda n: (n,) * (1 + n % 16),
    "nulls anywhere": lambda n: tuple(None if n % 97 == field else n for field in range(16)),
}


def arrays_in(batches):
    return len(columns.leaves_of(columns.concat(batches).type))


@pytest.mark.parametrize("kind", IRREGULAR)
def test_irregular_values_take_few_arrays_and_few_loops(kind):
    pairs = [("a", IRREGULAR[kind](n)) for n in range(5000)]
    loop_for.cache_clear()
    batches = list(collected(pairs, count=100))
    assert repr(pairs_of(batches)) == repr(pairs)
    assert arrays_in([values for _, values in batches]) <= MAX_VALUE_ARRAYS + 1
    assert batches[-1][1].type == columns.PICKLES
    assert loop_for.cache_info().misses <= 5


@pytest.mark.parametrize("kind", ["ragged", "late", "named"])
def test_so_do_irregular_keys_and_whole_lists(kind):
    items = [IRREGULAR[kind](n) for n in range(5000)]
    batches = list(collected([(item, 1) for item in items], count=100))
    assert repr([key for key, _ in pairs_of(batches)]) == repr(items)
    assert arrays_in([keys for keys, _ in batches]) <= MAX_KEY_ARRAYS + 1
    keys, values = ColumnCollector("mapper", Yields()).columns_of(items, items)
    assert keys.type == values.type == columns.PICKLES and columns.values_of(values) == items


def test_tuples_that_mostly_miss_the_known_shapes_are_pickled_at_once():
    pairs = [("a", tuple(n >> field & 1 or None for field in range(5))) for n in range(1000)]
    *_, (_, values) = collected(pairs, count=100)
    _, variants = columns.variants_of(values)
    assert [len(part) > 50 for part in variants.values() if part.type == columns.PICKLES] == [True]


def test_a_few_regular_shapes_stay_in_columns():
    pairs = [("a", [(n, "a"), (n, None), Point(n, 0.5), n][n % 4]) for n in range(5000)]
    for _, values in collected(pairs, count=100):
        assert len(columns.leaves_of(values.type)) == 7


def test_a_very_wide_key_is_taken():
    pairs = [(((("a",) * 16,) * 16,) * 16, 1)] * 4
    assert pairs_of(collected(pairs, count=2)) == pairs


def test_copies_of_a_value_take_the_same_room_as_the_value_itself():
    def sizes(values):
        return [column.get_total_buffer_size() for _, column in collected(enumerate(values))]

    assert sizes([Decimal("1.5")] * 64) == sizes([Decimal("1.5") for _ in range(64)])


@given(strategies.values)
def test_a_snapshot_shares_nothing_that_can_change(value):
    def changeable(value):
        own = [id(value)] if isinstance(value, list | dict) else []
        fields = value.values() if isinstance(value, dict) else value
        is_nested = isinstance(value, list | dict | tuple)
        return own + [each for field in (fields if is_nested else ()) for each in changeable(field)]

    copy, _ = snapshot(value)
    assert repr(copy) == repr(value)
    assert not set(changeable(copy)) & set(changeable(value))
