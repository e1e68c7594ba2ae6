"""Data in memory as a job's input, and a result as a table."""

import subprocess
import sys
import threading
from datetime import date

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import howdah
from howdah import Csv, Input, Job, JsonLines, Parquet, Records, batch
from howdah_common.errors import UsageError
from tests.commandline import environment
from tests.docs.pages import python_of

COLUMNS = {"name": ["a", None, "c"], "n": [1, 2, 3], "tags": [["x"], [], ["y", "z"]]}
ROWS = pa.table(COLUMNS).to_pylist()
SPLIT_SIZE = "mapreduce.input.fileinputformat.split.maxsize"


@pytest.fixture(scope="module")
def local():
    with howdah.connect(local=True) as cluster:
        yield cluster


def records_of(cluster, data, **options):
    result = cluster.run(Job(mapper=lambda record: (None, record), **options), data, cluster.temp())
    return [record for _, record in result]


@pytest.mark.parametrize(
    ("data", "records"),
    [
        (ROWS, ROWS),
        ([("a", "b"), ("c", "d")], [("a", "b"), ("c", "d")]),
        ([1, None, b"x", [2]], [1, None, b"x", [2]]),
        (range(3), [0, 1, 2]),
        (Records(iter(["a", "\udcff"])), ["a", "\udcff"]),
        (Records([]), []),
        (pa.table(COLUMNS), ROWS),
        (pa.table(COLUMNS).to_reader(1), ROWS),
        (pl.DataFrame(COLUMNS), ROWS),
        (pl.DataFrame({"c": ["a"]}, {"c": pl.Categorical}), [{"c": "a"}]),
        (pd.DataFrame(COLUMNS).iloc[[2, 0, 1]], [ROWS[2], ROWS[0], ROWS[1]]),
        (pd.DataFrame({"id": ["k"], "n": [1]}).set_index("id"), [{"id": "k", "n": 1}]),
        (pd.DataFrame({"n": [5]}).rename_axis("id"), [{"id": 0, "n": 5}]),
        (pd.DataFrame({"id": [3, 4]}).set_index("id", drop=False), [{"id": 3}, {"id": 4}]),
        (pd.DataFrame(), []),
        (pd.Series(["a", "b"]), ["a", "b"]),
        ([Records(["a"]), pd.DataFrame({"n": [1]})], ["a", {"n": 1}]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_mapper_gets_the_records(local, data, records):
    assert records_of(local, data, input_format=Csv()) == records


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (["a.txt", 1], "both paths and records"),
        ((n for n in range(3)), r"howdah.Records\(items\)"),
        (Input([1], Csv()), "has no format"),
        (["a", None], "One of the inputs is None"),
        ([threading.Lock()], "cannot be pickled"),
        (pd.DataFrame({"n": [1, "a"]}), "DataFrame cannot be a job's input"),
        (pa.table([[1], [2]], ["n", "n"]), "the same name"),
        (pd.DataFrame({"month": [pd.Period("2024-01")]}), "'month' holds Periods"),
        (pd.Series([pd.Period("2024-01")]), "holds Periods"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_data_that_cannot_be_an_input_is_refused(local, data, words):
    with pytest.raises(UsageError, match=words):
        records_of(local, data)


def test_a_list_of_strings_means_files(local):
    with pytest.raises(howdah.HowdahError, match=r"to be does not exist.*howdah.Records"):
        records_of(local, ["to be", "or not"])


def test_a_list_is_cut_among_maps_and_a_failure_names_its_record(local):
    job = Job(mapper=lambda n: (n, 1 / (n - 700)), conf={SPLIT_SIZE: 2000})
    result = local.run(job, range(700), local.temp())
    assert [key for key, _ in result] == list(range(700))
    assert result.counters["TOTAL_LAUNCHED_MAPS"] > 1
    with pytest.raises(howdah.JobFailed, match="the input, record 701"):
        local.run(job, range(1000), local.temp())


def test_a_batch_mapper_gets_columns_that_arrow_can_work_on(local):
    job = Job(mapper=batch(lambda rows: (pc.utf8_upper(rows["w"]), rows["n"])), reducer=sum)
    frame = pl.DataFrame({"w": ["a", "a"], "n": [1, 2]})
    assert list(local.run(job, frame, local.temp())) == [("A", 3)]


@pytest.mark.parametrize("kind", ["embedded", "howdah_cluster"])
def test_resuming_reuses_the_work_on_equal_data_only(request, kind, tmp_path):
    cluster = request.getfixturevalue(kind)
    job = Job(mapper=lambda row: ("sum", row["n"]), reducer=sum, name=kind)
    for shape in (list, pd.DataFrame):
        for numbers, reused in (([1, 2], 0), ([1, 3], 0), ([1, 3], 1)):
            data = shape([{"n": n} for n in numbers])
            result = cluster.run(job, data, cluster.temp(), resume=True)
            assert (dict(result), result.counters["REUSED_MAPS"]) == ({"sum": sum(numbers)}, reused)
    for n in (1, 2):
        result = cluster.run(job, [{"n": n}], str(tmp_path / "out"), overwrite=True, resume=True)
        assert list(result) == [f"sum\t{n}"]


def test_the_manuals_script_runs_and_so_do_records_of_its_own_classes(write, tmp_path):
    own = """
import dataclasses, shapes

@dataclasses.dataclass
class Point:
    x: int

with howdah.connect() as cluster:
    job = howdah.Job(mapper=lambda point: (point.x, 1))
    print(list(cluster.run(job, [Point(1), shapes.Dot(2)], cluster.temp())))
"""
    shapes = "import collections\nDot = collections.namedtuple('Dot', 'x')"
    write({"script.py": "".join(python_of("docs/memory.md")) + own, "shapes.py": shapes})
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.stdout == "[(1, 1), (2, 1)]\n", done.stderr


@pytest.mark.parametrize(
    ("output_format", "columns"),
    [
        (None, {"key": ["a", "b"], "n": [1.0, 2.5]}),
        (JsonLines(), {"key": ["a", "b"], "n": [1.0, 2.5]}),
        (Parquet(partition_by="key"), {"key": ["a", "b"], "n": [1.0, 2.5]}),
        (Csv(), {"key": ["a", "b"], "n": ["1", "2.5"]}),
        (howdah.Text(), {"line": ['a\t{"n": 1}', 'b\t{"n": 2.5}']}),
    ],
)
def test_a_result_is_a_table(local, tmp_path, output_format, columns):
    job = Job(output_format=output_format or howdah.Text())
    output = tmp_path / "out" if output_format else local.temp()
    result = local.run(job, [("a", {"n": 1}), ("b", {"n": 2.5})], output)
    assert result.head(1) == list(result)[:1]
    assert result.to_arrow().to_pydict() == result.to_pandas().to_dict("list") == columns
    assert pl.DataFrame(result).to_dict(as_series=False) == columns
    assert duckdb.sql("select * from result").fetchall() == list(
        zip(*columns.values(), strict=True)
    )


def test_types_last_from_a_table_through_parquet_and_back(local, tmp_path):
    table = pa.table({"n": pa.array([1], pa.int16()), "day": [date(2026, 1, 2)]})
    assert local.run(Job(output_format=Parquet()), table, tmp_path / "out").to_arrow() == table


def test_parts_of_different_types_make_one_table_or_a_clear_error(local):
    parts = [Records([("a", None)]), Records([("b", 1)]), Records([("c", 0.5)])]
    assert local.run(Job(), parts, local.temp()).to_arrow()["value"].to_pylist() == [None, 1, 0.5]
    mixed = local.run(Job(), [("a", 1), ("b", "one")], local.temp())
    with pytest.raises(UsageError, match=r"does not fit Arrow's columns.*value"):
        mixed.to_arrow()
    assert local.run(Job(), Records([]), local.temp()).to_pandas().empty


def test_a_job_that_fails_on_an_earlier_jobs_text_says_how_to_keep_pairs(local, tmp_path):
    second = Job(mapper=lambda pair: (pair[0], pair[1] + 1))
    text = local.run(Job(), [("a", 1)], tmp_path / "counts")
    for given in (text, f"{tmp_path}/counts/"):
        with pytest.raises(howdah.JobFailed, match=r"as text, .* output_format=Pairs\(\)"):
            local.run(second, given, local.temp())
    with pytest.raises(howdah.JobFailed) as failed:
        local.run(second, local.run(Job(), [("a", "b")], local.temp()), local.temp())
    assert "as text" not in str(failed.value)
