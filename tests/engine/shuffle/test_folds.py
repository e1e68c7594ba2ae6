"""A fold gives what one call over all of a key's values gives, wherever the cuts fall."""

from decimal import Decimal
from itertools import chain
from math import nan
from operator import call

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_engine import folds
from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats import Pairs
from howdah_engine.job import Job
from howdah_engine.shuffle.folds import folder_of
from howdah_engine.shuffle.sorted_batch import SortedBatch
from tests.engine.running import SORT_MB, SPLIT_SIZE, fail, run

numbers = st.sampled_from(["nan", "nan", "0", "-0.0", "1", "2", "-inf"]).map(float)
KINDS = [
    numbers,
    numbers | st.integers(0, 2) | st.just(2**70),
    numbers.map(np.float32),
    st.tuples(numbers, numbers),
    st.lists(numbers, max_size=2),
    st.frozensets(st.integers(0, 2)),
]


def batch_of(pairs):
    keys, values = zip(*pairs, strict=True)
    return PairBatch(Keys.of(keys), columns.column_of(values))


def folded(fold, maps, batch_cost):
    folder = folder_of(fold)
    parts = [folder.fold_unsorted(folder.start(batch_of(pairs)), batch_cost) for pairs in maps]
    batches = folder.results(SortedBatch(PairBatch.concat(parts)).batches(batch_cost))
    result = PairBatch.concat(list(batches))
    return list(zip(*map(columns.values_of, (result.key_per_pair(), result.values)), strict=True))


def plainly(fold, maps, order=None):
    groups = {}
    for key, value in chain.from_iterable(maps):
        groups.setdefault(key, []).append(value)

    def result(values):
        if not isinstance(fold, tuple):
            return fold(values)
        return tuple(map(call, fold, zip(*values, strict=True)))

    return [(key, result(groups[key])) for key in sorted(groups, key=order)]


@settings(max_examples=150)
@given(
    fold=st.sampled_from([min, max]),
    maps=st.one_of(
        st.lists(st.lists(st.tuples(st.integers(0, 1), kind), min_size=1), min_size=1, max_size=4)
        for kind in KINDS
    ),
    batch_cost=st.sampled_from([1, 200, 10_000]),
)
def test_folding_parts_first_changes_nothing(fold, maps, batch_cost):
    assert repr(folded(fold, maps, batch_cost)) == repr(plainly(fold, maps))


WHOLE = st.integers(-2, 2) | st.sampled_from([True, 2**53 + 1, 2**62, -(2**63), 2**70])
ORDERED = [WHOLE | st.sampled_from([0.0, -0.0, 1.0]), st.text("ab\udc80", max_size=2)]
ORDERED += [st.tuples(st.integers(0, 1), st.sampled_from([0.0, -0.0, 2.5])), st.integers(0, 9)]
TAKES = {
    sum: [WHOLE, st.integers(0, 9), st.integers(0, 9).map(Decimal)],
    min: KINDS + ORDERED,
    max: KINDS + ORDERED,
    folds.count: [st.none(), st.lists(WHOLE)],
    folds.mean: [WHOLE, st.integers(0, 9).map(float), st.integers(0, 9).map(Decimal)],
    folds.distinct: [*ORDERED, numbers, st.none() | WHOLE | st.text("a", max_size=1)],
    folds.top(1): ORDERED,
    folds.top(3): [*ORDERED, st.lists(st.integers(0, 2), max_size=2)],
}


@settings(max_examples=250)
@given(data=st.data(), batch_cost=st.sampled_from([1, 400, 10_000]))
def test_folds_alone_and_in_tuples_give_what_their_functions_give(data, batch_cost):
    fold = data.draw(st.lists(st.sampled_from(list(TAKES)), min_size=1, max_size=4).map(tuple))
    kinds = [data.draw(st.sampled_from(TAKES[field])) for field in fold]
    fold, values = (fold[0], kinds[0]) if data.draw(st.booleans()) else (fold, st.tuples(*kinds))
    pairs = st.tuples(st.sampled_from([0, 1, 1.0, 2]), values)
    maps = data.draw(st.lists(st.lists(pairs, min_size=1), min_size=1, max_size=3))
    assert repr(folded(fold, maps, batch_cost)) == repr(plainly(fold, maps))


def test_a_job_folds_through_spills_and_many_maps(tmp_path):
    def mapper(line):
        for n in range(int(line), 9000, 3):
            yield n % 3 if n % 2 else f"k{n % 999}", (n, n, n % 500, f"u{n % 2003}", n)

    fold = (folds.count, folds.mean, folds.distinct, folds.distinct, folds.top(2))
    job = Job(mapper, fold, reducers=2, output_format=Pairs())
    done = run(tmp_path, job, "0\n1\n2\n", {SORT_MB: 1, SPLIT_SIZE: 2})
    assert done.counters["SPILLS"] > 1
    assert dict(done.records()) == dict(plainly(fold, [mapper(line) for line in "012"], str))


@pytest.mark.parametrize(
    ("fold", "value", "message"),
    [
        (folds.mean, None, "folds.mean cannot take the values [1, None] of the key 'k'"),
        (folds.distinct, [2], "folds.distinct cannot take the value [2] of the key 'k'"),
        (folds.top(2), "a", "folds.top(2) cannot take the values [1, 'a'] of the key 'k'"),
        (folds.top(2), nan, "a NaN is neither larger nor smaller"),
        ((sum, max), (1, 2), "cannot take the value 1 of the key 'k': each value must be a tuple"),
    ],
)
def test_a_value_that_a_fold_cannot_take_is_named(tmp_path, fold, value, message):
    job = Job(lambda line: [("k", 1), ("k", value)], fold)
    assert message in fail(tmp_path, job, "x").message


@pytest.mark.parametrize("fold", [min, max])
@pytest.mark.parametrize("size", [4, 8, 1000])
@pytest.mark.parametrize("lines", ["5.0 4.0 nan 9.0 nan 1.0", "nan 4.0 5.0 nan"])
def test_a_job_gives_pythons_result_at_every_split_size(tmp_path, fold, size, lines):
    def mapper(line):
        return "k", float(line)

    text, expected = lines.replace(" ", "\n"), [f"k\t{fold(map(float, lines.split()))}"]
    for job in Job(mapper, fold), Job(mapper, lambda key, values: (key, fold(values)), fold):
        assert run(tmp_path, job, text, {SPLIT_SIZE: size}).records() == expected


def test_spills_keep_what_follows_a_nan_and_little_else(tmp_path):
    def mapper(line):
        for value in (1.0, nan, 3.0, nan, 2.0):
            for key in range(10_000):
                yield from [(str(key), value), (str(key), nan), (str(key), value + 0.5)]

    done = run(tmp_path, Job(mapper, max, output_format=Pairs()), "x", {SORT_MB: 1})
    assert done.counters["SPILLS"] > 1 and done.counters["REDUCE_INPUT_RECORDS"] < 20_000
    assert [value for _, value in done.records()] == [3.5] * 10_000
