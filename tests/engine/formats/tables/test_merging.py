"""Tasks, and later rows of one task, that find different columns give one table."""

import json
import shutil
from datetime import date
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah import Csv, Generated, Job, Parquet, task
from howdah_engine.formats.errors import UnwritableRecord
from howdah_engine.formats.tables import typed_writer
from howdah_engine.protocol.messages import Kind, Merge
from tests.commandline import howdah, write_files
from tests.engine.formats.helpers import files_in, read, write
from tests.engine.running import Run, fail, run


class Rows(Generated):
    """Each row is a map of its own."""

    def __init__(self, rows):
        super().__init__(len(rows))
        self.rows = rows

    def generate(self, part):
        yield None, self.rows[part]


def job_of(rows, format, **options):
    return Job(input_format=Rows(rows), output_format=format, **options)


def schemas_in(folder):
    return {bytes(pq.read_schema(part).serialize()) for part in folder.rglob("*.parquet")}


DIFFERING = [
    {"day": 1, "name": None, "price": 1, "user": {}, "pair": (1, None), "cost": Decimal(1)},
    {"day": 1, "name": "a", "price": 1.5, "user": {"tags": []}, "pair": (None, "a")},
    {"late": date(2024, 1, 2), "day": 2, "user": {"age": 1, "tags": ["x"]}, "cost": Decimal(1) / 3},
]
NULLS = dict.fromkeys(["day", "name", "price", "user", "pair", "cost", "late"])
MERGED = [
    NULLS | DIFFERING[0] | {"user": {"tags": None, "age": None}, "pair": {"_1": 1, "_2": None}},
    NULLS | DIFFERING[1] | {"user": {"tags": [], "age": None}, "pair": {"_1": None, "_2": "a"}},
    NULLS | DIFFERING[2],
]


@pytest.mark.parametrize("partition_by", [None, "day", "name", "price"])
def test_tasks_that_infer_different_schemas_write_one(tmp_path, partition_by):
    rows = [{"name": None, "price": None} | row for row in DIFFERING]
    done = run(tmp_path, job_of(rows, Parquet(partition_by=partition_by)), [""])
    assert len(schemas_in(done.output)) == 1
    records = read(done.output, Parquet())
    assert len(records) == 3 and all(row in records for row in MERGED)


def test_an_empty_text_keeps_its_partition_when_it_is_rewritten(tmp_path):
    rows = [{"by": "", "n": 1}, {"by": "a", "n": 0.5}]
    done = run(tmp_path, job_of(rows, Parquet(partition_by="by")), [""])
    assert len(schemas_in(done.output)) == 1 and done.output.joinpath("by=a").is_dir()
    assert read(done.output, Parquet()) == rows


@pytest.mark.parametrize("format", [Parquet(), Csv(), Csv(compression="gzip", encoding="utf-16")])
def test_late_columns_give_the_same_bytes_however_rows_arrive(tmp_path, monkeypatch, format):
    monkeypatch.setattr(typed_writer, "ROW_GROUP_BYTES", 100)
    pairs = [(None, row) for row in DIFFERING for _ in range(5)]
    for step in (1, 4, 100):
        output = write(tmp_path / str(step), format, pairs, step)
        assert output.bytes_written == sum(map(len, files_in(tmp_path / str(step)).values()))
    assert len(set(files_in(tmp_path).values())) == 1
    records = read(tmp_path / "1", format.reader())
    assert len(records) == 15 and list(records[0]) == list(NULLS)
    assert isinstance(format, Csv) or records[::5] == MERGED


@pytest.mark.parametrize("table", [Parquet, Csv])
def test_a_subclass_with_its_own_writer_refuses_late_columns(tmp_path, monkeypatch, table):
    class Own(table):
        def writer(self, sink):
            return super().writer(sink)

    monkeypatch.setattr(typed_writer, "ROW_GROUP_BYTES", 1)
    with pytest.raises(UnwritableRecord, match=r"(schema|columns)="):
        write(tmp_path, Own(), [(None, {"a": 1}), (None, {"b": 1})], step=1)


