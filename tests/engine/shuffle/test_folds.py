"""`min` and `max` give what one call over all of a key's values gives, wherever the cuts fall."""

from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats import Pairs
from howdah_engine.job import Job
from howdah_engine.shuffle.folds import fold_sorted, fold_unsorted
from howdah_engine.shuffle.sorted_batch import SortedBatch
from tests.engine.running import SORT_MB, SPLIT_SIZE, run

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
    parts = [fold_unsorted(fold, batch_of(pairs), batch_cost) for pairs in maps]
    batches = fold_sorted(
        fold, SortedBatch(PairBatch.concat(parts)).batches(batch_cost), is_last=True
    )
    result = PairBatch.concat(list(batches))
    pairs = [pair for pairs in maps for pair in pairs]
    keys = sorted({key for key, _ in pairs})
    assert columns.values_of(result.key_per_pair()) == keys
    expected = [fold(value for own, value in pairs if own == key) for key in keys]
    assert repr(columns.values_of(result.values)) == repr(expected)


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
