"""Joins by named inputs, as a driver writes them."""

import os
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pytest

import howdah
from howdah import Csv, Input, Job, Parquet, batch, testing
from howdah_common.errors import UsageError

USERS = [{"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo"}]
VISITS = [{"user": 2, "by": 1}, {"user": 2, "by": 1}, {"user": 3, "by": 2}]


def count(key, users, visits):
    return key, ([user["name"] for user in users], sum(1 for _ in visits))


class Count:
    def __call__(self, key, users, visits):
        return count(key, users, visits)


COUNTS = [(1, (["Ann"], 0)), (2, (["Bo"], 2)), (3, ([], 1))]


@pytest.mark.parametrize("reducer", [count, Count])
def test_parameters_get_the_inputs_of_their_names(reducer):
    inputs = {"visits": Input(VISITS, key="user"), "users": Input(USERS, key=["id"])}
    assert testing.run(Job(reducer=reducer), inputs) == COUNTS


def test_an_input_without_a_key_has_its_own_mapper_or_the_jobs():
    job = Job(mapper=lambda line: (line[0], line), reducer=lambda k, a, b: (k, a + list(b)))
    inputs = {"left": ["ab", "cd"], "right": Input(["ca"], mapper=lambda line: (line[1], line))}
    assert testing.run(job, inputs) == [("a", ["ab", "ca"]), ("c", ["cd"])]


def test_files_frames_results_and_empty_lists_join(embedded, write, tmp_path):
    write({"1.csv": "id,name\n1,Ann\n", "2.csv": "name,id\nBo,2\n"})
    users = Input([tmp_path / "1.csv", tmp_path / "2.csv"], Csv(types={"id": int}), key="id")
    pairs = embedded.run(Job(mapper=lambda row: (row["user"], 1)), VISITS, embedded.temp())

    def join(visits):
        inputs = {"users": users, "visits": visits}
        return list(embedded.run(Job(reducer=count), inputs, embedded.temp()))

    assert join(Input(pd.DataFrame(VISITS), key="user")) == join(pairs) == COUNTS
    assert join(Input([], key="user")) == [(1, (["Ann"], 0)), (2, (["Bo"], 0))]


def test_text_and_numbers_fail_the_job_even_if_no_reduce_sees_both(embedded, write, tmp_path):
    write({"users.csv": "id,name\n1,Ann\n"})
    pd.DataFrame(VISITS).to_parquet(tmp_path / "visits")
    inputs = {
        "users": Input(tmp_path / "users.csv", Csv(), key="id"),
        "visits": Input(tmp_path / "visits", Parquet(), key="user"),
    }
    job = Job(reducer=count, reducers=2, partitioner=lambda key: int(isinstance(key, str)))
    with pytest.raises(howdah.JobFailed, match=r"text in 'users', but number in 'visits'.*types="):
        embedded.run(job, inputs, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("left", "right", "can_match"),
    [
        ([1, "a"], [Decimal(1)], True),
        ([None], ["a"], True),
        ([("a", None), ("a", 1)], [("b", 2.0)], True),
        ([(0,) * n for n in range(1, 40)], [(0,) * 39], True),
        ([None, 1], [None, "1"], False),
        ([("a", 1)], [("a", "1")], False),
        ([date(2024, 1, 1)], [datetime(2024, 1, 1)], False),
    ],
)
def test_inputs_must_share_a_kind_of_key(left, right, can_match):
    job = Job(reducer=lambda key, a, b: (None, len(a) + len(list(b))))
    inputs = {"a": [(key, 0) for key in left], "b": [(key, 0) for key in right]}
    if can_match:
        assert sum(n for _, n in testing.run(job, inputs)) == len(left + right)
    else:
        with pytest.raises(howdah.JobFailed, match="cannot be joined"):
            testing.run(job, inputs)


