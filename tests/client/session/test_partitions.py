"""`--overwrite-partitions`, from the command and from drivers, wherever a table may lie."""

import functools
import os

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import howdah
from howdah import Csv, Job, JsonLines, Parquet, Text
from howdah.address import find_cluster
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah_common.errors import PathExists, UsageError
from tests import commandline
from tests.waiting import wait_until

DAILY = """
    from howdah import Job, JsonLines, Parquet
    def mapper(row):
        yield None, row
    job = Job(mapper=mapper, input_format=JsonLines(), output_format=Parquet(partition_by="day"))
"""


def lines(day, count, value=1):
    return "".join(
        f'{{"day": "{day}", "n": {value}, "id": "{os.urandom(16).hex()}"}}\n' for _ in range(count)
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    start_cluster(folder, 1, {"dfs.replication": "1"}, free_ports=True)
    yield folder
    stop_cluster(folder)


@pytest.fixture(params=["local", "store", "copied", "s3"])
def table(request, tmp_path):
    """Its path, and the cluster that writes it."""
    if request.param == "s3":
        return request.getfixturevalue("s3").url + "/table", None
    if request.param == "local":
        return f"{tmp_path}/table", None
    path = "/table" if request.param == "store" else f"file://{tmp_path}/table"
    return path, request.getfixturevalue("cluster")


def rows(row):
    yield None, row


def test_a_table_grows_day_by_day(table, tmp_path, monkeypatch):
    path, folder = table
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)
    job = Job(mapper=rows, input_format=JsonLines(), output_format=Parquet(partition_by="day"))
    with howdah.connect(folder) as cluster:

        def add(text, overwrite="partitions", **conf):
            (tmp_path / "in.jsonl").write_text(text)
            own = Job(**{**vars(job), "conf": conf})
            handle = cluster.submit(own, f"file://{tmp_path}/in.jsonl", path, overwrite)
            return handle.wait(), handle.status().replaced

        def days(result):
            return sorted({(row["day"], row["n"]) for row in result}), len(list(result))

        add(lines("mon", 2000) + lines("tue", 3))
        result, [replaced] = add(lines("tue", 2, 2) + lines("wed", 1, 2))
        assert days(result) == ([("mon", 1), ("tue", 2), ("wed", 2)], 2003)
        assert replaced.partition == "day=tue" and replaced.old_bytes > replaced.new_bytes > 0
        with pytest.raises(PathExists, match=r"table\. Pass --overwrite-partitions .* --overwrite"):
            add(lines("thu", 1), overwrite=False)
        with pytest.raises(howdah.HowdahError, match=r"'n' is int64 in .* wrote it as string"):
            add(lines("thu", 1, '"one"'))
        with pytest.raises(howdah.HowdahError, match=r"day=mon would shrink .*allow\.shrink=true"):
            add(lines("mon", 1) + lines("thu", 1))
        assert days(result) == ([("mon", 1), ("tue", 2), ("wed", 2)], 2003)
        add(lines("mon", 1, 3), **{"howdah.partitions.allow.shrink": True})
        assert days(result) == ([("mon", 3), ("tue", 2), ("wed", 2)], 4)
    if (tmp_path / "table").exists():
        assert sorted(os.listdir(tmp_path)) == ["in.jsonl", "table"]
        assert sorted(os.listdir(tmp_path / "table")) == [
            "_SUCCESS",
            "day=mon",
            "day=tue",
            "day=wed",
        ]


def test_the_command_tells_what_it_replaced_and_refuses_before_any_work(run, write, tmp_path):
    write({"daily.py": DAILY, "a": lines("mon", 1) + lines("tue", 1), "b": lines("tue", 2)})
    daily = functools.partial(run, "daily.py")
    assert "Replaced" not in daily("a", "table", "--overwrite-partitions").stderr
    told = daily("b", "table", "--overwrite-partitions", "--local").stderr
    assert "Replaced day=tue: was " in told and "day=mon" not in told
    assert pq.read_table(tmp_path / "table").num_rows == 3
    assert "only one" in daily("b", "table", "--overwrite-partitions", "--overwrite", code=2).stderr
    told = run("examples:wordcount", "a", "table", "--overwrite-partitions", code=2).stderr
    assert "partition_by" in told and "Running" not in told


def test_a_day_takes_the_tables_types_but_must_have_its_layout(embedded, tmp_path):
    table = tmp_path / "table"

    def add(text, format=None, overwrite="partitions", **options):
        commandline.write_files(tmp_path, {"in.jsonl": text})
        format = format or Parquet(partition_by="day")
        job = Job(mapper=rows, input_format=JsonLines(), output_format=format, **options)
        return embedded.run(job, tmp_path / "in.jsonl", table, overwrite)

    add('{"day": 1, "x": 1.5, "tags": ["a"]}\nbad\n', skip_bad_records=1)
    add('{"day": 2, "x": null, "tags": [], "more": "b"}\nworse\n', skip_bad_records=1)
    first, second = (pq.read_schema(next(table.glob(f"day={n}/*"))) for n in (1, 2))
    assert second.types[:2] == first.types
    assert len(os.listdir(table / "_skipped")) == 2
    for row, said in [('"more": 1', "'more' is string"), ('"tags": [1]', r"'tags\[\]' is string")]:
        with pytest.raises(howdah.JobFailed, match=said):
            add(f'{{"day": 3, {row}}}\n')
    for format in (Parquet(partition_by="x"), Csv(partition_by="day")):
        with pytest.raises(howdah.JobFailed, match=r"is Parquet with partition_by=\['day'\]") as no:
            add('{"day": 3, "x": 1.5}\n', format)
        assert no.value.job.maps == 0
    with pytest.raises(UsageError, match="output 'notes' has none"):
        add("", outputs={"notes": Text()})
    with pytest.raises(UsageError, match='True, False or "partitions"'):
        add("", overwrite="partition")
    assert sorted(os.listdir(table)) == ["_SUCCESS", "_skipped", "day=1", "day=2"]