NAMES = st.sampled_from("abc")
SHAPED = st.fixed_dictionaries(
    {"id": st.just(1)},
    optional={
        "number": st.none() | st.integers(-9, 9) | st.just(0.5),
        "tuple": st.none()
        | st.tuples(st.none() | st.just(1), st.none() | st.just(1) | st.just(0.5))
        | st.lists(st.just(2), max_size=2),
        "nested": st.none()
        | st.lists(
            st.none() | st.dictionaries(NAMES, st.none() | st.lists(st.just("x"))), max_size=2
        ),
    },
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(SHAPED, min_size=2, max_size=4))
def test_many_tasks_give_the_table_that_one_would(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("merged")
    write(folder / "one", Parquet(), [(None, row) for row in rows])
    done = run(folder, job_of(rows, Parquet()), [""])
    assert schemas_in(done.output) == schemas_in(folder / "one")
    assert done.records() == read(folder / "one", Parquet())


@pytest.mark.parametrize(
    "options",
    [{}, {"header": False}, {"decimal": ","}, {"guard_formulas": False}, {"compression": "zstd"}],
)
def test_csv_parts_get_every_tasks_columns_and_keep_their_cells(tmp_path, options):
    cells = ["=1+1", "'=1+1", 'a "b"\r\nc', "a,b;c", " ", "", "\udcff", "é" * 200_000, 0.5]
    rows = [{"=a": cell} for cell in cells] + [{"b": "x", "=a": None}]
    merged = run(tmp_path, job_of(rows, Csv(**options)), [""])
    stated = run(tmp_path, job_of(rows, Csv(columns=["=a", "b"], **options)), [""])
    assert merged.files() == stated.files()


@pytest.mark.parametrize(("first", "second"), [(1, "a"), ({"n": [1]}, {"n": 1}), (2**60 + 1, 0.5)])
def test_a_real_conflict_names_its_column(tmp_path, first, second):
    failure = fail(tmp_path, job_of([{"c": first}, {"c": second}], Parquet()), [""])
    assert "column 'c'" in failure.message and "schema=" in failure.message
    assert not failure.traceback


def test_a_task_whose_files_are_gone_runs_again_to_the_same_bytes(tmp_path):
    def mapper(pair):
        (task.output_dir / f"note-{task.conf['mapreduce.task.partition']}").write_text("kept")
        task.write("side", *pair)
        return pair

    job = job_of(DIFFERING, Parquet(), mapper=mapper, outputs={"side": Csv()})
    calm, lost = run(tmp_path, job, [""]), Run(tmp_path, job, [""])
    lost.attempt(Kind.PLAN)
    for index in range(3):
        lost.attempt(Kind.MAP, index)
    folder, outcome = lost.winners[Kind.MAP, 0]
    shutil.rmtree(f"{folder}/_side")
    merged = {output: [columns] for output, columns in calm.outcomes[-1].columns.items()}
    again = lost.attempt(Kind.MAP, 0, merge=Merge(columns=merged, folder=folder, outcome=outcome))
    rewritten = calm.winners[Kind.MAP, 0][1]
    assert again.manifest == rewritten.manifest and len(again.manifest.files) == 3
    assert again.counters["BYTES_WRITTEN"] == rewritten.counters["BYTES_WRITTEN"]
    assert files_in(lost.folder / lost.winners[Kind.MAP, 0][0]).items() <= calm.files().items()


JOB = """
    from howdah import Csv, Job, JsonLines, Parquet, task

    def note(row):
        with open(task.params["log"], "a") as log:
            log.write(f"{row['id']}\\n")
        task.count("rows")
        task.write("side", None, row)
        return None, row

    def by_id(row):
        task.write("side", None, row)
        return row["id"], row

    formats = dict(input_format=JsonLines(), output_format=Parquet(), outputs={"side": Csv()})
"""
MAPS = "Job(note, **formats)"
REDUCES = "Job(by_id, lambda _, rows: note(next(rows)), partitioner=int, reducers=3, **formats)"
LINES = [{"id": 0, "n": 1}, {"id": 1, "n": 0.5, "s": None}, {"id": 2, "s": "x"}]


def command(folder, job, lines, *options, code=0):
    inputs = {f"in/{row['id']}": json.dumps(row) for row in lines}
    write_files(folder, {"job.py": f"{JOB}    job = {job}\n", **inputs})
    arguments = ["in", "out", "--split-size", "40", "--param", f"log={folder / 'log'}", *options]
    return howdah("run", "job.py", *arguments, cwd=folder, code=code).stderr


@pytest.mark.parametrize("job", [MAPS, REDUCES], ids=["maps", "reduces"])
def test_a_job_merges_without_running_its_last_stage_again(tmp_path, job):
    lines = [row | {"pad": "x" * 9} for row in LINES]
    for name, options in (("embedded", []), ("local", ["--local"])):
        command(tmp_path / name, job, lines, *options)
        assert sorted((tmp_path / name / "log").read_text().split()) == ["0", "1", "2"]
    out = tmp_path / "local/out"
    assert files_in(out) == files_in(tmp_path / "embedded/out")
    assert len(list(out.glob("part-*"))) == 3 and len(schemas_in(out)) == 1
    assert read(out, Parquet()) == [{"n": None, "s": None} | row for row in lines]
    assert {data.split()[0] for data in files_in(out / "_side").values()} == {b"id,n,pad,s"}


def test_a_job_with_a_real_conflict_publishes_nothing(tmp_path):
    lines = [{"id": 0, "pad": "x" * 9, "n": 1}, {"id": 1, "pad": "x" * 9, "n": "a"}]
    report = command(tmp_path, MAPS, lines, code=1)
    assert "column 'n', it mixes int64 with string" in report and "Traceback" not in report
    assert not (tmp_path / "out").exists()
