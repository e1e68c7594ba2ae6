import subprocess
import sys
from datetime import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah import Job, batch
from howdah_engine.formats import Parquet
from tests.docs.pages import ROOT
from tests.engine.running import fail, run

TIME, SPAN = pa.time64("ns"), pa.duration("ns")
SHAPES = {
    "plain": lambda kind, n: pa.array([None, n], kind),
    "list": lambda kind, n: pa.array([None, [n]], pa.list_(kind)),
    "struct": lambda kind, n: pa.array([None, {"x": n}], pa.struct({"x": kind})),
    "map": lambda kind, n: pa.array([None, [("x", n)]], pa.map_(pa.string(), kind)),
}


def stored(folder, array):
    pq.write_table(pa.table({"t": array}), folder / "in")
    return [folder / "in"]


def passing_on(**options):
    return Job(input_format=Parquet(), output_format=Parquet(), **options)


def by_record(row):
    yield None, row


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_record_mapper_gets_a_time_of_day_and_the_job_tells_of_the_cut(tmp_path, shape):
    done = run(tmp_path, passing_on(mapper=by_record), stored(tmp_path, shape(TIME, 1001)))
    assert pq.read_table(done.output)["t"].to_pylist() == shape(TIME, 1000).to_pylist()
    [warning] = done.outcomes[-1].warnings
    assert "nanoseconds" in warning and "'t'" in warning


def test_a_time_of_day_that_does_not_use_its_nanoseconds_is_read(tmp_path):
    done = run(tmp_path, passing_on(mapper=by_record), stored(tmp_path, pa.array([1000], TIME)))
    assert done.records() == [{"t": time(microsecond=1)}] and not done.outcomes[-1].warnings


def test_without_pandas_nanoseconds_are_numpys(tmp_path):
    stored(tmp_path, pa.array([1001], pa.timestamp("ns")))
    (tmp_path / "pandas.py").write_text("raise ImportError")
    script = """if True:
        import sys
        sys.path.insert(0, sys.argv[1])
        from tests.engine.formats.helpers import read
        from howdah import Parquet
        print(read(sys.argv[1] + "/in", Parquet())[0]["t"])
    """
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT)
    assert printed == b"1970-01-01T00:00:00.000001001\n"


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(
    ("kind", "options"),
    [(TIME, {}), (SPAN, {"mapper": by_record}), (SPAN, {"mapper": by_record, "reducers": 1})],
)
def test_other_ways_keep_every_digit(tmp_path, shape, kind, options):
    done = run(tmp_path, passing_on(**options), stored(tmp_path, array := shape(kind, 1001)))
    assert pq.read_table(done.output)["t"].combine_chunks().equals(array)


@pytest.mark.parametrize("pick", [lambda times: times, lambda times: times[0]])
def test_a_batch_mapper_cannot_send_such_a_time_to_a_reducer(tmp_path, pick):
    job = passing_on(mapper=batch(lambda rows: (["k"], pick(rows["t"]))), reducers=1)
    assert "nanoseconds" in fail(tmp_path, job, stored(tmp_path, pa.array([1001], TIME))).message
