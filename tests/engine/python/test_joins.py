"""Joins by named inputs, compared with a plain loop."""

import random
from collections import defaultdict
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah import Job, Pairs, Parquet, batch
from howdah_engine.attempt.replaying import prepare_replay
from howdah_engine.job import InputOverride
from howdah_engine.joins import ByColumn
from tests.engine.running import SORT_MB, SPLIT_SIZE, fail, pairs_file, run

SMALL = {SORT_MB: 1, SPLIT_SIZE: 20_000, "howdah.compile.min.bytes": 0}


def gather(key, *inputs):
    assert all(type(own) is list for own in inputs[:-1]) and not isinstance(inputs[-1], list)
    yield key, tuple(map(list, inputs))


def job_of(reducer=gather, **options):
    return Job(reducer=reducer, output_format=Pairs(), **options)


def named(folder, key=None, **inputs):
    """The arguments for a join of rows on `key`, or else of pairs."""
    paths = [folder / name for name in inputs]
    for path, records in zip(paths, inputs.values(), strict=True):
        if key:
            pq.write_table(pa.Table.from_pylist(records), path, row_group_size=400)
        else:
            pairs_file(path, records)
    overrides = [
        InputOverride(Parquet() if key else Pairs(), key and ByColumn(key), name) for name in inputs
    ]
    return {"source": paths, "overrides": overrides, "conf": SMALL}


def skewed(random, count):
    return [int(40 * random.random() ** 4) or random.choice([0, None]) for _ in range(count)]


@pytest.mark.parametrize("options", [{}, {"order_values_by": str}, {"total_order": True}])
def test_each_key_gets_each_inputs_values_in_order(tmp_path, options):
    rng = random.Random(1)
    shapes = [lambda n: n, str, lambda n: (n, "x"), lambda n: {"n": n}, lambda n: None]
    inputs = {
        name: [(key, rng.choice(shapes)(n)) for n, key in enumerate(skewed(rng, count))]
        for name, count in {"a": 700, "b": 30, "c": 3000}.items()
    }
    expected = defaultdict(lambda: ([], [], []))
    for number, pairs in enumerate(inputs.values()):
        for key, value in sorted(pairs, key=lambda p: str(p[1]) * ("order_values_by" in options)):
            expected[key][number].append(value)
    records = run(tmp_path, job_of(reducers=3, **options), **named(tmp_path, **inputs)).records()
    assert len(records) == len(expected) and dict(records) == expected


@pytest.mark.parametrize("careful", [False, True])
@pytest.mark.parametrize("key", ["id", ("id", "part")])
def test_rows_join_by_column_and_those_with_no_key_come_alone(tmp_path, key, careful):
    rng = random.Random(2)
    more = {"day": date(2024, 1, 1), "at": datetime(2024, 1, 1, tzinfo=UTC), "sum": Decimal("1.50")}
    inputs = {
        name: [
            {"id": own, "part": rng.choice(["x", "y", None]), "n": n, **extra}
            for n, own in enumerate(skewed(rng, count))
        ]
        for name, count, extra in [("a", 300, more), ("b", 50, {"tags": [1]}), ("c", 1500, {})]
    }
    expected = defaultdict(lambda: ([], [], []))
    for number, rows in enumerate(inputs.values()):
        for row in rows:
            own = row["id"] if key == "id" else (row["id"], row["part"])
            is_alone = own is None or (key != "id" and None in own)
            expected[own, is_alone and (number, row["n"])][number].append(row)
    done = run(tmp_path, job_of(reducers=2), careful=careful, **named(tmp_path, key, **inputs))

    def order(pair):
        return [[row["n"] for row in rows] for rows in pair[1]]

    pairs = [(own, rows) for (own, _), rows in expected.items()]
    assert sorted(done.records(), key=order) == sorted(pairs, key=order)


def test_a_last_input_without_the_key_is_false(tmp_path):
    users, visits = ([{"id": n} for n in ids] for ids in ([None, 1, 2, 3, 9], [None, 1, 3]))
    job = job_of(lambda key, users, visits: (key, (bool(visits), visits != [])))
    records = run(tmp_path, job, **named(tmp_path, "id", users=users, visits=visits)).records()
    has_visits = [(None, False), (None, True), (1, True), (2, False), (3, True), (9, False)]
    assert records == [(key, (has, has)) for key, has in has_visits]


def test_a_batch_mapper_may_feed_a_join(tmp_path):
    arguments = named(tmp_path, "id", a=[{"id": 1}], b=[{"id": 1}, {"id": 2}])
    arguments["overrides"][1] = InputOverride(Parquet(), batch(lambda t: (t["id"], 7)), "b")
    records = run(tmp_path, job_of(), **arguments).records()
    assert records == [(1, ([{"id": 1}], [7])), (2, ([], [7]))]


def test_only_the_last_input_may_be_too_large_for_memory(tmp_path):
    large, small = [("hot", {"n": n}) for n in range(5000)], [("hot", "x"), ("z", "y")]
    job = job_of(lambda key, small, large: (key, (small, sum(1 for _ in large))))
    records = run(tmp_path, job, **named(tmp_path, small=small, large=large)).records()
    assert records == [("hot", (["x"], 5000)), ("z", (["y"], 0))]
    message = fail(tmp_path, job, **named(tmp_path, large=large, small=small)).message
    assert "'hot' in the input 'large'" in message and "put the large input last" in message


def test_the_input_that_takes_most_of_the_memory_is_named(tmp_path):
    """Either fits, so it is the smaller one that fills the memory."""
    large, small = [("hot", "x" * 1000)] * 50, [("hot", "y" * 1000)] * 25
    job = job_of(lambda key, *inputs: (key, len(inputs[0])))
    alone = named(tmp_path, large=large, last=small)
    assert run(tmp_path, job, **alone).records() == [("hot", 50)]
    both = named(tmp_path, large=large, small=small, last=small)
    assert "'hot' in the input 'large'" in fail(tmp_path, job, **both).message


def test_the_last_input_may_be_left_unread_but_not_read_twice(tmp_path):
    arguments = named(tmp_path, a=[(1, "x"), (1, "y")], b=[(1, 0)] * 3000 + [(2, 0)])
    job = job_of(lambda key, a, b: (key, a))
    assert run(tmp_path, job, **arguments).records() == [(1, ["x", "y"]), (2, [])]
    job = job_of(lambda key, a, b: [(x, y) for x in a for y in b])
    assert "only once" in fail(tmp_path, job, **arguments).message


@pytest.mark.parametrize("bad", [None, 1, 2])
def test_a_failed_call_replays_with_its_own_arguments(tmp_path, bad):
    def reducer(key, b, a):
        b = list(b)
        if key == bad and b and b[-1]["n"]:
            raise ValueError(f"{a} and {b}")

    a = [{"id": own} for own in (None, 1, 2)]
    b = [{"id": own, "n": n} for own in (None, 1, 2) for n in (0, 1)]
    failure = fail(tmp_path, job_of(reducer), **named(tmp_path, "id", a=a, b=b))
    with pytest.raises(ValueError, match="'n': 1") as raised:
        prepare_replay(next(tmp_path.glob("job*/package")), failure.culprit, {}, {})()
    assert failure.message == f"ValueError: {raised.value}"
