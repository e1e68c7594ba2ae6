"""Jobs against a plain sequential computation, at sizes that spill and merge."""

import json
import random
from collections import Counter
from decimal import Decimal
from enum import StrEnum
from operator import itemgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_engine.columnar.key_bytes import key_bytes
from howdah_engine.formats import Pairs
from howdah_engine.job import Job, batch
from tests.engine import strategies
from tests.engine.running import MERGE_FACTOR, SORT_MB, SPLIT_SIZE, fail, pairs_file, run
from tests.engine.strategies import Point, identity

Colour = StrEnum("Colour", ["a"])
TIGHT = {SORT_MB: 1, MERGE_FACTOR: 3}


def as_list(key, values):
    return key, list(values)


def add_up(key, values):
    yield key, sum(values)


def grouped(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(identity(key), (key, []))[1].append(value)
    return sorted(groups.values(), key=lambda group: key_bytes(group[0]))


def by_key(records):
    return sorted(records, key=lambda pair: key_bytes(pair[0]))


def run_on_pairs(folder, pairs, maps, conf=None, **arguments):
    """Each line names a pair, so that any pairs can be cut among any number of maps."""
    job = Job(lambda line: pairs[int(line)], output_format=Pairs(), **arguments)
    lines = "".join(f"{number:07}\n" for number in range(len(pairs)))
    return run(folder, job, lines, {SPLIT_SIZE: max(1, len(lines) // maps), **(conf or {})})


@settings(max_examples=40)
@given(st.data(), st.integers(1, 4), st.integers(1, 3))
def test_any_keys_and_values_are_grouped_as_python_groups_them(tmp_path, data, maps, reducers):
    keys = data.draw(st.lists(strategies.keys, min_size=1, max_size=8))
    pairs = data.draw(st.lists(st.tuples(st.sampled_from(keys), strategies.values), max_size=25))
    done = run_on_pairs(tmp_path, pairs, maps, reducer=as_list, reducers=reducers)
    assert repr(by_key(done.records())) == repr(grouped(pairs))
    assert all(repr(part) == repr(by_key(part)) for part in done.parts())


def random_pairs(seed, count):
    rng = random.Random(seed)
    make_key = [
        lambda: f"word{int(rng.paretovariate(0.5))}",
        lambda: rng.getrandbits(64),
        lambda: (f"k{rng.randrange(300)}", rng.choice([1, 1.0, 2.5, None])),
        lambda: rng.choice(["hot"] * 20 + [b"b", 7, ("a", 1), Point("a", 1), "na\udcefve"]),
    ][seed % 4]
    make_value = [
        lambda n: n,
        lambda n: rng.choice([("user", f"n{n}"), ("order", n, 0.5), [n], None, "x" * 50]),
        lambda n: (n % 7, rng.choice([n, str(n)])),
    ][seed % 3]
    return [(make_key(), make_value(number)) for number in range(count)]


@pytest.mark.parametrize("seed", range(8))
def test_values_keep_input_order_through_spills_and_extra_merges(tmp_path, seed):
    pairs = random_pairs(seed, 40_000)
    done = run_on_pairs(tmp_path, pairs, 1 + seed % 2 * 3, TIGHT, reducer=as_list, reducers=2)
    expected = grouped(pairs)
    assert repr(by_key(done.records())) == repr(expected)
    assert done.counters["SPILLS"] and done.counters["EXTRA_MERGES"]
    assert done.counters["REDUCE_INPUT_GROUPS"] == len(expected)
    assert done.counters["REDUCE_INPUT_RECORDS"] == done.counters["MAP_OUTPUT_RECORDS"] == 40_000
    hottest = max(outcome.hot_key.records for outcome in done.outcomes if outcome.hot_key)
    assert hottest == max(len(values) for _, values in expected)
    assert not list(done.folder.glob("attempt*/run-*"))


@pytest.mark.parametrize("seed", [0, 2, 3])
@pytest.mark.parametrize("combiner", [None, lambda key, values: [(key, v) for v in values][::-1]])
def test_values_arrive_by_their_sort_key(tmp_path, seed, combiner):
    rng = random.Random(seed)
    pairs = [(key, [rng.randrange(50), n]) for n, (key, _) in enumerate(random_pairs(seed, 20_000))]
    order = (lambda value: (-value[0], value[1])) if combiner else (lambda value: -value[0])
    done = run_on_pairs(
        tmp_path, pairs, 2, TIGHT, reducer=as_list, combiner=combiner, order_values_by=order
    )
    assert done.records() == [(key, sorted(values, key=order)) for key, values in grouped(pairs)]


@pytest.mark.parametrize("numbers", [(0,), (-1,), (1, 0), (2, 1), (slice(1, 3),)])
def test_values_may_be_ordered_by_their_fields(tmp_path, numbers):
    rng, order = random.Random(7), itemgetter(*numbers)
    late = [0.5, 2**70, 1]
    pairs = [
        (n % 3, (rng.randrange(9), rng.choice("abc"), rng.choice(late) if n > 2000 else n % 5))
        for n in range(3000)
    ]
    done = run_on_pairs(tmp_path, pairs, 2, TIGHT, reducer=as_list, order_values_by=order)
    assert done.records() == [(key, sorted(values, key=order)) for key, values in grouped(pairs)]


@pytest.mark.parametrize("earliest", [[], [(True, 0)]])
def test_a_key_is_shown_as_it_first_came_though_its_first_values_sort_last(tmp_path, earliest):
    maps = [[(0, 0), *earliest], [(1, 10**6)], [(1.0, number) for number in range(30_000)]]
    files = [pairs_file(tmp_path / f"in{n}", pairs)[0] for n, pairs in enumerate(maps)]
    formats = {"input_format": Pairs(), "output_format": Pairs()}
    job = Job(reducer=as_list, order_values_by=abs, reducers=1, **formats)
    done = run(tmp_path, job, files, {SORT_MB: 1, SPLIT_SIZE: 1000})
    expected = [(key, sorted(values)) for key, values in grouped([*maps[0], *maps[1], *maps[2]])]
    assert repr([key for key, _ in done.records()]) == repr([key for key, _ in expected])
    assert done.records() == expected


def test_a_batchs_values_cannot_be_ordered_by_a_field_that_is_no_key(tmp_path):
    mapper = batch(lambda lines: (lines, (lines, [{}] * len(lines))))
    failure = fail(tmp_path, Job(mapper, as_list, order_values_by=itemgetter(1)), "cat\n")
    assert "order_values_by" in failure.message


@pytest.mark.parametrize("late", [[b"a"] * 1000, ["a"] * 20_000])
def test_short_words_are_counted_exactly_when_a_whole_batch_differs(tmp_path, late):
    class Mapper:
        def __call__(self, lines):
            return ["a"] * 1000, 1

        def close(self):
            return late, 1

    job = Job(batch(Mapper), sum, output_format=Pairs())
    done = run(tmp_path, job, "cat\n", {SORT_MB: 1})
    assert dict(done.records()) == Counter(["a"] * 1000 + late)


def test_without_a_reducer_too_a_key_is_shown_as_it_first_came(tmp_path):
    pairs = [(1, 0), *((1.0, number) for number in range(30_000)), (2, 0)]
    done = run_on_pairs(tmp_path, pairs, 3, TIGHT, reducers=1)
    assert {repr(key) for key, _ in done.records()} == {"1", "2"}
    assert done.records() == pairs


def test_ordering_by_a_field_that_is_not_there_names_the_record(tmp_path):
    job = Job(lambda line: (line, (1, 2)), as_list, order_values_by=itemgetter(2))
    failure = fail(tmp_path, job, "cat\n")
    assert "IndexError" in failure.message
    assert "cat" in failure.culprit.record


@pytest.mark.parametrize(
    ("fold", "choices"),
    [
        (sum, [1]),
        (sum, [2**62, -5, True]),
        (sum, [1, 0.5]),
        (sum, [True, False]),
        (sum, [Decimal("0.1")]),
        (min, [3, -(2**63), 7]),
        (max, [0.25, -1.5, 9.0]),
        (max, [0.0, -0.0]),
        (min, [1, 1.0, True]),
        (max, ["pear", "fig"]),
        (min, [(2, "a"), (1, "b")]),
    ],
)
def test_builtin_folds_give_pythons_results(tmp_path, fold, choices):
    rng = random.Random(5)
    pairs = [
        (rng.randrange(20_000) if n % 2 else n % 3, rng.choice(choices)) for n in range(30_000)
    ]
    done = run_on_pairs(tmp_path, pairs, 2, TIGHT, reducer=fold)
    assert repr(done.records()) == repr([(key, fold(values)) for key, values in grouped(pairs)])
    assert done.counters["COMBINE_OUTPUT_RECORDS"] < done.counters["COMBINE_INPUT_RECORDS"]


@pytest.mark.parametrize("sort_mb", [1, 16])
@pytest.mark.parametrize(
    "late",
    [
        ("a", 1),
        ("a\0", 1),
        ("\0a", 1),
        (b"a", 1),
        (Colour.a, 1),
        (7, 1),
        ("a", 2),
        ("a", 1.0),
        ("a", True),
    ],
)
def test_short_words_are_counted_exactly_whatever_comes_among_them(tmp_path, late, sort_mb):
    rng = random.Random(6)
    lengths = [0, 1, 2, 3, 4, 4, 5, 8, 9]
    words = ["".join(rng.choices("aaaab\1é\udc80", k=rng.choice(lengths))) for _ in range(20_000)]
    pairs = [(word, 1) for word in words]
    pairs[15_000:15_000] = [late] * 2000
    done = run_on_pairs(tmp_path, pairs, 1, {SORT_MB: sort_mb}, reducer=sum)
    assert repr(done.records()) == repr([(key, sum(values)) for key, values in grouped(pairs)])


@pytest.mark.parametrize("value", [np.uint8(200), np.int32(2**30), np.int64(2**62), np.True_])
def test_a_sum_of_numpys_integers_never_wraps(tmp_path, value):
    done = run(tmp_path, Job(lambda line: (line, value), sum), "k\n" * 8, {SPLIT_SIZE: 8})
    assert done.records() == [f"k\t{8 * int(value)}"]


def test_a_fold_that_cannot_take_its_values_names_the_key(tmp_path):
    failure = fail(tmp_path, Job(lambda line: (line, "1"), sum), "cat\n")
    assert "sum() cannot take the values ['1'] of the key 'cat'" in failure.message


@pytest.mark.parametrize("skips", [0, 5])
def test_fast_and_careful_attempts_write_the_same_bytes(tmp_path, skips):
    def mapper(line):
        for number in range(int(line) % 9):
            yield (int(line) * number % 9000, "x"), 1 / (int(line) + 3)

    job = Job(mapper, sum, reducers=2, skip_bad_records=skips)
    lines = "".join(f"{number}\n" for number in range(12_000))
    fast, careful = (run(tmp_path, job, lines, TIGHT, careful=mode) for mode in (False, True))
    assert fast.counters["SPILLS"] > 1
    assert fast.files() == careful.files()
    assert [o.checksum for o in fast.outcomes] == [o.checksum for o in careful.outcomes]


def test_one_record_may_yield_far_more_than_the_buffer_holds(tmp_path):
    def mapper(line):
        for number in range(30):
            yield number % 2, bytes([number]) * 300_000

    def reducer(key, values):
        return key, [value[0] for value in values]

    done = run(tmp_path, Job(mapper, reducer, output_format=Pairs()), "x\n", TIGHT)
    assert done.records() == [(0, list(range(0, 30, 2))), (1, list(range(1, 30, 2)))]
    assert done.counters["SPILLS"] >= 10


def test_equal_keys_meet_in_one_part(tmp_path):
    job = Job(
        lambda word: [(word, 1), (None, 1), (("all", None), 1)],
        sum,
        reducers=3,
        output_format=Pairs(),
    )
    done = run(tmp_path, job, "red\ngreen\nblue\n" * 20, {SPLIT_SIZE: 50})
    assert len(done.plan.splits) == 6
    assert Counter(done.records()) == Counter(
        [("red", 20), ("green", 20), ("blue", 20), (None, 60), (("all", None), 60)]
    )


@pytest.mark.parametrize("split_size", [100, 4])
@pytest.mark.parametrize("reducers", [1, 3])
@pytest.mark.parametrize("combiner", [None, sum, add_up])
@pytest.mark.parametrize("partitioner", [None, lambda key: key])
def test_equal_numbers_are_one_key_shown_as_it_first_came(
    tmp_path, split_size, reducers, combiner, partitioner
):
    job = Job(
        lambda line: (json.loads(line), 1),
        add_up,
        combiner,
        partitioner,
        reducers,
        output_format=Pairs(),
    )
    done = run(tmp_path, job, '1.0\n1\ntrue\n"1"\n', {SPLIT_SIZE: split_size})
    assert repr(by_key(done.records())) == "[(1.0, 3), ('1', 1)]"


def test_keys_of_different_kinds_share_a_job(tmp_path):
    same = "ab"
    keys = [(same, same), ("".join("ab"), "".join("ab")), Point("ab", "ab"), None, 7, "seven"]
    done = run_on_pairs(tmp_path, [(key, 1) for key in keys], 1, reducer=sum)
    assert dict(done.records()) == {("ab", "ab"): 3, None: 1, 7: 1, "seven": 1}


def test_large_integers_stay_exact(tmp_path):
    pairs = [(2**64, 1), (2**64 + 1, 1), ("s", 2**63 - 1), ("s", 1)]
    for maps in (1, 4):
        done = run_on_pairs(tmp_path, pairs, maps, reducer=sum)
        assert done.records() == [(2**64, 1), (2**64 + 1, 1), ("s", 9223372036854775808)]


def test_a_partitioner_gives_a_number_or_something_to_hash(tmp_path):
    pairs = [(f"host{n % 5}/page{n}", None) for n in range(40)]
    by_host = run_on_pairs(tmp_path, pairs, 2, partitioner=lambda url: url[:5], reducers=4)
    homes = {(key[:5], n) for n, part in enumerate(by_host.parts()) for key, _ in part}
    assert len(homes) == 5 and len({part for _, part in homes}) > 1
    numbered = run_on_pairs(tmp_path, pairs, 2, partitioner=lambda url: int(url[4]) - 4, reducers=4)
    hosts = [{key[4] for key, _ in part} for part in numbered.parts()]
    assert hosts == [{"0", "4"}, {"1"}, {"2"}, {"3"}]


def test_the_default_mapper_passes_columns_through(tmp_path):
    pairs = [(b"b", 1), (b"a", {"n": 2}), (b"b", 3)]
    job = Job(reducers=1, input_format=Pairs(), output_format=Pairs())
    done = run(tmp_path, job, pairs_file(tmp_path / "pairs", pairs))
    assert done.records() == [(b"a", {"n": 2}), (b"b", 1), (b"b", 3)]
