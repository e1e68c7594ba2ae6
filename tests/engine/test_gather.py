"""The loop that is written to fit a job's pairs gives what a plain one would."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howdah_engine import columns
from howdah_engine.gather import ColumnGatherer
from howdah_engine.keys import Keys
from howdah_engine.mistakes import BadKey, JobMistake
from howdah_engine.snapshots import pinned, snapshot
from howdah_engine.yields import Yields, yields_of
from tests.engine import strategies
from tests.engine.strategies import Point


def gathered(pairs, count=16, room=1 << 20):
    gatherer, pairs, has_more = ColumnGatherer("mapper", Yields()), iter(pairs), True
    while has_more:
        has_more = gatherer.take(pairs, count, room)
        if gatherer.count:
            yield gatherer.columns()


def pairs_of(batches):
    return [pair for batch in batches for pair in zip(*map(columns.values_of, batch), strict=True)]


@given(st.lists(st.tuples(strategies.keys, strategies.values), min_size=1, max_size=6), st.data())
def test_the_columns_do_not_depend_on_the_shapes_that_were_learnt(choices, data):
    runs = data.draw(st.lists(st.tuples(st.sampled_from(choices), st.integers(1, 40)), max_size=12))
    pairs = [pair for pair, length in runs for _ in range(length)]
    batches = list(gathered(pairs))
    assert repr(pairs_of(batches)) == repr(pairs)
    for start, (keys, values) in zip(range(0, len(pairs), 16), batches, strict=True):
        own = pairs[start : start + 16]
        assert keys.type == Keys.of([key for key, _ in own]).column.type
        assert values.type == columns.column_of([pinned(value)[0] for _, value in own]).type


@pytest.mark.parametrize("usual", [1, None, (1, 2), ("a", (1, 2))])
@pytest.mark.parametrize("odd", [True, 1.0, 2**64, [1, 2], (True, 2), (1, 2, 3), ("a", [1, 2])])
def test_a_late_value_that_only_looks_like_the_others_keeps_its_type(usual, odd):
    pairs = [("a", usual)] * 100 + [("b", odd), ("c", usual)]
    assert repr(pairs_of(gathered(pairs))) == repr(pairs)


@pytest.mark.parametrize("wrap", [lambda seen: seen, lambda seen: (1, seen)])
def test_a_late_value_that_can_change_is_kept_as_it_was(wrap):
    def pairs():
        yield from [("a", wrap((0,)))] * 100
        seen = []
        for number in range(2):
            seen.append(number)
            yield "b", wrap(seen)

    assert pairs_of(gathered(pairs()))[100:] == [("b", wrap([0])), ("b", wrap([0, 1]))]


@pytest.mark.parametrize("item", [["a", "b"], "ab", {"a": 0, "b": 1}, ("a", "b", "c"), ("a",)])
def test_a_late_item_that_is_no_pair_is_refused(item):
    with pytest.raises(JobMistake, match="not a \\(key, value\\) pair"):
        list(gathered([("a", "b")] * 100 + [item]))


@pytest.mark.parametrize("key", [["a", 1], ("a", [1])])
def test_a_late_bad_key_is_refused(key):
    with pytest.raises(BadKey):
        list(gathered([(("a", 1), 1)] * 100 + [(key, 1)]))


@pytest.mark.parametrize("wrap", [str, str.encode, lambda text: (1, (text,)), lambda text: [text]])
def test_values_that_turn_large_end_a_batch_early(wrap):
    pairs = [("a", wrap(""))] * 160 + [("a", wrap("x" * 6000))] * 16
    sizes = [len(keys) for keys, _ in gathered(pairs, room=10_000)]
    assert sizes == [16] * 10 + [2] * 8


@pytest.mark.parametrize(
    "wrap", [str, str.encode, lambda text: (1, (text,)), lambda text: Point(1, text)]
)
def test_keys_that_turn_large_end_a_batch_early(wrap):
    pairs = [(wrap(""), 1)] * 3000 + [(wrap("x" * 10_000), 1)] * 2000
    batches = list(gathered(pairs, count=10_000))
    assert pairs_of(batches) == pairs
    assert max(keys.nbytes for keys, _ in batches) < 600 * 10_000


@pytest.mark.parametrize("count", [1, 508, 509, 510, 1018, 3000])
def test_a_batch_has_as_many_pairs_as_were_asked_for(count):
    batches = list(gathered([(number, 1) for number in range(2 * count + 1)], count))
    assert [len(keys) for keys, _ in batches] == [count, count, 1]


@pytest.mark.parametrize("value", [((0.5,) * 16,) * 16, ((("a",) * 16,) * 16,) * 16])
def test_very_wide_values_are_weighed_and_take_one_column(value):
    pairs = [("a", value)] * 64
    batches = list(gathered(pairs, room=5000))
    assert pairs_of(batches) == pairs
    assert {values.type for _, values in batches} == {columns.PICKLES}


def test_a_very_wide_key_is_taken():
    pairs = [(((("a",) * 16,) * 16,) * 16, 1)] * 4
    assert pairs_of(gathered(pairs, count=2)) == pairs


def test_copies_of_a_value_take_the_same_room_as_the_value_itself():
    def sizes(values):
        return [column.get_total_buffer_size() for _, column in gathered(enumerate(values))]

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


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for word in x: yield word, 1", Yields(True, (1,))),
        ("yield x, None; yield (x, x), None", Yields(True, (None,))),
        ("yield x, 1; yield x, 1.0", Yields(True)),
        ("yield x, 1; yield x, True", Yields(True)),
        ("yield x, 1; yield x, x", Yields(True)),
        ("yield x, 2 if x else 1", Yields(True)),
        ("yield x, x or 1", Yields(True)),
        ("yield x, 'text'", Yields(True)),
        ("yield x, 1; yield x", Yields()),
        ("yield x if x else (x, 1)", Yields()),
        ("yield x or (x, 1)", Yields()),
        ("yield x, 1; yield from x", Yields()),
        ("yield [x, 1]", Yields()),
        ("yield x, x, 1", Yields()),
        ("yield *x, 1", Yields()),
        ("return x, 1", Yields()),
    ],
)
def test_only_what_a_mappers_code_proves_goes_unchecked(body, expected):
    scope = {}
    exec(f"def mapper(x):\n {body}", scope)
    assert repr(yields_of(scope["mapper"])) == repr(expected)
