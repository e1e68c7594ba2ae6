"""Avro, ORC, SequenceFiles and Delta tables in whole jobs, wherever they may lie."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, Field, write_deltalake

import howdah
from howdah import Avro, Delta, Job, Orc, SequenceFile, batch
from howdah.launch.lasting import start_cluster, stop_cluster
from tests import commandline
from tests.engine.formats import helpers

ROWS = [{"n": n, "day": n % 2, "text": f"é{n * n}"} for n in range(3000)]


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    start_cluster(folder, 1, {"dfs.replication": "1"}, free_ports=True)
    yield folder
    stop_cluster(folder)


@pytest.fixture
def table(tmp_path):
    write_deltalake(tmp_path / "delta", pa.Table.from_pylist(ROWS[:5]), partition_by="day")
    write_deltalake(tmp_path / "delta", pa.Table.from_pylist(ROWS), mode="overwrite")
    return tmp_path / "delta"


def copy(row):
    yield None, row


@batch
def by_number(rows):
    return rows["n"], rows["text"]


@pytest.mark.parametrize("place", ["store", "s3"])
def test_rows_pass_through_every_format(request, place, table, monkeypatch):
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)
    if place == "s3":
        s3 = request.getfixturevalue("s3")
        for name, data in helpers.files_in(table).items():
            s3.put(f"delta/{name}", data)
        source, root, folder = f"{s3.url}/delta", s3.url, None
    else:  # The client copies the table into the store.
        source, root, folder = f"file://{table}", "/out", request.getfixturevalue("lasting")
    conf = {"mapreduce.input.fileinputformat.split.maxsize": 12_000}
    with howdah.connect(folder, conf=conf) as cluster:
        job = Job(input_format=Delta(), output_format=Orc(partition_by="day"), reducers=0)
        orc = cluster.run(job, source, f"{root}/orc")
        avro = cluster.run(Job(copy, output_format=Avro(), reducers=1), orc, f"{root}/avro")
        assert sorted(avro, key=lambda row: row["n"]) == ROWS
        job = Job(by_number, output_format=SequenceFile(compression="snappy"), reducers=1)
        assert list(cluster.run(job, avro, f"{root}/pairs")) == [(r["n"], r["text"]) for r in ROWS]


@pytest.mark.parametrize("format", [Avro, Orc])
def test_tasks_whose_columns_differ_give_one_schema(embedded, write, tmp_path, format):
    write({"in/a": "1\n", "in/b": "2\n"})
    rows = {"1": {"n": 1}, "2": {"n": 0.5, "more": [True]}}
    job = Job(lambda line: [(line, rows[line])], output_format=format(), reducers=2)
    job.partitioner = lambda key: int(key) - 1
    assert list(embedded.run(job, tmp_path / "in", tmp_path / "out")) == [
        {"key": "1", "n": 1.0, "more": None},
        {"key": "2", "n": 0.5, "more": [True]},
    ]


def test_resuming_follows_a_delta_tables_log(embedded, table, tmp_path):
    job = Job(lambda row: [(len(row), 1)], sum, input_format=Delta())

    def count():
        result = embedded.run(job, table, tmp_path / "out", overwrite=True, resume=True)
        return list(result), result.counters["REUSED_MAPS"]

    assert [count(), count()] == [(["3\t3000"], 0), (["3\t3000"], 1)]
    DeltaTable(table).alter.add_columns([Field("added", "long")])  # No data file changes.
    assert count() == (["4\t3000"], 0)


@pytest.mark.parametrize("format", [Avro, Orc, SequenceFile])
def test_a_second_run_with_resume_is_up_to_date(embedded, tmp_path, format):
    helpers.write(tmp_path / "in", format(), [("k", 1)])
    job, times = Job(input_format=format(), output_format=format(), reducers=0), set()
    for _ in range(2):
        result = embedded.run(job, tmp_path / "in", tmp_path / "out", resume=True)
        times.add((tmp_path / "out/_SUCCESS").stat().st_mtime_ns)
    assert list(result) == helpers.read(tmp_path / "in", format()) and len(times) == 1


@pytest.mark.parametrize("format", [Avro, Orc, SequenceFile, Delta])
def test_head_finds_the_format(tmp_path, format):
    if format is Delta:
        write_deltalake(tmp_path, pa.table({"key": ["k"], "value": [1]}))
    else:
        helpers.write(tmp_path, format(), [("k", 1)])
    assert commandline.howdah("head", tmp_path).stdout == "key\tvalue\nk\t1\n"


def test_a_trial_samples_a_delta_table(write, table, tmp_path):
    write({"job.py": "import howdah\njob = howdah.Job(input_format=howdah.Delta())"})
    printed = commandline.howdah("try", "job.py", table, cwd=tmp_path).stdout
    assert "n   day  text" in printed and "3,000 records" in printed