def test_a_changed_key_or_order_is_never_resumed(embedded, tmp_path):
    job = Job(reducer=lambda key, a, b: (key, (len(list(a)), len(list(b)))))

    def join(**inputs):
        result = embedded.run(job, inputs, tmp_path / "out", overwrite=True, resume=True)
        return [line.replace("\t", "") for line in result]

    users, visits = Input(USERS, key="id"), Input(VISITS, key="user")
    assert join(x=users, y=visits) == ["110", "212", "301"]
    assert join(x=users, y=Input(VISITS, key="by")) == ["112", "211"]
    assert join(y=visits, x=users) == ["101", "221", "310"]
    assert join(b=visits, a=users) == ["110", "212", "301"]  # Only the names have changed.
    before = (tmp_path / "out/_SUCCESS").stat().st_mtime_ns
    join(b=visits, a=users)
    assert (tmp_path / "out/_SUCCESS").stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("records", "words"), [(USERS, r"columns are \['id', 'name'\]"), (["1,Ann"], r"such as Csv")]
)
def test_a_missing_column_is_named(records, words):
    inputs = {"users": Input(records, key="ID"), "visits": []}
    with pytest.raises(howdah.JobFailed, match=f"key='ID' names a column.*{words}"):
        testing.run(Job(reducer=count), inputs)


def test_a_record_without_the_column_may_be_skipped():
    inputs = {"users": Input([{}, *USERS], key="id"), "visits": Input(VISITS, key="user")}
    assert testing.run(Job(reducer=count, skip_bad_records=1), inputs) == COUNTS


@pytest.mark.parametrize("bad", [None, 2])
def test_a_crash_names_its_key_after_rows_that_came_alone(embedded, bad):
    def reducer(key, a, b):
        if key == bad and list(b):
            os._exit(3)

    rows = Input([{"id": own} for own in (None, None, 1, 2, 3)], key="id")
    with pytest.raises(howdah.JobFailed, match=f"Where: +the key {bad}"):
        embedded.run(Job(reducer=reducer), {"a": rows, "b": rows}, embedded.temp())


def test_resumed_maps_still_tell_the_kinds_of_their_keys(embedded, write, tmp_path):
    write({"users": "id\n1\n"})

    def join(reducer, types):
        users = Input(tmp_path / "users", Csv(types=types), key="id")
        inputs = {"users": users, "visits": Input(VISITS, key="user")}
        return embedded.run(Job(reducer=reducer), inputs, embedded.temp(), resume=True)

    for _ in range(2):
        with pytest.raises(howdah.JobFailed, match="cannot be joined"):
            join(count, {})
    join(lambda key, users, visits: None, {"id": int})
    result = join(lambda key, users, visits: (key, len(users)), {"id": int})
    assert (list(result), result.counters["REUSED_MAPS"]) == ([(1, 1), (2, 0), (3, 0)], 2)


def test_a_file_joins_with_itself_and_its_bad_rows_are_skipped(embedded, write, tmp_path):
    write({"staff": "id,boss\n1,2\nx,2\n2,\n"})
    staff = tmp_path / "staff", Csv(types={"id": int, "boss": int})
    inputs = {"bosses": Input(*staff, key="id"), "staff": Input(*staff, key="boss")}
    job = Job(
        reducer=lambda key, bosses, staff: [(row["id"], len(bosses)) for row in staff],
        skip_bad_records=2,
        conf={"howdah.compile.min.bytes": 0},
    )
    assert list(embedded.run(job, inputs, embedded.temp())) == [(2, 0), (1, 1)]


BOTH = {"users": "a", "visits": "b"}


@pytest.mark.parametrize(
    ("job", "inputs", "words"),
    [
        (Job(), BOTH, r"def reducer\(key, users, visits\)"),
        (Job(reducer=sum), BOTH, "no fold"),
        (Job(reducer=count, combiner=sum), BOTH, "combiner"),
        (Job(reducer=batch(lambda keys, a, b: None)), BOTH, "@batch"),
        (Job(reducer=lambda key, values: None), BOTH, r"def reducer\(key, users, visits\)"),
        (Job(reducer=lambda key, visits, people: None), BOTH, "in the place of the input 'users'"),
        (Job(reducer=count), ["a", "b"], r"def reducer\(key, values\)"),
        (Job(), Input("a", key="id"), "named inputs"),
        (Job(reducer=count), BOTH | {"visits": Input("b", Csv())}, "'visits' has rows.*key="),
        (Job(reducer=count), BOTH | {"users": pd.DataFrame(USERS)}, "'users' has rows.*key="),
        (Job(), {}, "names the inputs"),
    ],
)
def test_a_mistake_is_refused_before_any_work(embedded, job, inputs, words):
    with pytest.raises(UsageError, match=words):
        embedded.run(job, inputs, embedded.temp())


@pytest.mark.parametrize("options", [{"key": len}, {"key": []}, {"key": "id", "mapper": len}])
def test_a_key_is_one_or_more_columns(options):
    with pytest.raises(UsageError, match="mapper="):
        Input("a", **options)