def test_a_table_that_arrow_wrote_keeps_its_layout_types_and_spelling(embedded, tmp_path):
    table = tmp_path / "table"
    held = pa.table({"month": ["01", "01"], "paid": [True, False], "n": [1, 2]})
    pq.write_to_dataset(held, table, partition_cols=["month", "paid"])

    def add(month='"01"', paid='"true"', n=3, by=("month", "paid")):
        (tmp_path / "in").write_text(f'{{"month": {month}, "paid": {paid}, "n": {n}}}\n')
        job = Job(mapper=rows, input_format=JsonLines(), output_format=Parquet(partition_by=by))
        embedded.run(job, tmp_path / "in", table, "partitions")

    with pytest.raises(PathExists, match="put an empty _SUCCESS"):
        add()
    (table / "_SUCCESS").touch()
    for change, said in [
        ({"by": "month"}, r"partition_by=\['month', 'paid'\]"),
        ({"n": '"three"'}, "'n' is int64"),
        ({"paid": "true"}, "month=01/paid=true, which may be the same"),
        ({"month": 1}, "month=01/paid=true, which may be the same"),
    ]:
        with pytest.raises(howdah.JobFailed, match=said):
            add(**change)
    add()
    add(month='"1"')  # Texts in our own folders are known to differ.
    assert sorted(pq.read_table(table)["n"].to_pylist()) == [2, 3, 3]


def test_a_driver_that_keeps_partitions_is_not_overruled_by_overwrite(run, write, tmp_path):
    driver = """
    def main(cluster, args):
        cluster.run(Job(), args[0], cluster.temp())
        cluster.run(job, args[0], "table", overwrite=args[1] == "own" and "partitions")
    """
    write({"daily.py": DAILY + driver, "a": lines("mon", 1), "b": lines("tue", 1)})
    run("daily.py", "a", "plain", "--overwrite-partitions")
    run("daily.py", "b", "own", "--overwrite")
    assert pq.read_table(tmp_path / "table").num_rows == 2


def test_the_next_run_finishes_the_commit_of_a_client_that_was_killed(run, write, tmp_path):
    """F57."""
    dies = """
    import os, sys
    def die(event, args):
        if event == "os.rename" and "/table/day=tue/" in str(args[1]):
            os.kill(os.getpid(), 9)
    def main(cluster, args):
        sys.addaudithook(die)
        cluster.run(job, "b", "table")
    """
    write({"daily.py": DAILY, "dies.py": DAILY + dies, "c": lines("wed", 1, 3)})
    write({"a": lines("mon", 1) + lines("tue", 1), "b": lines("mon", 1, 2) + lines("tue", 1, 2)})
    run("daily.py", "a", "table")
    run("dies.py", "--overwrite-partitions", code=-9)
    wait_until(lambda: not os.listdir(run.keywords["TMPDIR"]))
    assert not (tmp_path / "table/_SUCCESS").exists()
    assert "middle of a job's commit" in run("daily.py", "table/day=mon", "x", code=1).stderr
    run("daily.py", "c", "table", "--overwrite-partitions")
    assert pq.read_table(tmp_path / "table")["n"].to_pylist() == [2, 2, 3]
    assert not list(tmp_path.glob(".howdah-*")) + list(tmp_path.glob("table/_howdah*"))


def test_rest_takes_the_option(cluster, tmp_path):
    address = find_cluster(cluster)
    commandline.write_files(tmp_path, {"daily.py": DAILY, "a": lines("mon", 1)})
    commandline.howdah("fs", "-put", tmp_path / "a", "/a", HOWDAH_CLUSTER=cluster)
    headers = {"Authorization": f"Bearer {address.access.token}"}
    form = {"input": "/a", "output": "/by-rest", "overwrite": "partitions"}
    with httpx.Client(base_url=f"{address.url}/api/v1", headers=headers, timeout=90) as api:
        for replaced in ([], ["day=mon"]):
            package = {"package": ("daily.py", (tmp_path / "daily.py").read_bytes())}
            job_id = api.post("/jobs", data=form, files=package).json()["id"]
            status = api.get(f"/jobs/{job_id}", params={"wait": 60}).json()
            assert status["state"] == "SUCCEEDED", status
            assert [each["partition"] for each in status["replaced"]] == replaced
